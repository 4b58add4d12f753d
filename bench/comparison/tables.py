"""The results as Markdown."""

from collections.abc import Iterable, Sequence

from .cases import COLLECTIVES, format_size
from .results import Outcome, Point


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *rows])


def name_of(point: Point) -> str:
    return COLLECTIVES[point.collective] + ("" if point.type == "float" else f", {point.type}")


def summary(outcomes: Iterable[Outcome]) -> str:
    return table(
        ["Case", "Against", "Mean ratio", "Lowest ratio", "Points lost"],
        (
            [
                outcome.case.title,
                ", ".join(outcome.launches)
                + "".join(f"; **{rival} failed**" for rival in outcome.failed),
                f"{outcome.mean:.2f}",
                f"{outcome.lowest:.2f}",
                f"{sum(point.ratio < 1 for point in outcome.points)} of {len(outcome.points)}",
            ]
            for outcome in outcomes
        ),
    )


def details(outcome: Outcome) -> str:
    rivals = list(outcome.launches) if len(outcome.launches) > 1 else []
    points = table(
        ["Collective", "Size", "Algorithm", "LCCL (µs)", "Best peer", "Ratio", *rivals],
        (
            [
                name_of(point),
                format_size(point.size),
                point.algorithm,
                f"{point.time_us:.{2 if point.time_us < 100 else 0}f}",
                point.best_peer,
                f"**{point.ratio:.2f}**",
                *(f"{point.ratios[name]:.2f}" if name in point.ratios else "" for name in rivals),
            ]
            for point in outcome.points
        ),
    )
    lost = "\n".join(
        f"- {name_of(point)} of {format_size(point.size)}: {point.best_peer}, {point.ratio:.2f}"
        for point in outcome.points
        if point.ratio < 1
    )
    return (
        f"## {outcome.case.title}\n\n{outcome.ranks} ranks. A cache line's round trip took "
        f"{outcome.floors.round_trip_us:.3f} µs.\n\n{points}\n\n"
        + (f"A peer wins at:\n\n{lost}" if lost else "No peer wins at any point.")
    )


def document(outcomes: list[Outcome], command: str, hardware: str, launches: int) -> str:
    versions = {name: text for outcome in outcomes for name, text in outcome.versions.items()}
    sections = [
        "# LCCL beside MPI",
        f"    {command}",
        (
            f"On {hardware}. A ratio is a peer's time over LCCL's in the same processes, as the median "
            f"over launches ({launches} of each peer). The best peer at a point is the one with the "
            "lowest ratio. Means are geometric."
        ),
        summary(outcomes),
        *([table(["Peer", "Version"], versions.items())] if versions else []),
        *map(details, outcomes),
    ]
    return "\n\n".join(sections) + "\n"
