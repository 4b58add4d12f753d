"""The mean and the lowest ratio against the number of ranks on one host."""

from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure

from .cases import COLLECTIVES, format_size
from .results import Outcome

# The name of each line, its figure, its colour, and how far above it the values are written.
LINES = (("geometric mean", geometric_mean, "#0b3d91", 9), ("lowest point", min, "#d55e00", -15))


def label_of(outcome: Outcome) -> str:
    cores = f"{outcome.ranks / 2:g} to a core" if outcome.case.hosts else "a core each"
    return f"{outcome.ranks}\n{cores}"


def draw(outcomes: list[Outcome], hardware: str, path: Path) -> None:
    """Draws nothing unless two of the outcomes have the same rival."""
    rival = next((name for each in outcomes if each.case.hosts for name in each.launches), "")
    outcomes = sorted((each for each in outcomes if rival in each.launches), key=lambda o: o.ranks)
    if len(outcomes) < 2:
        return
    ranks = [outcome.ranks for outcome in outcomes]
    ratios = [[p.ratios[rival] for p in each.points if rival in p.ratios] for each in outcomes]
    figure = Figure(figsize=(8, 4.8))
    axis = figure.subplots()
    for name, summarise, colour, rise in LINES:
        values = [summarise(each) for each in ratios]
        axis.plot(ranks, values, color=colour, marker="o", linewidth=2.2, label=name)
        for at in zip(ranks, values):
            axis.annotate(
                f"{at[1]:.2f}", at, (0, rise), textcoords="offset points", ha="center", color=colour
            )
    axis.axhline(1, color="0.4", linestyle="--", linewidth=1, label=f"as fast as {rival}")
    axis.set_xscale("log", base=2)
    axis.set_xticks(ranks, [label_of(outcome) for outcome in outcomes])
    axis.minorticks_off()
    axis.set_ylim(0, 1.3 * max(1, *map(geometric_mean, ratios)))
    axis.set_xlabel("ranks on one host")
    axis.set_ylabel(f"{rival}'s time over LCCL's")
    axis.set_title(f"LCCL's speed against {rival}, with the ranks sharing two cores")
    axis.grid(axis="y", color="0.92")
    axis.spines[["top", "right"]].set_visible(False)
    axis.legend(loc="upper center", ncol=3, frameon=False)
    case = outcomes[0].case
    caption = (
        f"{', '.join(COLLECTIVES[name] for name in case.collectives)}; "
        f"{format_size(case.sizes[0])} to {format_size(case.sizes[-1])}; malloc buffers.\n{hardware}."
    )
    figure.text(0.5, 0.015, caption, ha="center", color="0.35", fontsize=9, parse_math=False)
    figure.tight_layout(rect=(0, 0.07, 1, 1))
    figure.savefig(path, dpi=110)
