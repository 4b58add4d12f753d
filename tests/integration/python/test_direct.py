"""The direct interface, against NumPy's arithmetic."""

import array
import gc
import os
import signal
import threading
import weakref
from functools import reduce
from pathlib import Path
from typing import Any

import lccl
import numpy as np
import pytest
import torch
from lccl import _channel, _native
from numpy.testing import assert_array_equal as assert_equal
from ranks import die, eventually, forking, meet, press_ctrl_c_during, run

FOLDS: dict[Any, Any] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "band": np.bitwise_and,
    "bor": np.bitwise_or,
    "bxor": np.bitwise_xor,
}


def values(rank: int, count: int, dtype: Any = "f4") -> Any:
    """Small whole numbers, on which every order of arithmetic gives the same bits."""
    real, imaginary = np.random.default_rng(rank).integers(0, 5, (2, count))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


@pytest.mark.parametrize(("step", "size"), [({}, 1), ({"SLURM_STEP_ID": "0"}, 2)])
def test_a_slurm_batch_script_runs_alone_and_a_step_together(step: Any, size: int) -> None:
    def body(rank: int) -> None:
        os.environ.update(step, SLURM_PROCID=str(rank), SLURM_NTASKS="2", LCCL_INIT_TIMEOUT="60")
        with lccl.Communicator() as comm:
            assert (comm.rank, comm.size) == (rank, size)

    run(size, body)


def test_every_operator_matches_numpy_on_every_type() -> None:
    def body(rank: int) -> None:
        with lccl.Communicator(rank, 3) as comm:
            for types, operators in [
                (["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"], list(FOLDS)),
                (["f2", "f4", "f8"], list(FOLDS)[:4]),
                (["c8", "c16"], ["sum"]),
            ]:
                for dtype in types:
                    for op in operators:
                        mine = values(rank, 101, dtype)
                        comm.all_reduce(mine, op=op)
                        expected = reduce(FOLDS[op], (values(r, 101, dtype) for r in range(3)))
                        assert mine.tobytes() == expected.tobytes(), (dtype, op)
            mean = np.array([3.0 * rank])
            comm.all_reduce(mean, op="avg")
            assert mean[0] == 3

    run(3, body)


@pytest.mark.parametrize("hosts", [1, 2])
@pytest.mark.parametrize("wait", [True, False])
def test_each_collective_puts_each_block_in_its_place(hosts: int, wait: bool) -> None:
    ids = forking.SimpleQueue()
    everyone = np.stack([values(rank, 6, "c8") for rank in range(3)])
    total = everyone.sum(axis=0)

    def body(rank: int) -> None:
        for made in [lccl.unique_id()] * 3 if rank == 0 else []:
            ids.put(made)
        comm = lccl.Communicator(rank, 3, id=bytearray(ids.get()), timeout=300)
        mine, uneven = everyone[rank], [1, 0, 5]

        def check(call: Any, buffer: Any, expected: Any, **options: Any) -> None:
            out = np.full(np.size(expected), -1, "c8")
            request = call(buffer, out, wait=wait, **options)
            assert (request is None) == wait
            if request:
                request.wait()
            assert_equal(out, np.ravel(expected))

        check(comm.all_reduce, mine, total)
        check(comm.reduce, mine, total if rank == 1 else [-1], root=1)
        check(comm.all_gather, mine, everyone)
        check(
            comm.all_gather, mine[: uneven[rank]], [everyone[0, 0], *everyone[2, :5]], counts=uneven
        )
        check(comm.reduce_scatter, mine, total.reshape(3, 2)[rank])
        check(comm.reduce_scatter, mine, np.split(total, [1, 1])[rank], counts=uneven)
        check(comm.gather, mine, everyone if rank == 2 else [-1], root=2)
        check(comm.scatter, everyone if rank == 1 else None, mine, root=1)
        check(comm.all_to_all, mine, everyone.reshape(3, 3, 2)[:, rank])
        column = np.split(everyone, [1, 1], axis=1)[rank]
        check(comm.all_to_all, mine, column, counts=uneven, out_counts=[uneven[rank]] * 3)
        comm.broadcast(shared := mine.copy(), root=2)
        assert_equal(shared, everyone[2])
        comm.barrier()
        comm.close()

    run(3, body, hosts=hosts)


