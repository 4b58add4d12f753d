"""Choosing a compression, directly and for a process group. The C tests hold its error bound."""

import lccl
import numpy as np
import pytest
import torch
import torch.distributed as dist
from ranks import meet, run, run_world


def inputs(rank):
    return np.random.default_rng(rank).standard_normal(100_000, dtype="f4")


def error_of(total, size):
    exact = sum(inputs(rank).astype("f8") for rank in range(size))
    return np.linalg.norm(np.asarray(total) - exact) / np.linalg.norm(exact)


def test_a_communicator_changes_its_compression():
    def body(rank):
        with lccl.Communicator(rank, 2) as comm:
            for name, least, most in ("int8", 3e-3, 1e-2), ("bf16", 1e-3, 3e-3), ("none", 0, 1e-7):
                comm.set_compression(name)
                comm.all_reduce(total := inputs(rank))
                assert least <= error_of(total, 2) <= most
            with pytest.raises(ValueError, match="'int4'; use one of"):
                comm.set_compression("int4")
            comm.set_compression("int8" if rank else "none")
            meet()
            with pytest.raises(lccl.Error, match="compression int8, but .* compression none"):
                comm.all_reduce(total)

    run(2, body, hosts=2)


def test_one_group_compresses_and_the_others_stay_exact():
    def body(rank):
        pair = dist.new_group([0, 1])
        earlier = torch.from_numpy(inputs(rank)).repeat_interleave(2)[::2]
        work = dist.all_reduce(earlier, group=pair, async_op=True) if rank < 2 else None
        lccl.set_compression("int8", pair)
        if work:
            work.wait()
            assert error_of(earlier, 2) < 1e-7
            dist.all_reduce(total := torch.from_numpy(inputs(rank)), group=pair)
            assert 3e-3 < error_of(total, 2) < 1e-2
        dist.all_reduce(total := torch.from_numpy(inputs(rank)))
        assert error_of(total, 3) < 1e-7
        lccl.set_compression("bf16")
        dist.all_reduce(total := torch.from_numpy(inputs(rank)))
        assert 1e-3 < error_of(total, 3) < 3e-3

    run_world(3, body, hosts=3)
