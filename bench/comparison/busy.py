"""Processes that compete with the ranks for their CPUs."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from .peers import ComparisonError

# It stops by itself when its time is up, or when its parent is gone.
SPIN = """
import os, sys, time
cpu, parent, seconds = map(int, sys.argv[1:])
os.sched_setaffinity(0, {cpu})
end = time.monotonic() + seconds
print(flush=True)
while time.monotonic() < end and os.getppid() == parent:
    sum(range(10000))
"""


@contextmanager
def keep_busy(cpus: Iterable[int], seconds: int) -> Iterator[None]:
    """Pins a spinning process to each CPU, and fails unless they all outlast the block."""
    with ExitStack() as stack:
        processes = []
        for cpu in cpus:
            command = [sys.executable, "-c", SPIN, *map(str, (cpu, os.getpid(), seconds))]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            if not (process.stdout and process.stdout.readline()):
                raise ComparisonError(f"cannot start a busy process on CPU {cpu}")
            processes.append(process)
        yield
        if any(process.poll() is not None for process in processes):
            raise ComparisonError("a busy process ended before the launch did")
