"""From launches to ratios. A ratio is a rival's time over LCCL's, both from the same launch."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import geometric_mean, median
from typing import Any

from .cases import Case


@dataclass(frozen=True)
class Point:
    collective: str
    type: str
    size: int
    algorithm: str
    time_us: float  # LCCL's median over all launches
    ratios: dict[str, float]  # each rival's median over its launches
    best_peer: str
    ratio: float


@dataclass(frozen=True)
class Floors:
    round_trip_us: float
    memcpy_us: dict[int, float]


@dataclass(frozen=True)
class Outcome:
    case: Case
    ranks: int
    versions: dict[str, str]
    mean: float
    lowest: float
    points: list[Point]
    floors: Floors
    failed: list[str]  # rivals with a failed launch
    launches: dict[str, list[Any]]  # the harness's own JSON, by rival


def find_points(case: Case, launches: dict[str, list[Any]]) -> list[Point]:
    samples: dict[tuple[str, str, int, str], list[tuple[str, Any]]] = defaultdict(list)
    for rival, documents in launches.items():
        for row in (row for document in documents for row in document["rows"]):
            timing = row["in_place" if case.in_place else "out_of_place"]
            if "rival" in timing:
                key = (row["collective"], row["type"], row["size"], row["algorithm"])
                samples[key].append((rival, timing))
    points = []
    for key, timings in samples.items():
        ratios = {
            rival: median(timing["rival"]["ratio"] for name, timing in timings if name == rival)
            for rival in dict(timings)
        }
        best = min(ratios, key=ratios.__getitem__)
        time_us = median(timing["time_us"] for _, timing in timings)
        points.append(Point(*key, time_us, ratios, best, ratios[best]))
    return points


def summarise(
    case: Case, launches: dict[str, list[Any]], floors: list[Any], failed: list[str]
) -> Outcome | None:
    """Gives None if nothing was measured."""
    points = find_points(case, launches)
    if not points:
        return None
    return Outcome(
        case=case,
        ranks=next(iter(launches.values()))[0]["ranks"],
        versions={
            rival: " ".join(documents[0]["mpi"].split())
            for rival, documents in launches.items()
            if not case.rival_type
        },
        mean=geometric_mean(point.ratio for point in points),
        lowest=min(point.ratio for point in points),
        points=points,
        floors=Floors(
            median(floor["round_trip_us"] for floor in floors),
            {
                size: median(floor["memcpy_us"][index] for floor in floors)
                for index, size in enumerate(case.sizes)
            },
        ),
        failed=failed,
        launches=launches,
    )
