"""Building and running the C programs."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .busy import keep_busy
from .cases import Case
from .peers import PRIVATE_NETWORK, ComparisonError, Peer

BENCH = Path(__file__).resolve().parent.parent
INCLUDE = BENCH.parent / "include"
LAUNCH_SECONDS = 600


def run(command: list[str], environment: dict[str, str] | None = None) -> str:
    """Gives the command's standard output."""
    with subprocess.Popen(
        command,
        env={**os.environ, **(environment or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    ) as process:
        try:
            output, errors = process.communicate(timeout=LAUNCH_SECONDS)
        except subprocess.TimeoutExpired:
            process.terminate()  # a killed launcher would leave its ranks spinning
            raise ComparisonError(f"over {LAUNCH_SECONDS} s: {shlex.join(command)}") from None
    if process.returncode != 0:
        wrong = [line for line in output.splitlines() if "wrong values" in line or "FAILED" in line]
        raise ComparisonError("\n".join([f"failed: {shlex.join(command)}", *wrong, errors.strip()]))
    return output


def first_two_cpus() -> list[str]:
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        raise ComparisonError("the comparison needs two CPUs")
    return [str(cpu) for cpu in cpus[:2]]


@dataclass(frozen=True)
class Programs:
    """They link the build's shared library, so a change to it needs no compiling here."""

    build: Path
    peers: list[Peer]
    isolated: bool

    def compile(self, name: str, sources: list[Path], flags: list[str]) -> str:
        program = self.build / "compare" / name
        stamp = program.with_suffix(".command")
        command = [
            *shlex.split(os.environ.get("CC", "cc")),
            *("-std=gnu11", "-O2", "-D_GNU_SOURCE", "-pthread", f"-I{INCLUDE}", "-o", str(program)),
            *map(str, sources),
            # Ahead of LCCL, so that a peer loads its own hwloc, which may be the newer one.
            *flags,
            *(str(self.build / "lib/liblcal.so"), f"-Wl,-rpath,{self.build}/lib"),
            *("-ljansson", "-lm"),
        ]
        inputs = [*sources, *BENCH.rglob("*.h"), *INCLUDE.rglob("*.h")]
        wanted = f"{shlex.join(command)}\n{max(path.stat().st_mtime for path in inputs)}\n"
        if not (program.exists() and stamp.exists() and stamp.read_text() == wanted):
            program.parent.mkdir(exist_ok=True)
            run(command)
            stamp.write_text(wanted)
        return str(program)

    def harness(self, peer: Peer) -> str:
        return self.compile(
            f"perf_{peer.name}",
            [BENCH / "perf.c", *sorted(BENCH.glob("harness/*.c"))],
            ["-DBENCH_MPI", '-DBENCH_COLLECTIVE="allreduce"', *peer.compiler_flags(self.peers)],
        )

    def launcher(self, peer: Peer, case: Case, ranks: int) -> list[str]:
        network = PRIVATE_NETWORK if self.isolated else []
        return [*network, *peer.command(case, sum(case.hosts) or ranks)]

    def start(self, peer: Peer, case: Case, ranks: int) -> list[str]:
        """Gives the command that starts the harness's ranks."""
        if case.in_namespaces:
            hosts = " ".join(map(str, case.hosts))
            return [str(BENCH / "across_namespaces.sh"), self.harness(peer), hosts]
        preload = ["-x", f"LD_PRELOAD={self.preload()}"] if case.preload else []
        return [*self.launcher(peer, case, ranks), *preload, self.harness(peer)]

    def preload(self) -> Path:
        library = self.build / "lib/liblcal_mpi.so"
        if not library.exists():
            raise ComparisonError(f"{library} does not exist: build the target lcal_mpi")
        return library

    def bound_cpus(self, peer: Peer, case: Case, ranks: int) -> set[int]:
        """Asks the launcher where it puts the ranks. A core may be several CPUs."""
        show = "import os; os.write(1, b''.join(b'%d ' % cpu for cpu in os.sched_getaffinity(0)))"
        command = [*self.launcher(peer, case, ranks), sys.executable, "-c", show]
        return set(map(int, run(command, peer.environment(case)).split()))

    def launch(self, peer: Peer, case: Case, ranks: int) -> Any:
        """Gives the harness's JSON."""
        with tempfile.NamedTemporaryFile("r", suffix=".json") as results:
            command = [
                *(["taskset", "-c", ",".join(first_two_cpus())] if case.hosts else []),
                *self.start(peer, case, ranks),
                *(["--compare-type", case.rival_type] if case.rival_type else ["--compare-mpi"]),
                *("--collective", ",".join(case.collectives)),
                *("--sizes", ",".join(map(str, case.sizes))),
                *("--place", "in" if case.in_place else "out"),
                *("--warmup_iters", "0"),  # the checked call and the fitting of rounds warm up
                *("--output_file", results.name),
                *case.flags,
            ]
            with keep_busy(self.bound_cpus(peer, case, ranks) if case.busy else (), LAUNCH_SECONDS):
                run(command, peer.environment(case))
            return json.load(results)

    def floors(self, sizes: list[int]) -> Any:
        program = self.compile("floors", [BENCH / "floors.c", BENCH / "harness/fail.c"], [])
        return json.loads(run([program, *first_two_cpus(), *map(str, sizes)]))
