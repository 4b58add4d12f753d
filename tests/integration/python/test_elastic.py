"""Groups whose members change, through PyTorch's `reconfigure`."""

import os
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import die, forking, needs_backends, run
from torch.nn.parallel import DistributedDataParallel

pytestmark = needs_backends


def regroup(generation: int, process: int, members: list[int]) -> None:
    store = dist.FileStore(f"{os.environ['TEST_STORES']}/handles")
    store.set(f"{generation}/{process}", dist._get_reconfigure_handle())
    handles = [store.get(f"{generation}/{member}").decode() for member in members]
    dist._reconfigure(generation, handles, timeout=timedelta(seconds=100)).wait()
    assert (dist.get_rank(), dist.get_world_size()) == (members.index(process), len(members))

    model = DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
    model(torch.tensor([12.0 * process])).backward()
    assert model.module.weight.grad == 12 * sum(members) / len(members)


@pytest.mark.parametrize("hosts", [1, 2])
def test_survivors_go_on_without_rank_0_and_newcomers_join(hosts: int) -> None:
    stepped = forking.Barrier(3)

    def body(process: int) -> None:
        dist.init_process_group(
            "lccl", store=dist.HashStore(), rank=0, world_size=1, enable_reconfigure=True
        )
        with pytest.raises(dist.DistBackendError, match="reconfigure first"):
            dist.barrier()
        if process < 3:
            regroup(0, process, [0, 1, 2])
            stepped.wait()
            if process == 0:
                die()
            with pytest.raises(dist.DistBackendError, match="rank 0"):
                dist.all_reduce(torch.ones(1))
            regroup(1, process, [2, 1])
        regroup(2, process, [3, 1, 2, 4])
        with pytest.raises(ValueError, match="this rank's"):
            dist._reconfigure(3, ["lccl:other:00"])
        dist.barrier()
        dist.destroy_process_group()

    run(5, body, hosts=hosts, killed=0)
