"""Programs that ask for Gloo, with and without LCCL_REPLACE_GLOO. This file runs on every PyTorch
that is supported, so it uses only what the oldest has."""

import os
import subprocess
import sys
import time
from datetime import timedelta
from typing import Any

import pytest
import torch
import torch.distributed as dist
from lccl._torch import gloo
from lccl._torch.collectives import Collectives
from ranks import forking, run, world
from torch.nn.parallel import DistributedDataParallel


def is_ours(group: Any) -> bool:
    return isinstance(group._get_backend(torch.device("cpu")), Collectives)


def replace() -> None:
    os.environ["LCCL_REPLACE_GLOO"] = "1"
    gloo.replace()


def in_fresh_interpreter(program: str, **environment: str) -> "subprocess.CompletedProcess[str]":
    command = [sys.executable, "-c", program]
    settings = os.environ | environment
    return subprocess.run(command, env=settings, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("setting", ["", "1"])
def test_the_variable_alone_decides(setting: str) -> None:
    program = """
import sys, torch.distributed as dist
dist.init_process_group(store=dist.HashStore(), rank=0, world_size=1)
dist.barrier()
print("lccl._native" in sys.modules, "lccl_for_gloo" in dist.Backend.backend_list)
"""
    result = in_fresh_interpreter(program, LCCL_REPLACE_GLOO=setting)
    assert result.stdout.split()[-2:] == [str(bool(setting))] * 2, result.stderr


def test_every_way_of_asking_gets_lccl_under_gloos_name() -> None:
    def body(rank: int) -> None:
        replace()
        with world("gloo", rank, 2):
            for backend in None, "gloo", "cpu:gloo", dist.Backend.GLOO:
                group: Any = dist.new_group(backend=backend, timeout=timedelta(days=20000))
                assert is_ours(group) and group._get_backend_name() == "gloo"
                assert dist.get_backend(group) == (backend or "gloo")
                dist.all_reduce(tensor := torch.ones(2), group=group)
                assert tensor.eq(2).all()
            dist.monitored_barrier()

    run(2, body)


def test_training_gives_gloos_numbers() -> None:
    def train(rank: int) -> Any:
        torch.manual_seed(rank)
        model = DistributedDataParallel(torch.nn.Linear(4, 4))
        for _ in range(3):
            model(torch.randn(2, 4)).square().sum().backward()
        dist.all_gather_into_tensor(whole := torch.empty(8), model.module.bias.grad)
        dist.all_gather_object(names := [None, None], f"rank {rank}")
        dist.gather(whole, parts := [torch.empty(8), torch.empty(8)] if rank == 0 else None)
        dist.reduce(whole, 1)
        return model.module.weight.grad, parts, whole if rank else None, len(set(names))

    def body(rank: int) -> None:
        with world("gloo", rank, 2):
            expected = train(rank)
        replace()
        with world("cpu:gloo", rank, 2):
            assert is_ours(dist.group.WORLD)
            torch.testing.assert_close(train(rank), expected)

    run(2, body)


def test_a_monitored_barrier_names_all_who_are_missing() -> None:
    failed = forking.Event()

    def body(rank: int) -> None:
        replace()
        with world("gloo", rank, 3):
            if rank:
                failed.wait()
                return
            with pytest.raises(RuntimeError, match="Ranks 1, 2 failed to pass monitoredBarrier"):
                dist.monitored_barrier(timeout=timedelta(seconds=0.1), wait_all_ranks=True)
            failed.set()

    run(3, body)


def test_a_monitored_barrier_waits_longer_than_its_group_would() -> None:
    def body(rank: int) -> None:
        replace()
        with world("gloo", rank, 3):
            group: Any = dist.group.WORLD._get_backend(torch.device("cpu"))
            group.set_timeout(timedelta(seconds=0.1))
            time.sleep(0.5 if rank == 2 else 0)
            dist.monitored_barrier(timeout=timedelta(seconds=300))
            group.set_timeout(timedelta(seconds=300))

    run(3, body)


def test_gloos_interface_is_the_one_to_use() -> None:
    def body(rank: int) -> None:
        replace()
        del os.environ["LCCL_SOCKET_IFNAME"]
        os.environ["GLOO_SOCKET_IFNAME"] = "absent0"
        with pytest.raises(RuntimeError, match="absent0"), world("gloo", rank, 1):
            pass

    run(1, body)


def test_a_pytorch_that_defeats_it_stays_on_gloo_and_says_so() -> None:
    def body(rank: int) -> None:
        torch.__version__ = "2.7.1"
        with pytest.warns(RuntimeWarning, match="RUNS ON GLOO: LCCL needs PyTorch 2.8"):
            replace()
        with world("gloo", rank, 1):
            assert not is_ours(dist.group.WORLD)
            with pytest.raises(RuntimeError, match="needs PyTorch 2.8 or later, and this is 2.7.1"):
                dist.new_group(backend="lccl")

    run(1, body)


def test_pytorchs_detailed_debugging_leaves_the_group_working():
    def body(rank):
        replace()
        dist.set_debug_level(dist.DebugLevel.DETAIL)
        with world("gloo", rank, 2):
            model = DistributedDataParallel(torch.nn.Linear(1, 1))
            model(torch.tensor([2.0 * rank])).backward()
            assert model.module.weight.grad == 1 and is_ours(dist.group.WORLD)

    run(2, body)
