"""The cases that are compared."""

from dataclasses import dataclass

KIB = 1 << 10
MIB = 1 << 20
GRID = (8, KIB, 64 * KIB, MIB, 16 * MIB)
OFF_GRID = (72, 264, 4 * KIB, 20_000, 256 * KIB, 600_008, 4 * MIB, 50_000_000, 256 * MIB)
COLLECTIVES = {
    "allreduce": "AllReduce",
    "allgather": "AllGather",
    "reducescatter": "ReduceScatter",
    "broadcast": "Broadcast",
}


@dataclass(frozen=True)
class Case:
    """Runs against every peer, unless a field says otherwise."""

    title: str
    flags: tuple[str, ...] = ()
    sizes: tuple[int, ...] = GRID
    collectives: tuple[str, ...] = tuple(COLLECTIVES)
    in_place: bool = False
    tcp: bool = False  # LCCL's fabric backend against Open MPI over TCP
    oversubscribed: bool = False  # 8 ranks on 2 cores, against Open MPI
    rival_type: str | None = None  # against LCCL itself on this type


CASES = {
    "malloc": Case("malloc buffers"),
    "device": Case("Device memory", flags=("--memory", "device")),
    "stream": Case("On a created stream", flags=("--stream",)),
    "off-grid": Case("Sizes off the grid", sizes=OFF_GRID),
    "in-place": Case("In place", in_place=True),
    "fabric": Case("Fabric on loopback, against TCP", tcp=True),
    "oversubscribed": Case("8 ranks on 2 cores", oversubscribed=True),
    "narrow": Case(
        "FP16 and BFP16 sums, against FP32 of the same bytes",
        flags=("--datatype", "half,bfloat16"),
        sizes=(MIB, 4 * MIB, 16 * MIB),
        collectives=("allreduce", "reducescatter"),
        rival_type="float",
    ),
}


def format_size(size: float) -> str:
    for unit, name in ((1 << 30, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size >= unit:
            return f"{size / unit:.4g} {name}"
    return f"{size:.0f} B"