def test_any_contiguous_buffer_will_do() -> None:
    def body(rank: int) -> None:
        with lccl.Communicator(rank, 2) as comm:
            comm.all_gather(b"ab" if rank else b"cd", text := bytearray(4))
            assert text == b"cdab"
            comm.all_reduce(numbers := array.array("d", [rank, 2]))
            assert list(numbers) == [1, 4]
            comm.all_reduce(tensor := torch.ones(2, 3, dtype=torch.bfloat16))
            assert tensor.eq(2).all()
            comm.all_reduce(np.ones(3, "f4"), tensor := torch.empty(3))
            assert tensor.eq(2).all()
            comm.all_reduce(np.empty((0, 4)))
            records = np.array([(rank, "Ok")], [("Order", ">i2"), ("name", "U3")])
            comm.broadcast(records, 1)
            assert records.tolist() == [(1, "Ok")]

    run(2, body)


def test_sends_match_by_tag_and_a_receive_names_its_sender() -> None:
    def body(rank: int) -> None:
        with lccl.Communicator(rank, 2) as comm:
            peer, count = 1 - rank, 1 << 20
            sends = [comm.isend(values(tag + rank, count), peer, tag=tag) for tag in (10, 20)]
            got = np.empty(count, "f4")
            assert comm.recv(got, tag=20) == peer
            assert_equal(got, values(20 + peer, count))
            assert comm.irecv(got, tag=10).sender == peer
            assert_equal(got, values(10 + peer, count))
            for request in sends:
                request.wait()
            if rank:
                comm.send(b"bye", 0)
            else:
                comm.recv(word := bytearray(3), 1)
                assert word == b"bye"

    run(2, body)


def test_bad_arguments_are_refused_and_the_communicator_stays_usable() -> None:
    def body(rank: int) -> None:
        comm: Any = lccl.Communicator(rank, 2)
        good = np.ones(4, "f4")
        wrapper = torch.masked.masked_tensor(torch.ones(4), torch.ones(4).bool())
        for error, message, call in [
            (ValueError, "contiguous", lambda: comm.all_reduce(good[::2])),
            (ValueError, "contiguous", lambda: comm.all_reduce(torch.ones(4)[::2])),
            (TypeError, "MaskedTensor", lambda: comm.all_reduce(wrapper)),
            (ValueError, "read-only", lambda: comm.all_reduce(b"abcd")),
            (TypeError, "bytes-like", lambda: comm.all_reduce([1, 2])),
            (TypeError, "Python objects", lambda: comm.broadcast(np.array([None]))),
            (ValueError, "not reduce", lambda: comm.all_reduce(good.astype(">f4"))),
            (ValueError, "float32 with 'bor'", lambda: comm.all_reduce(good, op="bor")),
            (TypeError, "float32.*float64", lambda: comm.all_reduce(good, np.ones(4))),
            (ValueError, "has 4 .* needs 8", lambda: comm.all_gather(good, good.copy())),
            (ValueError, "do not divide", lambda: comm.all_gather(good, good, counts=[4, 4])),
            (ValueError, "equally", lambda: comm.all_to_all(good[:3], good[:3])),
            (ValueError, "32 bits", lambda: comm.broadcast(good, 1 << 32)),
            (lccl.Error, "root", lambda: comm.broadcast(good, 2)),
            (lccl.Error, "root", lambda: comm.broadcast(good, 2, wait=False)),
            (lccl.Error, "overlap", lambda: comm.all_reduce(good[:3], good[1:])),
            (ValueError, "3 bytes", lambda: lccl.Communicator(0, 1, id=b"abc")),
            (ValueError, "torchrun", lccl.Communicator),
            (lccl.Error, "rank", lambda: lccl.Communicator(2, 2)),
            (ValueError, "negative", lambda: lccl.empty((-1, -1))),
            (MemoryError, "device memory", lambda: lccl.empty(1 << 50)),
            (MemoryError, "device memory", lambda: lccl.empty(1 << 62)),
        ]:
            with pytest.raises(error, match=message):
                call()
        comm.all_reduce(good)
        assert_equal(good, 2)
        comm.close()
        comm.close()
        with pytest.raises(lccl.Error, match="closed"):
            comm.barrier()

    run(2, body)


