"""Trains a small model on generated data with DistributedDataParallel.

    torchrun --nproc-per-node 2 examples/train.py --backend lccl

Nothing here knows of LCCL but the backend's name.
"""

import argparse
import statistics
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

CLASSES = 10
FEATURES = 64


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a small model on generated data.")
    parser.add_argument("--backend", choices=["lccl", "gloo"], default="lccl")
    parser.add_argument("--steps", type=positive, default=100)
    parser.add_argument("--batch", type=positive, default=16, help="samples for each rank")
    parser.add_argument("--width", type=positive, default=1024, help="of the hidden layers")
    options = parser.parse_args()

    dist.init_process_group(options.backend)

    torch.manual_seed(0)
    centres = torch.randn(CLASSES, FEATURES)
    width = options.width
    layers = nn.Linear(FEATURES, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
    model = DistributedDataParallel(nn.Sequential(*layers, nn.Linear(width, CLASSES)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

    torch.manual_seed(1 + dist.get_rank())
    times = []
    for step in range(1, options.steps + 1):
        labels = torch.randint(CLASSES, (options.batch,))
        samples = centres[labels] + 2 * torch.randn(options.batch, FEATURES)

        start = time.perf_counter()
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(samples), labels)
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        times.append(time.perf_counter() - start)

        if step % 10 == 0 or step == options.steps:
            total = loss.detach()
            dist.all_reduce(total)
            if dist.get_rank() == 0:
                mean, took = total / dist.get_world_size(), statistics.median(times) * 1e3
                print(f"step {step:4}   loss {mean:.4f}   {took:.2f} ms a step")
            times.clear()

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
