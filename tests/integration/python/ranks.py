"""Runs a function as the ranks of a job. They are forked, since importing PyTorch takes seconds."""

import multiprocessing
import os
import queue
import signal
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from multiprocessing.synchronize import Barrier

import pytest
import torch.distributed as dist
from lccl._torch import has_backends

DEADLINE = 600  # seconds for a job
needs_backends = pytest.mark.skipif(not has_backends(), reason="needs PyTorch 2.14")

forking = multiprocessing.get_context("fork")
_everyone: Barrier


def run(size: int, body: Callable[[int], None], *, hosts: int = 1, killed: int = -1) -> None:
    """Fails unless `body(rank)` returns on every rank but `killed`, which must die of SIGKILL."""
    global _everyone
    _everyone = forking.Barrier(size)

    def rank_main(rank: int, report: Connection) -> None:
        signal.alarm(DEADLINE)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.environ["LCCL_HOSTID"] = f"host{rank % hosts}"
        os.environ["LCCL_JOB_ID"] = os.environ["TEST_STORES"] = stores
        try:
            body(rank)
        except BaseException:
            report.send(f"rank {rank}: {traceback.format_exc()[-8000:]}")
            raise

    expected = [-signal.SIGKILL if rank == killed else 0 for rank in range(size)]
    with tempfile.TemporaryDirectory() as stores:
        pipes = [forking.Pipe(duplex=False) for _ in range(size)]
        ranks = [forking.Process(target=rank_main, args=(r, pipes[r][1])) for r in range(size)]
        for process in ranks:
            process.start()
        _join(ranks, expected)
    reports = [reader.recv() for reader, _ in pipes if reader.poll()]
    assert not reports, "\n".join(reports)
    assert [process.exitcode for process in ranks] == expected


def _join(ranks: Sequence[BaseProcess], expected: Sequence[int]) -> None:
    """Once a rank has failed, the others may be waiting for it, and get a moment to report."""
    while running := [process.sentinel for process in ranks if process.is_alive()]:
        if all(process.exitcode in (None, code) for process, code in zip(ranks, expected)):
            wait(running, 1)  # a rank's own children may hold its sentinel open
        elif not wait(running, 2):
            for process in ranks:
                process.kill()


def meet() -> None:
    """A barrier that does not use LCCL. Without one, a failure may reach a peer still in init."""
    _everyone.wait()


@contextmanager
def world(backend: str, rank: int, size: int, timeout: float = 300) -> Iterator[None]:
    """A default process group, within `run`."""
    store = dist.FileStore(f"{os.environ['TEST_STORES']}/{backend}", size)
    limit = timedelta(seconds=timeout)
    dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=limit)
    meet()
    yield
    dist.destroy_process_group()


def run_world(size: int, body: Callable[[int], None], *, hosts: int = 1, killed: int = -1) -> None:
    """Like `run`, with LCCL as the default process group."""

    def in_world(rank: int) -> None:
        with world("lccl", rank, size):
            body(rank)

    run(size, in_world, hosts=hosts, killed=killed)


def eventually(condition: Callable[[], object]) -> None:
    """The job's deadline ends this wait if nothing else does."""
    while not condition():
        time.sleep(0.005)


def press_ctrl_c_during(owner: object, name: str) -> None:
    """Presses it soon after the next call of the function `owner.name` has begun."""
    function = getattr(owner, name)
    begun: queue.SimpleQueue[None] = queue.SimpleQueue()

    def press() -> None:
        begun.get()
        time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGINT)

    def once(*arguments: object) -> object:
        setattr(owner, name, function)
        begun.put(None)
        return function(*arguments)

    threading.Thread(target=press, daemon=True).start()
    setattr(owner, name, once)


def die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)
