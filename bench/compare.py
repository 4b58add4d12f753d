#!/usr/bin/python3
"""Times LCCL beside MPI libraries on this host, and writes JSON, Markdown tables and plots."""

import argparse
import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Collection
from dataclasses import asdict, replace
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

from comparison import plot, plot_ranks, tables
from comparison.cases import BY_RANKS, CASES, COLLECTIVES, Case
from comparison.peers import KINDS, PRIVATE_NETWORK, ComparisonError, Peer, peers_for
from comparison.programs import BENCH, Programs, run
from comparison.results import Outcome, summarise


class Progress:
    """One line that is rewritten on a terminal, and a line for each step elsewhere."""

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.step = 0

    def advance(self, text: str) -> None:
        self.step += 1
        self.show(f"[{self.step}/{self.steps}] {text}")

    @staticmethod
    def show(text: str) -> None:
        if sys.stderr.isatty():
            print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)
        elif text:
            print(text, file=sys.stderr)


def parse_peer(text: str) -> Peer:
    name, _, prefix = text.partition("=")
    if name not in KINDS or not prefix:
        raise argparse.ArgumentTypeError(f"give KIND=PREFIX, with a kind from {', '.join(KINDS)}")
    peer = Peer(name, Path(prefix).expanduser().resolve())
    if not peer.launcher.exists():
        raise argparse.ArgumentTypeError(f"{peer.launcher} does not exist")
    # Without it Open MPI would quietly run its own collectives under UCC's name.
    if name == "ucc" and not any(peer.prefix.glob("lib*/**/libucc.so*")):
        raise argparse.ArgumentTypeError(f"{peer.prefix} has no libucc.so")
    return peer


def names_from(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(choices if text == "all" else dict.fromkeys(text.split(",")))
        if not set(names) <= set(choices):
            raise argparse.ArgumentTypeError(f"give all, or some of {','.join(choices)}")
        return names

    return parse


def parse_sizes(text: str) -> tuple[int, ...]:
    sizes = set()
    for item in text.upper().split(","):
        if not (match := re.fullmatch(r"([1-9][0-9]*)([KMG]?)", item)):
            raise argparse.ArgumentTypeError(f"'{item}' is not a size such as 8, 64K or 16M")
        sizes.add(int(match[1]) << 10 * ["", "K", "M", "G"].index(match[2]))
    return tuple(sorted(sizes))


def parse_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="cases:\n" + "\n".join(f"  {name:17}{case.title}" for name, case in CASES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "--peer",
        action="append",
        type=parse_peer,
        metavar="KIND=PREFIX",
        help=f"an installed MPI, repeatable; the kinds are {', '.join(KINDS)} (openmpi4=/usr)",
    )
    add("--cases", type=names_from(CASES), default="malloc", help="a list, or all (malloc)")
    add("--collectives", type=names_from(COLLECTIVES), default="all", help="a list (all)")
    add("--sizes", type=parse_sizes, help="a list such as 8,1K,16M (each case's own)")
    add("--launches", type=parse_count, default=3, help="of each peer in each case (3)")
    add("--ranks", type=parse_count, default=2, help="each on a core, unless the case says (2)")
    add("--build", type=Path, default=BENCH.parent / "build", help="LCCL's build folder (build)")
    add("--output", type=Path, help="the folder for the results (BUILD/comparison)")
    add(
        "--no-namespace",
        action="store_true",
        help="launch on the host's own network, where launchers may listen on every interface",
    )
    return parser.parse_args()


def choose_cases(arguments: argparse.Namespace, peers: list[Peer]) -> dict[str, Case]:
    """Of all cases, those that cannot run are left out. A case that was named must run."""
    cases = {}
    for name in arguments.cases:
        case = CASES[name]
        collectives = tuple(each for each in case.collectives if each in arguments.collectives)
        if not collectives:
            obstacle = f"takes only {', '.join(case.collectives)}"
        elif case.in_namespaces and (os.geteuid() != 0 or not peers_for(case, peers)):
            obstacle = "needs root and the peer openmpi4"
        elif not peers_for(case, peers):
            obstacle = "needs the peer openmpi4" + ("" if case.busy else " or openmpi5")
        else:
            sizes = arguments.sizes or case.sizes
            cases[name] = replace(case, collectives=collectives, sizes=sizes)
            continue
        if len(arguments.cases) < len(CASES):
            raise ComparisonError(f"the case {name} {obstacle}")
        print(f"Leaving out the case {name}, which {obstacle}", file=sys.stderr)
    if not cases:
        raise ComparisonError("no case is left to run")
    return cases


def prepare(arguments: argparse.Namespace) -> Programs:
    build = arguments.build.resolve()
    given = {peer.name: peer for peer in arguments.peer or [Peer("openmpi4", Path("/usr"))]}
    if arguments.peer and len(given) < len(arguments.peer):
        raise ComparisonError("each kind of peer can be given once")
    if not (build / "lib/liblcal.so").exists():
        raise ComparisonError(f"{build} has no lib/liblcal.so: build LCCL, or give --build")
    if not arguments.no_namespace:
        try:
            run([*PRIVATE_NETWORK, "true"])
        except ComparisonError as error:
            raise ComparisonError(f"{error}\nInstall iproute2, or give --no-namespace.") from None
    return Programs(
        build, [given[name] for name in KINDS if name in given], not arguments.no_namespace
    )


def run_case(
    programs: Programs, case: Case, arguments: argparse.Namespace, progress: Progress
) -> Outcome | None:
    launches: dict[str, list[Any]] = {}
    floors = []
    failed = []
    # Peers take turns, so that a slow minute does not fall on one of them.
    for launch in range(1, arguments.launches + 1):
        floors.append(programs.floors(list(case.sizes)))
        for peer in peers_for(case, programs.peers):
            rival = f"LCCL on {case.rival_type}" if case.rival_type else peer.kind.title
            rival += " with the preload" if case.preload else ""
            progress.advance(f"{case.title}: {rival}, launch {launch}")
            if rival in failed:
                continue
            try:
                document = programs.launch(peer, case, arguments.ranks)
                launches.setdefault(rival, []).append(document)
            except ComparisonError as error:
                progress.show("")
                print(f"{rival}: {error}", file=sys.stderr)
                failed.append(rival)
    return summarise(case, launches, floors, failed)


def describe_hardware() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else os.uname().machine}, {len(os.sched_getaffinity(0))} CPUs"


