"""Overlap, futures, deadlines and failures in the process group."""

import gc
import os
import threading
import time
import weakref
from contextlib import suppress
from datetime import timedelta
from typing import Any

import lccl
import pytest
import torch
import torch.distributed as dist
from lccl import _native
from ranks import die, eventually, forking, meet, press_ctrl_c_during, run, run_world, world
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader


def test_an_asynchronous_call_returns_early_and_its_future_completes_unattended() -> None:
    returned, finished = forking.Event(), forking.Event()

    def body(rank: int) -> None:
        tensor = torch.ones(2048, 1024).t()
        if rank:
            returned.wait()
            dist.all_reduce(tensor)
            finished.wait()
            return
        alive = weakref.ref(tensor)
        work = dist.all_reduce(tensor, async_op=True)
        future = work.get_future().then(lambda done: done.value()[0].sum().item())
        assert not work.is_completed() and not future.done()
        del tensor, work
        gc.collect()
        returned.set()
        eventually(future.done)
        assert future.value() == 2 * 2048 * 1024
        eventually(lambda: alive() is None)
        finished.set()

    run_world(2, body)


def test_data_moves_while_the_rank_makes_no_call() -> None:
    arrived = forking.Event()

    def body(rank: int) -> None:
        tensor = torch.ones(1 << 21)
        work = dist.all_reduce(tensor, async_op=True)
        if rank == 0:
            arrived.wait()
        work.wait()
        arrived.set()
        assert tensor.eq(2).all()

    run_world(2, body)


def test_a_call_keeps_the_memory_that_its_tensor_has_let_go_of() -> None:
    let_go = forking.Event()

    def body(rank: int) -> None:
        if rank:
            let_go.wait()
        work = dist.all_reduce(tensor := torch.ones(1 << 24), async_op=True)
        if rank == 0:
            tensor.data = torch.empty(0)
            let_go.set()
        work.wait()
        assert tensor.eq(2).all()

    run_world(2, body)


@pytest.mark.parametrize("async_op", [False, True])
def test_after_a_barrier_earlier_results_are_in_place(async_op: bool) -> None:
    queued = forking.Event()

    def body(rank: int) -> None:
        if rank:
            queued.wait()
        unwatched, watched = torch.ones(4)[::2], torch.ones(2048, 1024).t()
        dist.all_reduce(watched, async_op=True).get_future()  # another thread will copy it back
        dist.all_reduce(unwatched, async_op=True)
        work = dist.barrier(async_op=True) if async_op else None
        queued.set()
        work.wait() if work else dist.barrier()
        assert watched[-1, -1] == 2 and unwatched.eq(2).all()

    run_world(2, body)


def _channels_last(value: float) -> torch.Tensor:
    return torch.full((2, 3, 4, 5), value).to(memory_format=torch.channels_last)


@pytest.mark.parametrize("last_is_async", [False, True])
def test_copies_in_and_out_keep_the_order_of_the_calls(last_is_async: bool) -> None:
    def gather_twice_into_one_list() -> tuple[torch.Tensor, float]:
        parts = [torch.zeros(3), torch.zeros(3)]
        dist.all_gather(parts, torch.full([3], 1.0), async_op=True)
        dist.all_gather(parts, torch.full([3], 2.0), async_op=last_is_async)
        return parts[0], 2

    def reduce_a_strided_tensor_twice() -> tuple[torch.Tensor, float]:
        tensor = _channels_last(1.5)
        dist.all_reduce(tensor, async_op=True)
        dist.all_reduce(tensor, async_op=last_is_async)
        return tensor, 6

    def reduce_in_place_what_was_copied_out() -> tuple[torch.Tensor, float]:
        parts = [torch.zeros(3), torch.zeros(3)]
        dist.all_gather(parts, torch.full([3], 5.0), async_op=True)
        dist.all_reduce(parts[1], async_op=last_is_async)
        return parts[1], 10

    def copy_in_what_was_reduced_in_place() -> tuple[torch.Tensor, float]:
        tensor, output = torch.ones(3), torch.zeros(3)
        dist.all_reduce(tensor, async_op=True)
        dist.reduce_scatter(output, [tensor, tensor], async_op=last_is_async)
        return output, 4

    def body(rank: int) -> None:
        for calls in (
            gather_twice_into_one_list,
            reduce_a_strided_tensor_twice,
            reduce_in_place_what_was_copied_out,
            copy_in_what_was_reduced_in_place,
        ):
            time.sleep(0.05 * rank)  # so that rank 0's first call is still under way
            result, expected = calls()
            dist.barrier()
            assert result.eq(expected).all(), f"{calls.__name__} gave {result.unique()}"

    run_world(2, body)


def test_calls_that_wait_for_a_copy_return_at_once_and_go_on_unattended() -> None:
    returned, finished = forking.Event(), forking.Event()

    def body(rank: int) -> None:
        tensor = _channels_last(1)
        if rank:
            returned.wait()
        works = [dist.all_reduce(tensor, async_op=True) for _ in range(20)]
        returned.set()
        if rank == 0:
            finished.wait()
        for work in reversed(works):
            work.wait()
        finished.set()
        assert tensor.eq(2**20).all()

    run_world(2, body)