def mapping_of(address: int) -> str:
    with open("/proc/self/maps") as maps:
        for line in maps:
            start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
            if start <= address < end:
                return line
    return ""


def test_empty_gives_device_memory_that_lives_as_long_as_its_views() -> None:
    def body(rank: int) -> None:
        with lccl.Communicator(rank, 2) as comm:
            numbers, tensor = lccl.empty((512, 512), np.int32), lccl.empty((3, 5), torch.bfloat16)
            assert (numbers.shape, numbers.dtype) == ((512, 512), np.int32)
            assert (tensor.shape, tensor.dtype) == ((3, 5), torch.bfloat16)
            assert lccl.empty((0, 2), torch.int8).shape == lccl.empty((0, 2)).shape == (0, 2)
            address = numbers.ctypes.data
            assert "lccl-device" in mapping_of(address)
            assert "lccl-device" in mapping_of(tensor.data_ptr())
            numbers[:] = rank + 1
            comm.all_reduce(numbers)
            view = numbers[100:]
            del numbers
            assert lccl.empty((512, 512), np.int32).ctypes.data != address
            assert_equal(view, 3)
            del view
            assert lccl.empty((512, 512), np.int32).ctypes.data == address

    run(2, body)


def test_a_dropped_request_keeps_its_buffer_until_it_ends_and_no_longer() -> None:
    dropped = forking.Event()

    def body(rank: int) -> None:
        with lccl.Communicator(rank, 2) as comm:
            mine = np.full(1 << 18, rank + 1.0)
            if rank:
                dropped.wait()
                comm.all_reduce(mine)
                assert_equal(mine, 3)
            else:
                alive = weakref.ref(mine)
                comm.all_reduce(mine, wait=False)
                del mine
                gc.collect()
                assert alive() is not None
                dropped.set()
            held = np.ones(1, bool)
            while held[0]:
                held[0] = rank == 0 and alive() is not None
                comm.broadcast(held, wait=False).wait()  # type: ignore[union-attr]

    run(2, body)


def test_a_wait_that_times_out_or_is_interrupted_can_be_resumed() -> None:
    given_up = forking.Event()

    def body(rank: int) -> None:
        with lccl.Communicator(rank, 2) as comm:
            if rank:
                given_up.wait()
                comm.send(b"late", 0)
                return
            request = comm.irecv(word := bytearray(4), 1)
            with pytest.raises(TimeoutError):
                request.wait(0.01)
            press_ctrl_c_during(_channel, "synchronize")
            with pytest.raises(KeyboardInterrupt):
                request.wait()
            given_up.set()
            eventually(request.done)
            request.wait()
            assert word == b"late"

    run(2, body)


def test_ctrl_c_interrupts_the_wait_for_other_ranks_to_join() -> None:
    def body(rank: int) -> None:
        press_ctrl_c_during(_native, "init_by_domain")
        with pytest.raises(KeyboardInterrupt):
            lccl.Communicator(rank, 2)

    run(1, body)


def test_ctrl_c_interrupts_a_split_and_the_peers_are_told() -> None:
    closed = forking.Event()

    def body(rank: int) -> None:
        with lccl.Communicator(rank, 2) as comm:
            meet()
            if rank:
                closed.wait()
                with pytest.raises(lccl.Error, match="rank 0 .* aborted"):
                    comm.recv(bytearray(1), 0)
                return
            press_ctrl_c_during(_native, "split")
            with pytest.raises(KeyboardInterrupt):
                comm.split(0)
        closed.set()

    run(2, body)


