"""The process group's calls, against what one process computes from every rank's input."""

import itertools
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pytest
import torch
import torch.distributed as dist
from ranks import run_world
from torch import Tensor
from torch.distributed import ReduceOp

SIZE = 3
INTEGERS = [torch.int8, torch.int16, torch.int32, torch.int64, torch.uint8]
UNSIGNED = [torch.uint16, torch.uint32, torch.uint64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
COMPLEX = [torch.complex64, torch.complex128]
FOLDS: dict[Any, Any] = {
    ReduceOp.SUM: torch.add,
    ReduceOp.PRODUCT: torch.mul,
    ReduceOp.MAX: torch.maximum,
    ReduceOp.MIN: torch.minimum,
    ReduceOp.BAND: torch.bitwise_and,
    ReduceOp.BOR: torch.bitwise_or,
    ReduceOp.BXOR: torch.bitwise_xor,
}
LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "contiguous": torch.clone,
    "transposed": lambda tensor: tensor.t().clone(memory_format=torch.contiguous_format).t(),
    "with gaps": lambda tensor: torch.stack([tensor, tensor], dim=-1)[..., 1],
}


def values(rank: int, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """Small whole numbers, on which every order of arithmetic gives the same bits."""
    real, imaginary = torch.randint(5, (2, *shape), generator=torch.Generator().manual_seed(rank))
    return (real + 1j * imaginary if dtype.is_complex else real).to(dtype)


def assert_same(found: Any, expected: Any) -> None:
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_every_operator_works_on_every_type_that_has_it() -> None:
    def body(rank: int) -> None:
        for types, operators in [
            ([torch.bool, *INTEGERS, *UNSIGNED], list(FOLDS)),
            (FLOATS, list(FOLDS)[:4]),
            (COMPLEX, [ReduceOp.SUM]),
        ]:
            for dtype, op in itertools.product(types, operators):
                wide = torch.int64 if dtype in UNSIGNED else dtype  # PyTorch cannot add those
                expected = reduce(FOLDS[op], (values(r, (99,), wide) for r in range(SIZE)))
                dist.all_reduce(mine := values(rank, (99,), dtype), op)
                assert torch.equal(mine.view(torch.uint8), expected.to(dtype).view(torch.uint8))
        for dtype in FLOATS + COMPLEX:
            total = sum(values(r, (SIZE,), dtype) for r in range(SIZE))
            dist.all_reduce(mine := values(rank, (SIZE,), dtype) * SIZE, ReduceOp.AVG)
            assert_same(mine, total)
            mine, out = values(rank, (SIZE,), dtype), torch.empty((), dtype=dtype)
            dist.reduce_scatter_single(out, mine, dist._make_nccl_premul_sum(0.5))
            assert_same(out, total[rank] / 2)  # type: ignore[index]
            assert_same(mine, values(rank, (SIZE,), dtype))

    run_world(SIZE, body)


def check_each_collective(rank: int, dtype: Any, columns: int, layout: str, async_op: bool) -> None:
    everyone = [values(r, (6, columns), dtype) for r in range(SIZE)]
    total, mine, uneven = reduce(torch.add, everyone), everyone[rank], [1, 0, 5]
    lay = LAYOUTS[layout]

    def blank(like: Any) -> Any:
        return lay(torch.zeros_like(like)) if isinstance(like, Tensor) else [*map(blank, like)]

    def call(collective: Any, *arguments: Any, **options: Any) -> None:
        work = collective(*arguments, **options, async_op=async_op)
        if async_op:
            work.wait()

    def check(collective: Any, source: Any, expected: Any, *rest: Any, **options: Any) -> None:
        source = lay(source) if isinstance(source, Tensor) else [*map(lay, source)]
        call(collective, out := blank(expected), source, *rest, **options)
        assert_same(out, expected)

    call(dist.all_reduce, tensor := lay(mine))
    assert_same(tensor, total)
    call(dist.reduce, tensor := lay(mine), 1)
    assert_same(tensor, total if rank == 1 else mine)
    call(dist.broadcast, tensor := lay(mine), 2)
    assert_same(tensor, everyone[2])
    call(dist.gather, lay(mine), parts := blank(everyone) if rank == 1 else None, 1)
    assert_same(parts, everyone if rank == 1 else None)
    check(dist.scatter, everyone if rank == 2 else [], mine, 2)

    check(dist.all_gather, mine, everyone)
    check(dist.all_gather, mine[: uneven[rank]], [t[:n] for t, n in zip(everyone, uneven)])
    check(dist.all_gather_single, mine, torch.cat(everyone))
    check(dist.reduce_scatter, mine.chunk(SIZE), total.chunk(SIZE)[rank])
    check(dist.reduce_scatter, mine.split(uneven), total.split(uneven)[rank])
    check(dist.reduce_scatter_single, mine, total.chunk(SIZE)[rank])

    column = [tensor.split(uneven)[rank] for tensor in everyone]
    check(dist.all_to_all, mine.split(uneven), column)
    check(dist.all_to_all_single, mine, torch.cat(column), [uneven[rank]] * SIZE, uneven)
    check(dist.all_to_all_single, mine, torch.cat([t.chunk(SIZE)[rank] for t in everyone]))

    sending = dist.isend(lay(mine), (rank + 1) % SIZE)
    tensor = blank(mine)
    assert dist.recv(tensor) == (rank - 1) % SIZE
    assert sending and sending.wait()
    assert_same(tensor, everyone[rank - 1])
    call(dist.barrier)


@pytest.mark.parametrize("hosts", [1, 2])
def test_each_collective_takes_any_layout_and_empty_tensors(hosts: int) -> None:
    def body(rank: int) -> None:
        types = torch.bool, torch.bfloat16, torch.complex64
        for case in itertools.product(types, [0, 5], LAYOUTS, [False, True]):
            check_each_collective(rank, *case)
        check_each_collective(rank, torch.float32, 50_000, "transposed", True)

    run_world(SIZE, body, hosts=hosts)


def test_unusual_tensors_keep_their_meaning() -> None:
    def body(rank: int) -> None:
        dist.broadcast(tiny := torch.full((4,), rank + 1.0).to(torch.float8_e4m3fn), 1)
        assert tiny.float().eq(2).all()
        dist.all_reduce(parameter := torch.nn.Parameter(torch.ones(2, 3).t()))
        assert parameter.eq(2).all() and parameter.is_leaf
        dist.reduce(conjugate := torch.tensor([1 + 2j]).conj() if rank else torch.tensor([5j]), 1)
        assert conjugate.item() == (1 + 3j if rank else 5j)
        dist.all_reduce(negated := torch.tensor([2j]).conj().imag if rank else torch.tensor([5.0]))
        assert negated.item() == 3
        with torch.inference_mode():
            work = dist.all_reduce(inferred := torch.ones(4)[::2], async_op=True)
        assert work.get_future().wait()[0] is inferred and inferred.eq(2).all()
        whole = torch.full((4,), float(rank))
        dist.all_gather_single(whole, whole.chunk(2)[rank])
        assert whole.tolist() == [0, 0, 1, 1]
        dist.all_to_all_single(whole, whole, np.array([2, 2]), np.array([2, 2]))
        assert whole.eq(rank).all()

    run_world(2, body)


def test_an_output_may_overlap_its_input_anywhere() -> None:
    def body(rank: int) -> None:
        x = torch.arange(8.0)
        dist.reduce_scatter_single(x[:4], x)
        assert x[:4].tolist() == [8 * rank + 2 * n for n in range(4)]
        x = torch.arange(8.0) + 10 * rank
        dist.all_gather_single(x, x[2:6])
        assert x.tolist() == [2, 3, 4, 5, 12, 13, 14, 15]
        x = torch.arange(6.0) + 10 * rank
        dist.all_to_all_single(x[1:5], x[:4])
        assert x[1:5].tolist() == [2 * rank, 2 * rank + 1, 2 * rank + 10, 2 * rank + 11]

    run_world(2, body)


def test_a_receive_compares_only_bytes() -> None:
    def body(rank: int) -> None:
        if rank:
            dist.send(torch.tensor([1.0, 2.0]), 0)
        else:
            dist.recv(got := torch.empty(8, dtype=torch.uint8), 1)
            assert got.view(torch.float32).tolist() == [1, 2]

    run_world(2, body)


def test_coalesced_calls_and_objects_arrive() -> None:
    def body(rank: int) -> None:
        tensors = [torch.full((n,), rank + 1.0) for n in (1, 0, 7)]
        outs = [[torch.empty_like(tensor) for tensor in tensors] for _ in range(2)]
        dist.all_gather_coalesced(outs, tensors, async_op=True).wait()
        assert [torch.cat(row).tolist() for row in outs] == [[1] * 8, [2] * 8]
        dist.all_reduce_coalesced(tensors)
        assert torch.cat(tensors).tolist() == [3] * 8
        dist.all_gather_object(objects := [None, None], {"rank": "x" * rank})
        assert objects == [{"rank": ""}, {"rank": "x"}]
        if rank:
            dist.send_object_list([("a", 1)], 0)
        else:
            assert dist.recv_object_list(objects := [None], 1) == 1
            assert objects == [("a", 1)]

    run_world(2, body)


def test_a_program_may_call_the_group_itself() -> None:
    def body(rank: int) -> None:
        group: Any = dist.group.WORLD
        assert (group.name(), group.rank(), group.size()) == ("lccl", rank, 2)
        group.allreduce([mine := torch.tensor([rank + 1])]).wait()
        assert mine == 3
        group.allreduce(mine := torch.tensor([rank + 1]), ReduceOp.MAX).wait()
        assert mine == 2
        group.broadcast(mine := torch.tensor([rank]), 1).wait()
        assert mine == 1
        group.barrier().wait()
        group.broadcast(mine := torch.tensor([rank]), root=0).wait()
        assert mine == 0
        group.allreduce(mine := torch.tensor([rank + 1]), op=ReduceOp.MIN).wait()
        assert mine == 1
        group.reduce(mine := torch.tensor([rank + 1]), 0).wait()
        assert mine == (2 if rank else 3)
        blocking = dist.AllreduceOptions()
        blocking.asyncOp = False
        for tensor in torch.ones(2), torch.ones(4)[::2]:
            work = group.allreduce([tensor], blocking)
            assert work.is_completed() and work.get_future().wait()[0].tolist() == [2, 2]

    run_world(2, body)


def test_new_groups_work_side_by_side_and_one_can_be_destroyed() -> None:
    def body(rank: int) -> None:
        for members in [0, 2], [1, 2], [1]:
            group = dist.new_group(members)
            if rank in members:
                assert dist.get_backend(group) == "lccl"
                work = dist.all_reduce(mine := torch.tensor(rank), group=group, async_op=True)
            dist.barrier()
            if rank in members:
                work.wait()
                assert mine == sum(members)
                dist.destroy_process_group(group)

    run_world(SIZE, body)


def test_what_cannot_work_says_so_and_leaves_the_group_usable() -> None:
    def body(rank: int) -> None:
        good = torch.ones(4)
        for message, call in [
            ("dense|SparseCPU", lambda: dist.broadcast(good.to_sparse(), 0)),
            ("only with SUM", lambda: dist.all_reduce(good.to_sparse(), ReduceOp.MAX)),
            ("float32 with 'band'", lambda: dist.all_reduce(good, ReduceOp.BAND)),
            ("bool with 'avg'", lambda: dist.all_reduce(good.bool(), ReduceOp.AVG)),
            ("complex64 with 'prod'", lambda: dist.reduce(good.cfloat(), 0, ReduceOp.PRODUCT)),
            ("not reduce", lambda: dist.all_reduce(good.to(torch.float8_e5m2))),
            ("floating", lambda: dist.all_reduce(good.int(), dist._make_nccl_premul_sum(2.0))),
            ("has 4 .* needs 8", lambda: dist.all_gather_single(good.clone(), good)),
            ("float64", lambda: dist.all_gather_single(torch.ones(8).double(), good)),
            ("1 entries, for 2", lambda: dist.all_gather([good.clone()], good)),
            ("do not divide", lambda: dist.all_to_all_single(good.clone(), good, [1, 1], [2, 2])),
            ("tag", lambda: dist.isend(good, 1 - rank, tag=-5)),
        ]:
            with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
                call()
        dist.all_reduce(good)
        assert good.eq(2).all()

    run_world(2, body)
