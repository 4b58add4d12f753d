"""The MPI libraries: how to link each, and how to start it without leaving this host."""

import shlex
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from .cases import Case


class ComparisonError(Exception):
    """A failure whose message is all that the user needs."""


@dataclass(frozen=True)
class Kind:
    title: str
    launcher: str
    flags: str
    environment: dict[str, str] = field(default_factory=dict)
    btl: str | None = None  # Open MPI's shared-memory transport, where TCP can take its place


OPEN_MPI = "--allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo"
OPEN_MPI_5 = "--allow-run-as-root --oversubscribe"
UCC = (
    "--bind-to core --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any "
    "--mca btl self,sm --mca coll_ucc_enable 1 --mca coll_ucc_priority 100"
)
KINDS = {
    "openmpi4": Kind("Open MPI 4", "mpirun", OPEN_MPI, btl="vader"),
    "openmpi5": Kind("Open MPI 5", "mpirun", OPEN_MPI_5, btl="sm"),
    "ucc": Kind("UCC", "mpirun", f"{OPEN_MPI_5} {UCC}", {"UCX_TLS": "sm,self"}),
    "mpich": Kind(
        "MPICH", "mpiexec.hydra", "-launcher fork -iface lo -bind-to core", {"UCX_TLS": "sm,self"}
    ),
    "intel": Kind(
        "Intel MPI",
        "mpiexec.hydra",
        "-bootstrap fork -hosts 127.0.0.1 -iface lo",
        {"I_MPI_FABRICS": "shm", "I_MPI_PIN_DOMAIN": "core", "I_MPI_PIN_ORDER": "compact"},
    ),
}

# Launchers listen on every interface, so each gets a network that leads nowhere. Open MPI 5 does
# not start on loopback alone, hence the veth pair.
PRIVATE_NETWORK = [
    *("unshare", "--map-root-user", "--net", "--uts", "sh", "-ec"),
    (
        "PATH=$PATH:/usr/sbin:/sbin; hostname localhost; ip link set lo up; "
        "ip link add near type veth peer name far; ip address add 192.0.2.1/24 dev near; "
        'ip link set near up; ip link set far up; exec "$@"'
    ),
    "sh",
]


@dataclass(frozen=True)
class Peer:
    name: str
    prefix: Path

    @property
    def kind(self) -> Kind:
        return KINDS[self.name]

    @property
    def launcher(self) -> Path:
        return self.prefix / "bin" / self.kind.launcher

    def compiler_flags(self, peers: list["Peer"]) -> list[str]:
        library = self.prefix / "lib"
        if self.name != "intel":
            shown = subprocess.check_output([self.prefix / "bin/mpicc", "-show"], text=True)
            return [*shlex.split(shown)[1:], f"-Wl,-rpath,{library}"]
        # Intel's runtime package has no header, but its binary interface is MPICH's.
        for peer in [self, *(peer for peer in peers if peer.name == "mpich")]:
            if (peer.prefix / "include/mpi.h").exists():
                return [
                    f"-I{peer.prefix}/include",
                    str(library / "libmpi.so.12"),
                    f"-Wl,-rpath,{library}",
                ]
        raise ComparisonError(f"{self.prefix} has no mpi.h: add --peer mpich=PREFIX for its header")

    def environment(self, case: Case) -> dict[str, str]:
        return {
            **self.kind.environment,
            **({"I_MPI_ROOT": str(self.prefix)} if self.name == "intel" else {}),
            **({"LCCL_BACKEND": "fabric"} if case.tcp else {}),
            **({"MPIRUN": str(self.launcher)} if case.in_namespaces else {}),
            "LCCL_SOCKET_IFNAME": "lo",
        }

    def command(self, case: Case, ranks: int) -> list[str]:
        flags = self.kind.flags
        if self.kind.btl:
            btl = "tcp --mca btl_tcp_if_include lo" if case.tcp else self.kind.btl
            binding = "none --mca mpi_yield_when_idle 1" if case.hosts else "core"
            flags += f" --mca pml ob1 --mca btl self,{btl} --bind-to {binding}"
        return [str(self.launcher), *flags.split(), "-np", str(ranks)]


def peers_for(case: Case, peers: list[Peer]) -> list[Peer]:
    if case.in_namespaces or case.busy:
        return [peer for peer in peers if peer.name == "openmpi4"]
    if case.tcp or case.hosts or case.preload:
        return [peer for peer in peers if peer.kind.btl][:1]
    return peers[:1] if case.rival_type else peers
