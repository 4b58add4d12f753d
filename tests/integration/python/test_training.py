"""PyTorch's ways of training in parallel give the same numbers over LCCL as over Gloo."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import torch
import torch._dynamo  # every optimiser imports it: here that happens once, and not in each rank
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from ranks import run, run_world, world
from torch import Tensor, nn
from torch.distributed import checkpoint
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.checkpoint.state_dict import StateDictOptions, set_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

SIZE = 4


def network() -> nn.Sequential:
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(12, 32), nn.Tanh(), nn.Linear(32, 7))


def train(model: Any, seed: int) -> list[Tensor]:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    torch.manual_seed(seed)
    for _ in range(4):
        optimizer.zero_grad()
        model(torch.randn(8, 12)).square().mean().backward()
        optimizer.step()
    return [p.full_tensor() if isinstance(p, DTensor) else p for p in model.parameters()]


def ddp(rank: int) -> Any:
    model = nn.Sequential(network(), nn.BatchNorm1d(7))
    return train(DistributedDataParallel(model, find_unused_parameters=True), rank)


def ddp_with_hooks(rank: int) -> Any:
    plain, low_rank = DistributedDataParallel(network()), DistributedDataParallel(network())
    plain.register_comm_hook(None, default_hooks.allreduce_hook)
    state = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2)
    low_rank.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    return train(plain, rank), train(low_rank, rank)


def ddp_with_sparse_gradients(rank: int) -> Any:
    torch.manual_seed(rank)
    model = DistributedDataParallel(nn.Embedding(20, 3, sparse=True))
    model(torch.randint(20, (3 * rank,))).square().sum().backward()
    return model.module.weight.grad.to_dense()


def fsdp2(rank: int) -> Any:
    model, mesh = network(), init_device_mesh("cpu", (SIZE,))
    for module in model[0], model[2], model:
        fully_shard(module, mesh=mesh)
    return train(model, rank)


def fsdp2_over_tensor_parallel(rank: int) -> Any:
    model, mesh = network(), init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
    parallelize_module(model, mesh["tensor"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
    fully_shard(model, mesh=mesh["data"])
    return train(model, rank // 2)


def dtensor(rank: int) -> Any:
    mesh = init_device_mesh("cpu", (2, 2))
    torch.manual_seed(rank)
    left = distribute_tensor(torch.randn(7, 10), mesh, [Shard(0), Shard(1)])
    right = distribute_tensor(torch.randn(10, 5), mesh, [Replicate(), Shard(0)])
    product: Any = left @ right
    return product.redistribute(mesh, [Shard(1), Shard(0)]).to_local(), product.full_tensor()


def functional_collectives(rank: int) -> Any:
    group: Any = dist.group.WORLD
    torch.manual_seed(rank)
    mine = torch.randn(8, 3)
    results = [
        functional.all_reduce(mine, "max", group),
        functional.broadcast(mine, 2, group),
        functional.all_gather_single(mine, 0, group),
        functional.reduce_scatter_single(mine, "sum", 0, group),
        functional.all_to_all_single(mine, None, None, group),
        *functional.all_reduce_coalesced([mine, mine[0]], "sum", group),
    ]
    dist.all_reduce(unwaited := functional.all_reduce(mine, "sum", group))
    return [result + 0 for result in (*results, unwaited)]


def pipeline(rank: int) -> Any:
    torch.manual_seed(rank)
    layer = nn.Linear(6, 6)
    stage = PipelineStage(layer, rank, SIZE, torch.device("cpu"))
    schedule = Schedule1F1B(stage, SIZE, loss_fn=nn.functional.mse_loss)
    batch = torch.randn(8, 6)
    schedule.step(*[batch][: rank == 0], target=batch if rank == SIZE - 1 else None)
    return [parameter.grad for parameter in layer.parameters()]


def ring_of_batched_sends(rank: int) -> Any:
    got = torch.empty(1 << 20)
    send = dist.P2POp(dist.isend, torch.arange(1 << 20) + float(rank), (rank + 1) % SIZE)
    for work in dist.batch_isend_irecv([send, dist.P2POp(dist.irecv, got, (rank - 1) % SIZE)]):
        work.wait()
    return got


WORKLOADS: list[Callable[[int], Any]] = [
    ddp,
    ddp_with_hooks,
    ddp_with_sparse_gradients,
    fsdp2,
    fsdp2_over_tensor_parallel,
    dtensor,
    functional_collectives,
    pipeline,
    ring_of_batched_sends,
]


@pytest.mark.parametrize("hosts", [1, 2])
def test_each_kind_of_parallelism_gives_the_numbers_that_gloo_gives(hosts: int) -> None:
    def body(rank: int) -> None:
        results = []
        for backend in "lccl", "gloo":
            with world(backend, rank, SIZE):
                results.append({workload.__name__: workload(rank) for workload in WORKLOADS})
                dist.barrier()
        torch.testing.assert_close(*results)

    run(SIZE, body, hosts=hosts)


def test_fsdp2_divides_gradients_by_a_custom_factor() -> None:
    def body(rank: int) -> None:
        alone, sharded = network(), fully_shard(network(), mesh=init_device_mesh("cpu", (2,)))
        sharded.set_gradient_divide_factor(8.0)  # type: ignore[attr-defined]
        for model in alone, sharded:
            model(torch.ones(12)).sum().backward()  # type: ignore[operator]
        gradient: Any = sharded[0].weight.grad  # type: ignore[index]
        torch.testing.assert_close(gradient.full_tensor() * 4, alone[0].weight.grad)

    run_world(2, body)


def test_a_sharded_model_is_loaded_from_rank_0_and_saved_in_the_background(tmp_path: Path) -> None:
    def body(rank: int) -> None:
        weights = {name: tensor + 1 for name, tensor in network().state_dict().items()}
        mesh = init_device_mesh("cpu", (2,))
        model: Any = fully_shard(network(), mesh=mesh)
        options = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
        set_model_state_dict(model, {} if rank else dict(weights), options=options)
        saving: Any = checkpoint.async_save(model.state_dict(), checkpoint_id=tmp_path)
        saving.result()
        checkpoint.load(loaded := network().state_dict(), checkpoint_id=tmp_path)
        torch.testing.assert_close(dict(loaded), weights)

    run_world(2, body)