def test_an_exception_does_not_wait_for_calls_that_no_peer_joins() -> None:
    raised = forking.Event()

    def body(rank: int) -> None:
        with pytest.raises(KeyError), lccl.Communicator(rank, 2) as comm:
            meet()
            if rank:
                raised.wait()
            else:
                request: Any = comm.barrier(wait=False)
            raise KeyError
        raised.set()
        if rank == 0:
            with pytest.raises(lccl.Error, match="aborted"):
                request.wait()

    run(2, body)


def test_a_forked_rank_that_returns_without_closing_has_not_crashed() -> None:
    def body(rank: int) -> None:
        comm = lccl.Communicator(rank, 2)
        if rank == 0:
            with pytest.raises(lccl.Error, match="rank 1") as failure:
                comm.recv(bytearray(1), 1)
            assert "died" not in str(failure.value)

    run(2, body)


def test_a_thread_that_is_blocked_in_a_call_does_not_keep_a_forked_rank_alive() -> None:
    def body(rank: int) -> None:
        comm = lccl.Communicator(rank, 2)
        meet()

        def receive() -> None:
            with pytest.raises(lccl.Error) as failure:
                comm.recv(bytearray(1), 1 - rank)
            assert rank or "aborted" in str(failure.value)

        if rank:
            threading.Thread(target=receive, daemon=True).start()
            eventually(comm._channel._has_work)
        else:
            receive()

    run(2, body)


def test_split_orders_by_key_and_leaves_out_ranks_without_a_colour() -> None:
    def body(rank: int) -> None:
        with lccl.Communicator(rank, 3) as comm:
            part = comm.split(None if rank == 1 else 7, key=-rank)
            assert (part is None) == (rank == 1)
            if part:
                part.all_gather(bytes([rank]), order := bytearray(2))
                assert list(order) == [2, 0]
                part.close()

    run(3, body)


@pytest.mark.parametrize("quorum", [True, False])
def test_survivors_learn_who_died_and_carry_on(quorum: bool) -> None:
    def body(rank: int) -> None:
        comm = lccl.Communicator(rank, 3)
        meet()
        if rank == 1:
            die()
        with pytest.raises(lccl.Error, match="rank 1") as failure:
            comm.all_reduce(np.ones(4))
        assert failure.value.code == -20
        with comm.shrink(quorum=quorum) as survivors:
            survivors.all_reduce(mine := np.array([rank + 1]))
            assert (survivors.size, mine[0]) == (2, 4)
        comm.close()

    run(3, body, killed=1)


def test_a_mismatch_in_the_last_call_is_raised_at_the_latest_by_close() -> None:
    def body(rank: int) -> None:
        comm = lccl.Communicator(rank, 2)
        meet()
        with pytest.raises(lccl.Error, match="root"), comm:
            comm.broadcast(np.ones(1), root=rank)
            meet()

    run(2, body)


def test_ctrl_c_ends_a_close_that_waits_for_its_data() -> None:
    stopped = forking.Value("i")

    def body(rank: int) -> None:
        comm = lccl.Communicator(rank, 2)
        comm.barrier()
        if rank:
            stopped.value = os.getpid()
        meet()
        if rank:
            os.kill(os.getpid(), signal.SIGSTOP)
            return
        eventually(lambda: "(stopped)" in Path(f"/proc/{stopped.value}/status").read_text())
        comm.send(b"late", 1)
        press_ctrl_c_during(_native, "destroy")
        with pytest.raises(KeyboardInterrupt):
            comm.close()
        eventually(lambda: all(t.name != "lccl-destroy" for t in threading.enumerate()))
        os.kill(stopped.value, signal.SIGKILL)

    run(2, body, hosts=2, killed=1)


def test_the_package_has_the_projects_version():
    project = (Path(__file__).parents[3] / "CMakeLists.txt").read_text()
    assert f"project(lccl VERSION {lccl.__version__} " in project