def write_results(outcomes: dict[str, Outcome], launches: int, output: Path) -> None:
    command = shlex.join(sys.argv)
    hardware = describe_hardware()
    cases = {name: asdict(outcome) for name, outcome in outcomes.items()}
    (output / "results.json").write_text(
        json.dumps({"command": command, "hardware": hardware, "cases": cases}, indent=1) + "\n"
    )
    (output / "results.md").write_text(
        tables.document(list(outcomes.values()), command, hardware, launches), encoding="utf-8"
    )


def compare(arguments: argparse.Namespace) -> bool:
    """Gives whether every launch succeeded."""
    programs = prepare(arguments)
    cases = choose_cases(arguments, programs.peers)
    output = arguments.output or programs.build / "comparison"
    output.mkdir(parents=True, exist_ok=True)
    steps = arguments.launches * sum(
        len(peers_for(case, programs.peers)) for case in cases.values()
    )
    progress = Progress(len(programs.peers) + steps)
    for peer in programs.peers:
        progress.advance(f"Building against {peer.kind.title}")
        programs.harness(peer)
    outcomes = {}
    for name, case in cases.items():
        if outcome := run_case(programs, case, arguments, progress):
            outcomes[name] = outcome
            write_results(outcomes, arguments.launches, output)  # an interrupt keeps these
            plot.draw(outcome, describe_hardware(), output / f"{name}.png")
    series = [outcomes[name] for name in BY_RANKS if name in outcomes]
    plot_ranks.draw(series, describe_hardware(), output / "ranks.png")
    progress.show("")
    if outcomes:
        print(f"{tables.summary(outcomes.values())}\n\nTables, JSON and plots are in {output}")
    return len(outcomes) == len(cases) and not any(each.failed for each in outcomes.values())


def main() -> int:
    try:
        return 0 if compare(parse_arguments()) else 1
    except (ComparisonError, CalledProcessError, OSError) as error:
        Progress.show("")
        print(f"compare.py: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
