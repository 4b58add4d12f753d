"""Trains while a rank is killed and another joins, and restarts nobody. It needs PyTorch 2.14.

    python examples/elastic.py [--backend gloo]

The parent process stands for a job scheduler. It publishes each *generation* of the group in a
store: the workers that belong to it. They exchange handles there, and call `reconfigure`.
"""

import argparse
import json
import multiprocessing
import os
import signal
import tempfile
import time
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch._C._distributed_c10d import FileStore

STEPS_A_GENERATION = 20
TIMEOUT = timedelta(seconds=60)
CALL_TIMEOUT = timedelta(seconds=5)  # under Gloo, some survivors learn of a death only by this
GENERATIONS = [0, 1, 2], [1, 2], [1, 2, 3]  # worker 0 is killed, and later worker 3 comes


def regroup(store: Any, generation: int, worker: int, model: nn.Module) -> None:
    members = json.loads(store.get(f"members/{generation}"))
    store.set(f"handle/{generation}/{worker}", dist._get_reconfigure_handle())  # type: ignore[attr-defined]
    handles = [store.get(f"handle/{generation}/{member}").decode() for member in members]
    dist._reconfigure(generation + 1, handles, timeout=TIMEOUT).wait()  # type: ignore[attr-defined]

    # A step that failed may have reached only some ranks, and a newcomer has learnt nothing.
    for parameter in model.parameters():
        dist.broadcast(parameter.detach(), 0)
    dist.all_reduce(torch.ones(1))
    if generation == 1 and dist.get_rank() == 0:
        took = time.monotonic() - float(store.get("killed at"))
        print(f"from the kill to the first good AllReduce: {took * 1e3:.1f} ms", flush=True)


def train_step(model: nn.Module, optimizer: torch.optim.Optimizer) -> float:
    samples = torch.randn(32, 8)
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(model(samples), samples.sum(1, keepdim=True))
    loss.backward()  # type: ignore[no-untyped-call]
    for parameter in model.parameters():
        assert parameter.grad is not None
        dist.all_reduce(parameter.grad.div_(dist.get_world_size()))
    optimizer.step()
    return loss.item()


def work(worker: int, generation: int, path: str, backend: str) -> None:
    store = FileStore(path, -1)
    torch.set_num_threads(1)
    torch.manual_seed(worker)
    model = nn.Linear(8, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    settings: Any = {"timeout": CALL_TIMEOUT, "enable_reconfigure": True}
    dist.init_process_group(backend, store=store, rank=worker, world_size=4, **settings)

    while generation < len(GENERATIONS):
        regroup(store, generation, worker, model)
        try:
            for step in range(STEPS_A_GENERATION if generation else 1_000_000):
                loss = train_step(model, optimizer)
                if dist.get_rank() == 0 and step in (0, STEPS_A_GENERATION - 1):
                    print(
                        f"step {step:2}: {dist.get_world_size()} ranks, loss {loss:.3f}", flush=True
                    )
                if step == STEPS_A_GENERATION - 1:
                    store.set(f"trained/{generation}", "")
        except RuntimeError as error:
            print(f"worker {worker}: {str(error).splitlines()[0]}", flush=True)
        generation += 1

    weights = [torch.empty_like(model.weight) for _ in range(dist.get_world_size())]
    dist.all_gather(weights, model.weight.detach())
    if dist.get_rank() == 0 and all(torch.equal(each, model.weight) for each in weights):
        print("all ranks have the same weights", flush=True)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains through a kill and a rejoin.")
    parser.add_argument("--backend", choices=["lccl", "gloo"], default="lccl")
    backend = parser.parse_args().backend

    with tempfile.TemporaryDirectory() as folder:
        store = FileStore(f"{folder}/store", -1)
        for generation, members in enumerate(GENERATIONS):
            store.set(f"members/{generation}", json.dumps(members))

        def launch(worker: int, generation: int) -> Any:
            arguments = worker, generation, f"{folder}/store", backend
            process = multiprocessing.get_context("spawn").Process(
                target=work, args=arguments, daemon=True
            )
            process.start()
            return process

        victim, *workers = (launch(worker, 0) for worker in GENERATIONS[0])
        store.wait(["trained/0"], TIMEOUT)
        store.set("killed at", str(time.monotonic()))
        os.kill(victim.pid, signal.SIGKILL)
        store.wait(["trained/1"], TIMEOUT)
        workers.append(launch(3, 2))
        for process in workers:
            process.join()
    raise SystemExit(any(process.exitcode for process in workers))


if __name__ == "__main__":
    main()