def test_a_call_that_is_refused_after_it_has_returned_fails_the_group() -> None:
    returned = forking.Event()

    def body(rank: int) -> None:
        if rank:
            returned.wait()
            with pytest.raises(lccl.Error, match="rank 0 .* aborted"):
                for _ in range(2):
                    dist.all_reduce(_channels_last(1))
            return
        dist.all_reduce(_channels_last(1), async_op=True)
        refused = dist.group.WORLD.broadcast(torch.ones(1), 7)
        dist.all_reduce(_channels_last(1), async_op=True)
        returned.set()
        with pytest.raises(lccl.Error, match="root"):
            refused.wait()

    run_world(2, body)


def test_many_calls_in_flight_can_be_waited_for_in_any_order() -> None:
    def body(rank: int) -> None:
        tensors = [torch.tensor([n + rank]) for n in range(1000)]
        works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
        for n in reversed(range(1000)) if rank else range(1000):
            works[n].wait()
            assert tensors[n] == 2 * n + 1

    run_world(2, body)


def test_a_callback_may_wait_for_a_collective_and_a_receive_holds_up_no_future() -> None:
    attached = forking.Event()

    def again(done: Any) -> Any:
        return dist.all_reduce(done.value()[0], async_op=True).get_future().wait()[0]

    def body(rank: int) -> None:
        receiving: Any = dist.irecv(got := torch.zeros(1), 1 - rank)
        received = receiving.get_future()
        if rank:
            attached.wait()
        twice = dist.all_reduce(torch.ones(1), async_op=True).get_future().then(again)
        attached.set()
        dist.send(twice.wait(), 1 - rank)
        received.wait()
        assert got == 4

    run_world(2, body)


def test_the_timeout_of_a_group_names_the_missing_rank() -> None:
    def body(rank: int) -> None:
        group: Any = dist.new_group(timeout=timedelta(seconds=0.2))
        meet()
        if rank:
            eventually(group._get_backend(torch.device("cpu"))._channel.failure)
        with pytest.raises(dist.DistBackendError, match="rank 1") as failure:
            dist.all_reduce(torch.ones(1), group=group)
        assert isinstance(failure.value, lccl.Error) and failure.value.code == -5
        dist.barrier()

    run_world(2, body)


def test_one_wait_or_barrier_can_have_a_timeout_of_its_own() -> None:
    timed_out = forking.Event()

    def body(rank: int) -> None:
        if rank:
            timed_out.wait()
        work = dist.all_reduce(tensor := torch.ones(1), async_op=True)
        if rank == 0:
            with pytest.raises(dist.DistBackendError, match="not finished after 0.05 s"):
                work.wait(timedelta(seconds=0.05))
            with pytest.raises(dist.DistBackendError, match="not finished after 0.05 s"):
                dist.barrier(timeout=timedelta(seconds=0.05))
            timed_out.set()
        else:
            dist.barrier()
        work.wait()
        assert tensor == 2
        dist.barrier()

    run_world(2, body)


@pytest.mark.parametrize("in_options", [False, True])
def test_a_timeout_can_be_set_later_or_for_one_call(in_options: bool) -> None:
    timed_out = forking.Event()

    def body(rank: int) -> None:
        group: Any = dist.group.WORLD
        options = dist.AllreduceOptions()
        if rank:
            timed_out.wait()
            return
        if in_options:
            options.timeout = timedelta(seconds=0.1)
        else:
            group.set_timeout(timedelta(seconds=0.1))
        with pytest.raises(dist.DistBackendError, match="0.1 s"):
            group.allreduce([torch.ones(1)], options).wait()
        timed_out.set()

    run_world(2, body)


def test_ctrl_c_interrupts_a_collective_and_the_peers_are_told() -> None:
    interrupted = forking.Event()

    def body(rank: int) -> None:
        if rank == 0:
            press_ctrl_c_during(_native, "try_all_reduce")
            with pytest.raises(KeyboardInterrupt):
                dist.all_reduce(torch.ones(1))
            interrupted.set()
            return
        interrupted.wait()
        with pytest.raises(dist.DistBackendError, match="rank 0 .* aborted"):
            dist.recv(torch.ones(1), 0)

    run_world(2, body)


@pytest.mark.parametrize("async_op", [False, True])
def test_a_mismatch_raises_on_every_rank(async_op: bool) -> None:
    def body(rank: int) -> None:
        with pytest.raises(dist.DistBackendError, match="rank 2") as failure:
            work = dist.all_reduce(torch.ones(77 if rank == 2 else 55), async_op=async_op)
            work.wait()
        assert "77" in str(failure.value) and "55" in str(failure.value)
        if async_op:
            assert work.is_completed() and not work.is_success()
            with pytest.raises(RuntimeError, match="rank 2"):
                work.get_future().wait()

    run_world(3, body)


