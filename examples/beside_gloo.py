"""Times LCCL beside Gloo, in the same processes and in alternating rounds.

    torchrun --nproc-per-node 2 examples/beside_gloo.py

A figure is the median of the rounds, and a round's is the mean of its calls on the slowest rank.
Two parts run only by name. `--only busy` binds each rank to a CPU and puts a busy process there.
`--only wait` gives the CPU time of a rank that waits in a broadcast.
"""

import argparse
import copy
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import lccl
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.nn.parallel import DistributedDataParallel

SIZES = {"8 B": 8, "1 KiB": 1 << 10, "64 KiB": 64 << 10, "1 MiB": 1 << 20, "16 MiB": 16 << 20}
ROUND_SECONDS = 0.02
# The median of rounds shorter than a time slice would hide a rank's time off its CPU.
BUSY_ROUND_SECONDS = 0.2
BUSY_SIZES = ("1 KiB", "64 KiB", "1 MiB")
WAIT_SECONDS = 10
DDP_WIDTH, DDP_LAYERS, DDP_BATCH = 1024, 4, 16

# It stops by itself after ten minutes, or when its parent is gone.
SPIN = """
import os, sys, time
end = time.monotonic() + 600
while time.monotonic() < end and os.getppid() == int(sys.argv[1]):
    sum(range(10000))
"""

Trial = Callable[[], float]  # runs once, and returns the seconds that count


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def slowest_mean(trial: Trial, calls: int) -> float:
    trial()  # brings the ranks together, and the contender's code into the caches
    mean = torch.tensor(sum(trial() for _ in range(calls)) / calls, dtype=torch.float64)
    dist.all_reduce(mean, dist.ReduceOp.MAX)
    return mean.item()


def long_round(trial: Trial) -> float:
    """Goes by the clock, since calls are far faster while the ranks' time slices coincide."""
    calls, seconds, batch = 0, 0.0, 3
    while seconds < BUSY_ROUND_SECONDS:
        seconds += slowest_mean(trial, batch) * batch
        calls += batch
        batch = calls
    return seconds / calls


def race(trials: list[Trial], rounds: int) -> list[float]:
    calls = [max(3, min(1000, int(ROUND_SECONDS / slowest_mean(trial, 3)))) for trial in trials]
    times = [[slowest_mean(*pair) for pair in zip(trials, calls)] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times)]


