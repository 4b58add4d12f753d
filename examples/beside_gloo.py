"""Times LCCL beside Gloo, in the same processes and in alternating rounds.

    torchrun --nproc-per-node 2 examples/beside_gloo.py

A figure is the median of the rounds, and a round's is the mean of its calls on the slowest rank.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from functools import partial

import lccl
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.nn.parallel import DistributedDataParallel

SIZES = {"8 B": 8, "1 KiB": 1 << 10, "64 KiB": 64 << 10, "1 MiB": 1 << 20, "16 MiB": 16 << 20}
ROUND_SECONDS = 0.02
DDP_WIDTH, DDP_LAYERS, DDP_BATCH = 1024, 4, 16

Trial = Callable[[], float]  # runs once, and returns the seconds that count


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def slowest_mean(trial: Trial, calls: int) -> float:
    trial()  # brings the ranks together, and the contender's code into the caches
    mean = torch.tensor(sum(trial() for _ in range(calls)) / calls, dtype=torch.float64)
    dist.all_reduce(mean, dist.ReduceOp.MAX)
    return mean.item()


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
    parts = {"all_reduce": time_all_reduce, "ddp": time_ddp}
    parser = argparse.ArgumentParser(description="Times LCCL beside Gloo. Start it with torchrun.")
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()

    dist.init_process_group("lccl")
    gloo = dist.new_group(backend="gloo")
    for name, part in parts.items():
        if options.only in (None, name):
            part(gloo, options.rounds)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
