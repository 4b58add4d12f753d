"""Latency and bandwidth against size, one column for each collective."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from .cases import COLLECTIVES, format_size
from .peers import KINDS
from .results import Outcome, Point

TICKS = [8, 1 << 10, 64 << 10, 4 << 20, 256 << 20]
# A peer keeps its colour and marker in every plot.
PEER_STYLES = {
    kind.title: {"color": colour, "marker": marker}
    for kind, colour, marker in zip(
        KINDS.values(), ("#e69f00", "#d55e00", "#009e73", "#cc79a7", "#56b4e9"), "sD^vP"
    )
}
OUR_STYLE = {"color": "#0b3d91", "marker": "o", "linewidth": 2.4, "zorder": 3}


def draw_times(axes: Any, times: dict[int, float], label: str, style: dict[str, Any]) -> None:
    sizes = sorted(times)
    style = {"linewidth": 1.2, "markersize": 4.5, "label": label, **style}
    axes[0].plot(sizes, [times[size] for size in sizes], **style)
    axes[1].plot(sizes, [size / times[size] / 1e3 for size in sizes], **style)


def draw_column(axes: Any, outcome: Outcome, points: list[Point]) -> None:
    draw_times(axes, {point.size: point.time_us for point in points}, "LCCL", OUR_STYLE)
    for rival in outcome.launches:
        times = {p.size: p.time_us * p.ratios[rival] for p in points if rival in p.ratios}
        draw_times(axes, times, rival, PEER_STYLES.get(rival, {"color": "#e69f00", "marker": "s"}))
    floors = outcome.floors
    draw_times(axes, floors.memcpy_us, "memcpy on one core", {"color": "0.4", "linestyle": "--"})
    axes[0].axhline(floors.round_trip_us, color="0.4", linestyle=":", label="cache-line round trip")
    for axis in axes:
        axis.set_xscale("log", base=2)
        axis.set_yscale("log")
        axis.xaxis.set_major_locator(FixedLocator(TICKS))
        axis.xaxis.set_major_formatter(FuncFormatter(lambda size, _: format_size(size)))
        axis.xaxis.set_minor_locator(NullLocator())
        axis.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axis.tick_params(labelsize=9)
        axis.grid(color="0.92")
        axis.spines[["top", "right"]].set_visible(False)


def draw(outcome: Outcome, hardware: str, path: Path) -> None:
    columns: dict[tuple[str, str], list[Point]] = {}
    for point in outcome.points:
        columns.setdefault((point.collective, point.type), []).append(point)
    figure = Figure(figsize=(max(10, 3.5 * len(columns)), 7.5))
    grid = figure.subplots(2, len(columns), sharex=True, sharey="row", squeeze=False)
    for axes, ((collective, type_name), points) in zip(grid.T, columns.items()):
        draw_column(axes, outcome, points)
        axes[0].set_title(f"{COLLECTIVES[collective]}, {type_name}")
        axes[1].set_xlabel("size of the larger buffer")
    # A tiny memcpy takes nanoseconds, and showing that would squeeze everything else.
    fastest = min(point.time_us * min(1, point.ratio) for point in outcome.points)
    grid[0, 0].set_ylim(bottom=min(fastest, outcome.floors.round_trip_us) / 2)
    grid[0, 0].set_ylabel("time of a call (µs); lower is better")
    grid[1, 0].set_ylabel("size over time (GB/s); higher is better")
    handles, labels = grid[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="center", bbox_to_anchor=(0.5, 0.91), ncol=8, frameon=False)
    figure.suptitle(
        f"{outcome.case.title}: mean ratio {outcome.mean:.2f} against the best peer, "
        f"lowest {outcome.lowest:.2f}",
        fontsize=14,
    )
    caption = (
        f"{outcome.ranks} ranks on {hardware}. A peer is drawn at LCCL's time multiplied by the "
        "ratio measured in the same processes."
    )
    figure.text(0.5, 0.012, caption, ha="center", color="0.35", fontsize=9, parse_math=False)
    figure.tight_layout(rect=(0, 0.03, 1, 0.94))
    figure.savefig(path, dpi=110)