def all_reduce_trial(all_reduce: Callable[[Tensor], object], tensor: Tensor) -> Trial:
    rank, size = dist.get_rank(), dist.get_world_size()

    def trial() -> float:
        tensor.fill_(rank + 1)  # an unchanged buffer would stay in the peer's cache
        start = time.perf_counter()
        all_reduce(tensor)
        return time.perf_counter() - start

    trial()
    assert tensor.eq(size * (size + 1) // 2).all()
    return trial


def time_all_reduce(gloo: dist.ProcessGroup, rounds: int) -> None:
    ids = [lccl.unique_id() if dist.get_rank() == 0 else None]
    dist.broadcast_object_list(ids)
    say("| AllReduce, µs | Gloo | LCCL | Ratio | Direct | Direct, `lccl.empty` |")
    say("|---|--:|--:|--:|--:|--:|")
    ratios = []
    with lccl.Communicator(dist.get_rank(), dist.get_world_size(), id=ids[0]) as comm:
        for name, size in SIZES.items():
            tensor = torch.empty(size // 4)
            trials = [
                all_reduce_trial(partial(dist.all_reduce, group=gloo), tensor),
                all_reduce_trial(partial(dist.all_reduce, group=dist.group.WORLD), tensor),
                all_reduce_trial(comm.all_reduce, tensor),
                all_reduce_trial(comm.all_reduce, lccl.empty(size // 4, torch.float32)),
            ]
            theirs, ours, direct, device = (took * 1e6 for took in race(trials, rounds))
            ratios.append(theirs / ours)
            cells = (f"{figure:.1f}" for figure in (theirs, ours, ratios[-1], direct, device))
            say(f"| {name} | {' | '.join(cells)} |")
    say(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.1f} | | |\n")


def bind_rank() -> None:
    """Threads that start later inherit the CPU, so this comes before the process groups."""
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < int(os.environ["LOCAL_WORLD_SIZE"]):
        sys.exit("--only busy needs a CPU for each rank")
    os.sched_setaffinity(0, {cpus[int(os.environ["LOCAL_RANK"])]})


@contextmanager
def busy_neighbour() -> Iterator[None]:
    """The process inherits this rank's CPU."""
    with subprocess.Popen([sys.executable, "-c", SPIN, str(os.getpid())]) as process:
        try:
            yield
            assert process.poll() is None, "the busy process ended early: take fewer rounds"
        finally:
            process.kill()


def time_busy(gloo: dist.ProcessGroup, rounds: int) -> None:
    say("| AllReduce beside a busy process, µs | Gloo | LCCL | Ratio |")
    say("|---|--:|--:|--:|")
    ratios = []
    with busy_neighbour():
        for name in BUSY_SIZES:
            tensor = torch.empty(SIZES[name] // 4)
            trials = [
                all_reduce_trial(partial(dist.all_reduce, group=group), tensor)
                for group in (gloo, dist.group.WORLD)
            ]
            times = [[long_round(trial) for trial in trials] for _ in range(rounds)]
            theirs, ours = (statistics.median(column) * 1e6 for column in zip(*times))
            ratios.append(theirs / ours)
            say(f"| {name} | {theirs:.1f} | {ours:.1f} | {ratios[-1]:.2f} |")
    say(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.2f} |\n")


def waiting_share(group: dist.ProcessGroup | None) -> float:
    """Gives the worst waiting rank's CPU time, in all its threads, over the time that it waits."""
    late = dist.get_rank() == 0
    tensor = torch.tensor([float(late)])
    dist.barrier(group)
    if late:
        time.sleep(WAIT_SECONDS)
    start, cpu = time.perf_counter(), time.process_time()
    dist.broadcast(tensor, 0, group)
    share = torch.tensor(
        0.0 if late else (time.process_time() - cpu) / (time.perf_counter() - start)
    )
    assert tensor.item() == 1
    dist.all_reduce(share, dist.ReduceOp.MAX)
    return share.item()


def time_wait(gloo: dist.ProcessGroup, _rounds: int) -> None:
    say("| Share of a core | Gloo | LCCL |")
    say("|---|--:|--:|")
    theirs = waiting_share(gloo)
    dist.destroy_process_group(gloo)  # its threads would count as LCCL's
    ours = waiting_share(None)
    say(f"| Waiting {WAIT_SECONDS} s in a broadcast | {theirs:.2%} | {ours:.2%} |")


def step_trial(model: nn.Module) -> Trial:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    samples, targets = torch.randn(2, DDP_BATCH, DDP_WIDTH)

    def trial() -> float:
        start = time.perf_counter()
        optimizer.zero_grad()
        nn.functional.mse_loss(model(samples), targets).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        return time.perf_counter() - start

    return trial


def time_ddp(gloo: dist.ProcessGroup, rounds: int) -> None:
    layers = [(nn.Linear(DDP_WIDTH, DDP_WIDTH), nn.ReLU()) for _ in range(DDP_LAYERS)]
    network = nn.Sequential(*(module for layer in layers for module in layer))
    millions = sum(parameter.numel() for parameter in network.parameters()) / 1e6
    say(f"| DDP step, {millions:.1f} M parameters, ms | Gloo | LCCL | Ratio | No communication |")
    say("|---|--:|--:|--:|--:|")
    for name, view in ("Defaults", False), ("`gradient_as_bucket_view=True`", True):
        wrap = partial(DistributedDataParallel, gradient_as_bucket_view=view)
        models = [wrap(copy.deepcopy(network), process_group=group) for group in (gloo, None, None)]
        models[-1].register_comm_hook(None, noop_hook)
        trials = [step_trial(model) for model in models]
        theirs, ours, floor = (took * 1e3 for took in race(trials, rounds))
        say(f"| {name} | {theirs:.1f} | {ours:.1f} | {theirs / ours:.2f} | {floor:.1f} |")


def main() -> None:
    parts = {"all_reduce": time_all_reduce, "ddp": time_ddp, "busy": time_busy, "wait": time_wait}
    parser = argparse.ArgumentParser(description="Times LCCL beside Gloo. Start it with torchrun.")
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()

    if options.only == "busy":
        bind_rank()
    dist.init_process_group("lccl")
    gloo = dist.new_group(backend="gloo")
    for name in [options.only] if options.only else ["all_reduce", "ddp"]:
        parts[name](gloo, options.rounds)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
