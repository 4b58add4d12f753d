"""Times JAX's collectives on LCCL beside Gloo, in a network namespace of its own.

    python bench/jax_beside_gloo.py [--processes 2] [--rounds 5]

A JAX process has one or the other, so each round is one job of each. A call is a compiled function
with one collective, made from Python and waited for. A figure is the median of the rounds, and a
round's is the mean of its calls in the slowest process. A size is that of a process's larger buffer.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

COLLECTIVES = "psum", "all_gather", "psum_scatter", "all_to_all", "ppermute"
SIZES = [1024 * 4**power for power in range(8)]
WRAPPERS = {"Gloo": "env", "LCCL": "lccl-run"}
DEADLINE = 600  # seconds for a job

Times = dict[str, list[float]]  # seconds, by collective and size


# ---- In each process of a job ----


def time_collective(name: str, size: int) -> float:
    import jax
    import numpy as np
    from jax import lax

    count = jax.device_count()
    ring = [(i, (i + 1) % count) for i in range(count)]
    functions: dict[str, Callable[[Any], Any]] = {
        "psum": lambda x: lax.psum(x, "x"),
        "all_gather": lambda x: lax.all_gather(x, "x", tiled=True),
        "psum_scatter": lambda x: lax.psum_scatter(x, "x", tiled=True),
        "all_to_all": lambda x: lax.all_to_all(x, "x", 0, 0, tiled=True),
        "ppermute": lambda x: lax.ppermute(x, "x", ring),
    }
    mesh, spec = jax.sharding.Mesh(jax.devices(), ("x",)), jax.sharding.PartitionSpec("x")
    run = jax.jit(jax.shard_map(functions[name], mesh=mesh, in_specs=spec, out_specs=spec))
    length = size // 4 // count * (1 if name == "all_gather" else count)
    sharding = jax.sharding.NamedSharding(mesh, spec)
    ones = jax.make_array_from_process_local_data(sharding, np.ones(length, "f4"))
    assert (run(ones).addressable_data(0) == (count if "psum" in name else 1)).all()

    def mean_of(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            run(ones).block_until_ready()
        return (time.perf_counter() - start) / calls

    mean_of(3)
    return mean_of(max(5, min(100, (32 << 20) // size)))


def work(rank: int, processes: int) -> None:
    import jax

    jax.distributed.initialize("127.0.0.1:20000", processes, rank)
    times = {name: [time_collective(name, size) for size in SIZES] for name in COLLECTIVES}
    print(json.dumps({"on_lccl": "lccl._jax.groups" in sys.modules, "times": times}))


# ---- In the process that starts the jobs ----


def run_job(library: str, processes: int) -> Times:
    command = ["timeout", str(DEADLINE), WRAPPERS[library], sys.executable, *sys.argv]
    job = [
        subprocess.Popen([*command, f"--rank={rank}"], stdout=subprocess.PIPE, text=True)
        for rank in range(processes)
    ]
    outputs = [process.communicate()[0] for process in job]
    if any(process.returncode for process in job):
        sys.exit(f"the job on {library} has failed")
    reports = [json.loads(output.splitlines()[-1]) for output in outputs]
    if any(report["on_lccl"] != (library == "LCCL") for report in reports):
        sys.exit(f"the job did not run on {library}; install lccl, and start this without lccl-run")
    return combine([report["times"] for report in reports], max)


def combine(samples: list[Times], choose: Callable[[Any], float]) -> Times:
    return {name: [*map(choose, zip(*(times[name] for times in samples)))] for name in COLLECTIVES}


def print_table(gloo: Times, lccl: Times) -> None:
    ratios = {name: [g / ours for g, ours in zip(gloo[name], lccl[name])] for name in COLLECTIVES}
    print("Microseconds on Gloo / on LCCL\n")
    print("| Size |", " | ".join(f"`{name}`" for name in COLLECTIVES), "|")
    print("|---" * (len(COLLECTIVES) + 1) + "|")
    for i, size in enumerate(SIZES):
        cells = (f"{gloo[name][i] * 1e6:.0f} / {lccl[name][i] * 1e6:.0f}" for name in COLLECTIVES)
        label = f"{size >> 20} MiB" if size >> 20 else f"{size >> 10} KiB"
        print(f"| {label} |", " | ".join(cells), "|")
    means = [statistics.geometric_mean(ratios[name]) for name in COLLECTIVES]
    print("| Ratio, geometric mean |", " | ".join(f"{mean:.1f}" for mean in means), "|")
    print(f"\nOver all of them, LCCL is {statistics.geometric_mean(means):.1f} times as fast.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--rank", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not 2 <= options.processes <= 256 or options.rounds < 1:
        parser.error("it takes 2 to 256 processes, and at least one round")

    if options.rank is not None:
        work(options.rank, options.processes)
    elif not options.in_namespace:  # JAX's coordinator listens on every interface
        unshare = ["unshare", "--map-root-user", "--net", "--uts"]
        os.execvp("unshare", [*unshare, sys.executable, *sys.argv, "--in-namespace"])
    else:
        socket.sethostname("localhost")  # Gloo uses the address of the host's name
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        os.environ["LCCL_SOCKET_IFNAME"] = "lo"
        rounds = [
            [run_job(library, options.processes) for library in WRAPPERS]
            for _ in range(options.rounds)
        ]
        print_table(*(combine(list(samples), statistics.median) for samples in zip(*rounds)))


if __name__ == "__main__":
    main()
