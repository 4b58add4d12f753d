"""Runs a function as the ranks of a job. They are forked, since importing PyTorch takes seconds."""

import multiprocessing
import os
import signal
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from multiprocessing.connection import Connection

import torch.distributed as dist

DEADLINE = 120  # seconds for a job

forking = multiprocessing.get_context("fork")


def run(size: int, body: Callable[[int], None], *, hosts: int = 1, killed: int = -1) -> None:
    """Fails unless `body(rank)` returns on every rank but `killed`, which must die of SIGKILL."""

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

    with tempfile.TemporaryDirectory() as stores:
        pipes = [forking.Pipe(duplex=False) for _ in range(size)]
        ranks = [forking.Process(target=rank_main, args=(r, pipes[r][1])) for r in range(size)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
    reports = [reader.recv() for reader, _ in pipes if reader.poll()]
    assert not reports, "\n".join(reports)
    expected = [-signal.SIGKILL if rank == killed else 0 for rank in range(size)]
    assert [process.exitcode for process in ranks] == expected


@contextmanager
def world(backend: str, rank: int, size: int, timeout: float = 60) -> Iterator[None]:
    """A default process group, within `run`."""
    store = dist.FileStore(f"{os.environ['TEST_STORES']}/{backend}", size)
    limit = timedelta(seconds=timeout)
    dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=limit)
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


def press_ctrl_c_soon() -> None:
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()


def die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)
