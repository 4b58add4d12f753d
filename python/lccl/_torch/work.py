"""Calls in flight as PyTorch sees them, and the threads that complete their futures."""

import atexit
import os
import threading
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from queue import Queue
from typing import Any

import torch
import torch.distributed as dist

from lccl import _library as library
from lccl._channel import Channel, Request, finish_all
from lccl._torch import holders
from lccl._torch.tracing import untraced

HEAD_START = 0.005  # seconds; enough for a bucket of DDP's default size, and a peer a little late
CALLBACK_PATIENCE = 30  # seconds for the program's callbacks when the interpreter exits


def head_start(channel: Channel) -> float:
    """How long the thread that asks for a future drives the call itself.

    Within a host, moving data is work for the CPU. With no core to spare, a background thread only
    takes turns with the computation, and gets on only while its peers have their turns too.
    """
    busy_cores = channel.local_size * torch.get_num_threads()
    crowded = channel.local_size == channel.size and busy_cores >= len(os.sched_getaffinity(0))
    return HEAD_START if crowded else 0


class BackendError(library.Error, dist.DistBackendError):
    """An `lccl.Error` that handlers written for PyTorch's own backends catch too."""

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message.replace("raise LCCL_TIMEOUT", "raise the group's timeout"), code)


class CompleterThread(threading.Thread):
    """Runs futures' callbacks. It must never wait for a future, which may be queued behind them."""


class Completer:
    """Completes futures in the order they were asked for, on a thread that starts with the first.

    One thread serves a group's collectives, which end in order anyway, so that callbacks which make
    further collectives, as DDP's hooks do, do not race each other.
    """

    def __init__(self, head_start: float = 0) -> None:
        self._head_start = head_start
        self._queue: Queue[Work | None] = Queue()
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    def add(self, work: "Work") -> None:
        if threading.current_thread() is self._thread:
            work.complete()  # a callback may wait for this future, and must not wait for itself
            return
        deadline = time.monotonic() + (0 if self._queue.unfinished_tasks else self._head_start)
        ended = False
        try:
            ended = all(request._advance_until(deadline) for request in work.requests)
        finally:  # after Ctrl-C too
            if ended:
                work.complete()
            else:
                self._hand_over(work)

    def _hand_over(self, work: "Work") -> None:
        with self._lock:
            if not self._thread:
                self._thread = CompleterThread(target=self._run, name="lccl-futures", daemon=True)
                _running.add(self)
                self._thread.start()
        self._queue.put(work)

    def stop(self) -> None:
        """The thread ends after the futures that it has."""
        self._queue.put(None)

    def _run(self) -> None:
        while work := self._queue.get():
            work.complete()
            del work  # or its tensors would live until the next one came
            self._queue.task_done()
        _running.discard(self)


_running: set[Completer] = set()


@atexit.register
def _stop_completers() -> None:
    """A thread that is inside PyTorch when the interpreter ends takes the process down with it."""
    finish_all()
    for completer in list(_running):
        completer.stop()
        if completer._thread:
            completer._thread.join(CALLBACK_PATIENCE)


@untraced
class Work(dist.Work):
    """Any number of requests, and the tensors that they produce."""

    def __init__(
        self, requests: Sequence[Request], outputs: Sequence[Any], completer: Completer | None
    ) -> None:
        """With no completer, as for a send or a receive, a future gets a thread of its own."""
        super().__init__()
        self.requests = requests
        self._outputs = outputs
        self._completer = completer
        self._future: Any = None
        self._trigger: Any = None
        self._limit: tuple[float, float, Callable[[], None] | None] | None = None

    def limit(self, timeout: timedelta, give_up: Callable[[], None] | None) -> None:
        """Gives it a timeout from now, after which a wait calls `give_up` and fails."""
        self._limit = timeout.total_seconds(), time.monotonic(), give_up

    def _title(self) -> str:
        return "the LCCL call"

    def _finish(self, seconds: float | None) -> None:
        """With no `seconds`, it waits up to its limit."""
        give_up, left = None, seconds
        if seconds is None and self._limit:
            seconds, since, give_up = self._limit
            left = max(since + seconds - time.monotonic(), 0)
        try:
            for request in self.requests:
                request.wait(left)
        except TimeoutError:
            if give_up:
                give_up()
            message = f"{self._title()} has not finished after {seconds:g} s"
            raise BackendError(message, library.TIMEOUT) from None

    def wait(self, timeout: timedelta | None = None) -> bool:
        self._finish(timeout.total_seconds() if timeout else None)  # to PyTorch, 0 is no limit
        if self._future is not None and not isinstance(threading.current_thread(), CompleterThread):
            self._future.wait()
        return True

    def synchronize(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        return all(request.done() for request in self.requests)

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Exception | None:
        errors = (request._error for request in self.requests if request.done())
        return next(filter(None, errors), None)

    def result(self) -> list[torch.Tensor]:
        self._finish(None)
        return list(self._outputs)

    def _source_rank(self) -> int:
        return self.requests[0].sender

    source_rank = _source_rank

    def get_future(self) -> Any:
        if answer := holders.answer(self):
            return answer
        if self._future is None:
            # Future.set_exception is invisible to C++, and so to DDP. A callback that raises is the
            # one way to give a future an error that both languages see.
            self._trigger = torch.futures.Future()
            self._future = self._trigger.then(lambda _: self.result())
            if self._completer:
                self._completer.add(self)
            else:
                completer = Completer()
                completer.add(self)
                completer.stop()
        return self._future

    def complete(self) -> None:
        """Waits for the requests, then completes the future and runs its callbacks."""
        self._trigger.set_result(None)


@untraced
class Transfer(Work):
    """A send or a receive. As in Gloo, the group's timeout runs only while somebody waits for it."""

    def __init__(
        self,
        request: Request,
        tensors: Sequence[Any],
        group: Any,
        direction: str,
        envelope: tuple[int, int],
    ) -> None:
        super().__init__([request], tensors, None)
        self._group = group
        self._direction = direction
        self._envelope = envelope

    def _title(self) -> str:
        peer, tag = self._envelope
        who = "any rank" if peer == library.ANY_PEER else f"rank {peer}"
        return f"{self._direction} {who}, tag {tag},"

    def _finish(self, seconds: float | None) -> None:
        self.limit(self._group._timeout, self._group.abort)
        super()._finish(seconds)


@untraced
class Finished(dist.Work):
    """What a blocking call returns. It is quicker to make than a Work, and acts as one if asked."""

    __slots__ = ("_outputs",)
    requests: Sequence[Request] = ()

    def __init__(self, outputs: Sequence[Any]) -> None:
        _init_work(self)
        self._outputs = outputs

    def wait(self, timeout: timedelta | None = None) -> bool:
        return True

    def is_completed(self) -> bool:
        return True

    def result(self) -> list[torch.Tensor]:
        return list(self._outputs)

    def get_future(self) -> Any:
        return Work([], self._outputs, None).get_future()


_init_work = dist.Work.__init__
