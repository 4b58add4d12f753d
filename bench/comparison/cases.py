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
    "alltoall": "AlltoAll",
    "reduce": "Reduce",
}


@dataclass(frozen=True)
class Case:
    """Runs against every peer, unless a field says otherwise."""

    title: str
    flags: tuple[str, ...] = ()
    sizes: tuple[int, ...] = GRID
    collectives: tuple[str, ...] = ("allreduce", "allgather", "reducescatter", "broadcast")
    in_place: bool = False
    tcp: bool = False  # LCCL's fabric backend against Open MPI over TCP
    hosts: tuple[int, ...] = ()  # the ranks of each, all on 2 cores, against Open MPI
    busy: bool = False  # a spinning process shares each rank's core, against Open MPI 4
    rival_type: str | None = None  # against LCCL itself on this type
    preload: bool = False  # against Open MPI's calls when liblcal_mpi.so takes them

    @property
    def in_namespaces(self) -> bool:
        return len(self.hosts) > 1


CASES = {
    "malloc": Case("malloc buffers"),
    "device": Case("Device memory", flags=("--memory", "device")),
    "stream": Case("On a created stream", flags=("--stream",)),
    "off-grid": Case("Sizes off the grid", sizes=OFF_GRID),
    "in-place": Case("In place", in_place=True),
    "fabric": Case("Fabric on loopback, against TCP", tcp=True),
    "busy": Case(
        "A busy process on each rank's core",
        # The median of rounds shorter than a time slice would hide a rank's time off its core.
        flags=("--round-ms", "200", "--rounds", "5"),
        sizes=(KIB, 64 * KIB, MIB),
        busy=True,
    ),
    "oversubscribed": Case("8 ranks on 2 cores", hosts=(8,)),
    "16-ranks": Case("16 ranks on 2 cores", hosts=(16,)),
    "32-ranks": Case("32 ranks on 2 cores", hosts=(32,)),
    "64-ranks": Case("64 ranks on 2 cores", hosts=(64,)),
    "alltoall-reduce": Case(
        "AlltoAll and Reduce, 32 ranks on 2 cores", collectives=("alltoall", "reduce"), hosts=(32,)
    ),
    "2-hosts": Case("2 hosts of 24 ranks, all on 2 cores", sizes=GRID[2:], hosts=(24, 24)),
    "4-hosts": Case("4 hosts of 8 ranks, all on 2 cores", sizes=GRID[2:], hosts=(8, 8, 8, 8)),
    "preload": Case("Direct calls, against the preload", preload=True),
    "preload-16-ranks": Case("The preload, 16 ranks on 2 cores", hosts=(16,), preload=True),
    "narrow": Case(
        "FP16 and BFP16 sums, against FP32 of the same bytes",
        flags=("--datatype", "half,bfloat16"),
        sizes=(MIB, 4 * MIB, 16 * MIB),
        collectives=("allreduce", "reducescatter"),
        rival_type="float",
    ),
}
# These differ only in their number of ranks.
BY_RANKS = ("malloc", "oversubscribed", "16-ranks", "32-ranks", "64-ranks")


def format_size(size: float) -> str:
    for unit, name in ((1 << 30, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size >= unit:
            return f"{size / unit:.4g} {name}"
    return f"{size:.0f} B"