@pytest.mark.parametrize("hosts", [1, 3])
def test_a_dead_rank_fails_the_backward_pass_of_every_other(hosts: int) -> None:
    def body(rank: int) -> None:
        model = DistributedDataParallel(torch.nn.Linear(4, 4))
        loss = model(torch.ones(4)).sum()
        meet()
        if rank == 1:
            die()
        with pytest.raises(RuntimeError, match="rank 1"):
            loss.backward()

    run_world(3, body, hosts=hosts, killed=1)


class Squares(torch.utils.data.Dataset[int]):
    def __len__(self) -> int:
        return 4

    def __getitem__(self, index: int) -> int:
        with pytest.raises(dist.DistBackendError, match="process|fork"):
            dist.barrier()
        return index * index


def test_data_loader_workers_fork_while_a_call_is_in_flight() -> None:
    def body(rank: int) -> None:
        receiving: Any = dist.irecv(got := torch.zeros(1), 1 - rank)
        total = 0
        for batch in DataLoader(Squares(), num_workers=2, multiprocessing_context="fork"):
            dist.all_reduce(batch)
            total += batch.item()
        dist.send(torch.tensor([float(total)]), 1 - rank)
        receiving.wait()
        assert got == 28

    run_world(2, body)


def test_destroying_a_group_finishes_its_collectives_and_gives_up_its_receives() -> None:
    left = forking.Event()

    def body(rank: int) -> None:
        with world("lccl", rank, 2):
            dist.all_reduce(tensor := torch.ones(1 << 20)[::2], async_op=True)
        assert tensor.eq(2).all()

    def never_sent(rank: int) -> None:
        with world("lccl", rank, 2):
            if rank:
                left.wait()
                return
            receiving: Any = dist.irecv(torch.zeros(1), 1)
        left.set()
        with pytest.raises(dist.DistBackendError, match="aborted"):
            receiving.wait()

    run(2, body)
    run(2, never_sent)


def test_a_restart_ignores_what_the_last_launch_left_in_the_store(tmp_path: Any) -> None:
    def init(rank: int) -> None:
        store = dist.FileStore(str(tmp_path / "store"))
        dist.init_process_group("lccl", store=store, rank=rank, world_size=3)

    def without_rank_2(rank: int) -> None:
        threading.Timer(1, os._exit, [0]).start()
        with suppress(lccl.Error):  # the other has gone first
            init(rank)
        os._exit(0)

    def with_rank_0_late(rank: int) -> None:
        time.sleep(0.5 * (rank == 0))
        init(rank)
        dist.all_reduce(tensor := torch.ones(1))
        assert tensor == 3
        dist.destroy_process_group()

    run(2, without_rank_2)
    run(3, with_rank_0_late)


def test_the_world_can_be_made_again_on_the_same_store(tmp_path: Any) -> None:
    def body(rank: int) -> None:
        store = dist.FileStore(str(tmp_path / "store"), 2)
        for _ in range(3):
            dist.init_process_group("lccl", store=store, rank=rank, world_size=2)
            dist.all_reduce(tensor := torch.ones(1))
            assert tensor == 2
            dist.destroy_process_group()

    run(2, body)


@pytest.mark.parametrize("call", ["barrier", "allreduce", "irecv", "isend"])
def test_the_groups_timeout_spares_patient_calls_and_transfers_that_nobody_awaits(call):
    def body(rank):
        group, tensor = dist.group.WORLD, torch.full((1 << 22,), rank + 1.0)
        options = dist.BarrierOptions() if call == "barrier" else dist.AllreduceOptions()
        options.timeout = timedelta(seconds=300)
        start = {
            "barrier": lambda: group.barrier(options),
            "allreduce": lambda: group.allreduce([tensor], options),
            "irecv": lambda: (dist.isend if rank else dist.irecv)(tensor, 1 - rank),
            "isend": lambda: (dist.irecv if rank else dist.isend)(tensor, 1 - rank),
        }[call]
        if rank == 0:
            group.set_timeout(timedelta(seconds=0.05))
            work = start()
            time.sleep(0.6)
            group.set_timeout(timedelta(seconds=300))
        meet()
        (start() if rank else work).wait()
        assert tensor[-1] == {"barrier": rank + 1, "allreduce": 3, "irecv": 2, "isend": 1}[call]

    run_world(2, body)


def test_a_receive_that_is_awaited_times_out_and_names_its_peer():
    def body(rank):
        if rank == 0:
            dist.group.WORLD.set_timeout(timedelta(seconds=0.1))
            with pytest.raises(dist.DistBackendError, match="from rank 1.* 0.1 s"):
                dist.recv(torch.ones(1), 1)
        meet()

    run_world(2, body)


def test_destroy_gives_up_a_send_that_nobody_receives():
    def body(rank):
        group = dist.new_group()
        if rank == 0:
            group.set_timeout(timedelta(seconds=0.1))
            work = dist.isend(torch.ones(1 << 24), 1, group)
            with suppress(lccl.Error):
                dist.destroy_process_group(group)
            with pytest.raises(dist.DistBackendError, match="aborted"):
                work.wait()
        meet()

    run_world(2, body)
