"""PyTorch's compiler, tracers and debugging tools, on a group of ours."""

import json
import os
from typing import Any

import pytest
import torch
import torch._dynamo  # here it is imported once, and not in each rank
import torch.distributed as dist
from lccl._torch import has_backends
from ranks import needs_backends, run, run_world, world
from torch import Tensor, nn
from torch._subclasses import FakeTensorMode
from torch.distributed.tensor.debug import CommDebugMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.parallel import DistributedDataParallel

os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"


def train(rank: int, compiler: str | None) -> list[Tensor]:
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 2))
    model: Any = DistributedDataParallel(network)
    model = torch.compile(model, backend=compiler) if compiler else model
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    torch.manual_seed(rank)
    for _ in range(3):
        optimizer.zero_grad()
        model(torch.randn(4, 8)).square().mean().backward()
        optimizer.step()
    return list(network.parameters())


@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_compiled_ddp_learns_what_eager_ddp_does(compiler: str) -> None:
    run_world(2, lambda rank: torch.testing.assert_close(train(rank, compiler), train(rank, None)))


def test_a_compiled_function_may_broadcast_send_and_reduce() -> None:
    def body(rank: int) -> None:
        @torch.compile(backend="aot_eager")
        def exchange(x: Tensor) -> Tensor:
            y, got = x * 2, torch.empty(3)
            dist.broadcast(y, 1)
            if rank:
                dist.recv(got, 0)
            else:
                dist.send(x + 7, 1)
            z = y + (got if rank else 0)
            dist.all_reduce(z)
            return z

        for step in range(2):
            assert exchange(torch.full([3], float(rank + step))).eq(11 + 5 * step).all()

    run_world(2, body)


def test_a_traced_graph_has_the_collective_or_is_refused() -> None:
    def total(x: Tensor) -> Tensor:
        dist.all_reduce(y := x + 1)
        return y

    def body(rank: int) -> None:
        if has_backends():
            assert make_fx(total)(torch.ones(2))(torch.zeros(2)).tolist() == [2, 2]
        else:
            with pytest.raises(RuntimeError, match="would lack this LCCL call"):
                make_fx(total)(torch.ones(2))

    run_world(2, body)


def test_tensors_without_data_make_no_call() -> None:
    def body(rank: int) -> None:
        if rank:
            dist.all_reduce(torch.empty(3, device="meta"))
            with FakeTensorMode():
                dist.broadcast(torch.empty(3), 0)
        dist.all_reduce(tensor := torch.ones(1))
        assert tensor == 2

    run_world(2, body)


def test_the_profiler_sees_each_call() -> None:
    def body(rank: int) -> None:
        with torch.profiler.profile() as profile:
            dist.all_reduce(torch.ones(2))
            dist.broadcast(torch.ones(2), 0, async_op=True).wait()
        names = {event.name for event in profile.events()}
        assert {"lccl:all_reduce", "lccl:broadcast"} <= names
        assert "c10d::allreduce_" in names or not has_backends()

    run_world(2, body)


@needs_backends
def test_the_debugging_tools_see_each_call() -> None:
    def body(rank: int) -> None:
        os.environ.update(TORCH_FR_BUFFER_SIZE="100", TORCH_DIST_NAN_CHECK="1")
        with world("lccl", rank, 2):
            with CommDebugMode() as mode:
                dist.all_reduce(torch.ones(5))
            assert mode.get_comm_counts()[torch.ops.c10d.allreduce_] == 1
            entries = json.loads(torch._C._distributed_c10d._dump_fr_trace_json())["entries"]
            assert entries[-1]["input_sizes"] == [[5]]
            with pytest.raises(RuntimeError, match="NaN"):
                dist.all_reduce(torch.tensor([float("nan")]))

    run(2, body)


def test_backends_are_mixed_or_the_mixture_is_refused() -> None:
    def body(rank: int) -> None:
        if not has_backends():
            with pytest.raises(ValueError, match="mixes backends"):
                dist.new_group(backend="cpu:lccl,cuda:gloo")
            return
        group: Any = dist.new_group(backend="cpu:lccl,cuda:gloo")
        names = [group._get_backend(torch.device(kind)).name() for kind in ("cpu", "cuda")]
        assert names == ["lccl", "gloo"]
        dist.all_reduce(tensor := torch.ones(1), group=group)
        assert tensor == 2

    run_world(2, body)


@needs_backends
def test_a_group_splits_and_takes_the_dispatchers_operators() -> None:
    def body(rank: int) -> None:
        group: Any = dist.group.WORLD
        part = group.split_group([0, 2] if rank != 1 else [1], group_name=f"part{rank % 2}")
        part.allreduce(tensor := torch.tensor([rank + 1])).wait()
        assert tensor == (2 if rank == 1 else 4) and part.size() == (1 if rank == 1 else 2)
        functional, out = torch.ops._c10d_functional, torch.empty(3)
        functional.all_gather_into_tensor_out(
            out[rank:][:1].fill_(rank), 3, group.group_name, out=out
        )
        assert functional.wait_tensor(out).tolist() == [0, 1, 2]

    run_world(3, body)


@needs_backends
def test_a_rank_that_a_split_leaves_out_gets_no_group():
    def body(rank):
        part = dist.group.WORLD.split_group([0], group_name="first")
        assert (part is None) == (rank == 1)
        dist.barrier()

    run_world(2, body)
