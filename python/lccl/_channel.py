"""A communicator's handle and its calls in flight, for both the direct interface and PyTorch.

Each call gets a stream to itself. The library keeps calls in order across streams, so this lets
any one be waited for alone, and no send holds up a receive. Waits come back to the interpreter
every WAIT_MS, which is what lets Ctrl-C through. A blocking call is `native.run(channel, ...)`,
which uses the channel's `handle`, `idle_streams`, `new_stream` and `explain`.
"""

import atexit
import math
import multiprocessing.util
import os
import threading
import time
import warnings
from array import array
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, Literal, TypeVar, get_args

from lccl import _library as library
from lccl import _native as native
from lccl._library import STREAM_NOT_FINISHED, Error
from lccl._native import WAIT_MS, synchronize

EXIT_PATIENCE = 1.0  # seconds for calls in flight when the interpreter exits
WINDOW_MIB = 1  # the least: Python has no use for the window

T = TypeVar("T")
Compression = Literal["none", "bf16", "int8"]  # in the order of LcalCompression

_open_channels: set["Channel"] = set()


def unique_id() -> bytes:
    """A fresh id for one communicator. It holds a secret: give it only to the job's ranks."""
    return library.checked(native.unique_id())


def start_thread(name: str, function: Callable[[], T], outcome: Future[T]) -> None:
    """For a call that blocks in C, so that the thread which waits for its outcome hears Ctrl-C."""

    def run() -> None:
        try:
            outcome.set_result(function())
        except Exception as error:  # noqa: BLE001 - raised again by result()
            outcome.set_exception(error)

    try:
        threading.Thread(target=run, name=name, daemon=True).start()
    except RuntimeError:  # the interpreter is ending
        run()


def _make_handle(function: Callable[[], tuple[int, int]], parent: "Channel | None" = None) -> int:
    """Ctrl-C aborts the `parent` of a split or a shrink, as it would in any blocking collective."""
    outcome: Future[int] = Future()
    try:
        start_thread("lccl-init", lambda: library.checked(function()), outcome)
        return outcome.result()
    except BaseException:
        if parent and not outcome.done():
            parent._abandoned_init = outcome
            parent.abort()
        outcome.add_done_callback(lambda _: outcome.exception() or native.destroy(outcome.result()))
        raise


def _memory_of(buffer: Any) -> object:
    """A tensor lets go of its storage when the program assigns to its `data`."""
    return buffer.untyped_storage() if hasattr(buffer, "untyped_storage") else buffer


def _ends_without_exit_handlers() -> bool:
    """The processes that `multiprocessing` forks end in os._exit, which peers take for a crash."""
    spawned = multiprocessing.get_start_method(allow_none=True) == "spawn"
    return multiprocessing.parent_process() is not None and not spawned


class Request:
    """A call in flight. Its buffers stay alive until it ends, even if the request is dropped."""

    __module__ = "lccl"

    def __init__(
        self,
        channel: "Channel",
        stream: int,
        keep: Sequence[object],
        then: Callable[[], None] | None,
        sender: "array[int] | None",
    ) -> None:
        self._channel = channel
        self._stream: int | None = stream
        self._keep: object = [*map(_memory_of, keep)]
        self._then = then
        self._sender = sender
        self._error: Exception | None = None
        self._unwanted = False  # somebody has given up waiting for it
        self._is_unlimited = False  # the library will never time it out
        self._released: threading.Event | None = None  # for a call that is held back
        self._lock = threading.RLock()  # a stream tells its failure to only one thread

    def done(self) -> bool:
        """Whether the call has ended, well or badly. Never waits."""
        return self._advance(0)

    def wait(self, timeout: float | None = None) -> None:
        """Raises the call's failure, or TimeoutError after `timeout` seconds: the call goes on."""
        try:
            if timeout is None:
                while not self._advance(WAIT_MS):
                    pass
            elif not self._advance_until(time.monotonic() + timeout):
                raise TimeoutError(f"the LCCL call has not finished after {timeout:g} s")
        except BaseException:
            self._unwanted = True
            raise
        if self._error:
            raise self._error

    @property
    def sender(self) -> int:
        """The rank that a receive got its message from. Waits for it."""
        if self._sender is None:
            raise ValueError("only a receive has a sender")
        self.wait()
        return self._sender[0]

    def _advance_until(self, deadline: float) -> bool:
        while (left := deadline - time.monotonic()) > 0:
            if self._advance(math.ceil(min(left * 1000, WAIT_MS))):
                return True
        return self._advance(0)

    def _advance(self, milliseconds: int) -> bool:
        if self._stream is None:
            return True
        if self._released and not self._released.wait(milliseconds / 1000):
            return False
        if not self._lock.acquire(timeout=milliseconds / 1000):
            return False
        try:
            if self._stream is not None:
                code = synchronize(self._stream, milliseconds)
                if code == STREAM_NOT_FINISHED:
                    return False
                self._end(code)
            return True
        finally:
            self._lock.release()

    def _end(self, code: int) -> None:
        channel = self._channel
        # Ctrl-C may have cut off the stream's one report of a failure.
        code = code or (self._unwanted and channel.failure())
        try:
            if code:
                raise channel.explain(code)
            if self._then:
                self._then()
        except Exception as error:  # noqa: BLE001 - raised again by wait()
            self._finish(error)
        else:
            self._finish(None)

    def _finish(self, error: Exception | None) -> None:
        stream, self._error = self._stream, error
        self._stream = self._keep = self._then = None
        if stream:
            self._channel.idle_streams.append(stream)
        self._channel.in_flight.discard(self)


class Channel:
    def __init__(self, handle: int, error_type: type[Error] = Error) -> None:
        self.handle: int | None = handle
        self.rank, self.size, self.local_size = library.checked(native.place(handle))
        self.idle_streams: list[int] = []
        self.in_flight: set[Request] = set()
        self._streams: list[int] = []
        self._abandoned_init: Future[int] | None = None
        self._error_type = error_type
        self._starts_before_sweep = 0
        self._process = os.getpid()
        _open_channels.add(self)
        if _ends_without_exit_handlers():
            multiprocessing.util.Finalize(None, self.close_soon, exitpriority=0)

    @classmethod
    def join(
        cls,
        rank: int,
        size: int,
        *,
        id: bytes | None = None,
        address: str | None = None,
        timeout: float | None = None,
        error_type: type[Error] = Error,
    ) -> "Channel":
        id = None if id is None else bytes(memoryview(id))
        if id is not None and len(id) != native.UNIQUE_ID_BYTES:
            raise ValueError(f"the id has {len(id)} bytes; pass one from lccl.unique_id()")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"the timeout is {timeout} s; it must be more than 0")
        timeout = min(timeout or 0, library.MAX_SECONDS)
        init_timeout = 0 if os.environ.get("LCCL_INIT_TIMEOUT") else timeout
        settings = id, address, WINDOW_MIB, init_timeout, timeout
        return cls(_make_handle(lambda: native.init_by_config(rank, size, *settings)), error_type)

    @classmethod
    def join_domain(cls, rank: int, size: int) -> "Channel":
        return cls(_make_handle(lambda: native.init_by_domain(rank, size, WINDOW_MIB)))

    def split(self, color: int, key: int) -> "Channel | None":
        handle = _make_handle(lambda: native.split(self.handle, color, key), self)
        return Channel(handle) if handle else None

    def shrink(self, quorum: bool) -> "Channel":
        return Channel(_make_handle(lambda: native.shrink(self.handle, quorum), self))

    def set_timeout(self, seconds: float) -> None:
        if code := native.set_timeout(self.handle, min(seconds, library.MAX_SECONDS)):
            raise self.explain(code)

    def set_compression(self, compression: Compression) -> None:
        names = get_args(Compression)
        if compression not in names:
            raise ValueError(f"the compression is {compression!r}; use one of {names}")
        if code := native.set_compression(self.handle, names.index(compression)):
            raise self.explain(code)

    def start(
        self,
        function: int,
        arguments: tuple[object, ...],
        keep: Sequence[object],
        then: Callable[[], None] | None = None,
        sender: "array[int] | None" = None,
        timeout: float = 0,
    ) -> Request:
        """Queues a call. Its buffers, `keep`, live until it ends. `then` runs if it succeeds.
        A `timeout` replaces the communicator's."""
        request = Request(self, self._take_stream(), keep, then, sender)
        request._is_unlimited = timeout >= library.MAX_SECONDS
        # Under the lock, or another thread's sweep would take the empty stream for a finished call.
        with request._lock:
            self.in_flight.add(request)
            code = native.queue(self.handle, request._stream, timeout, function, *arguments)
            if code:
                request._end(code)
                request.wait()
        return request

    def hold(
        self,
        function: int,
        arguments: tuple[object, ...],
        keep: Sequence[object],
        before: Callable[[], None],
        then: Callable[[], None] | None,
        timeout: float,
    ) -> tuple[Request, Callable[[], None]]:
        """Like `start`, but the call is queued, after `before`, only by the function returned."""
        request = Request(self, self._take_stream(), keep, then, None)
        released = request._released = threading.Event()
        self.in_flight.add(request)

        def release() -> None:
            try:
                before()
                if code := native.queue(
                    self.handle, request._stream, timeout, function, *arguments
                ):
                    raise self.explain(code)
            except Exception as error:  # noqa: BLE001 - raised again by wait()
                self.abort()  # the program has gone on, and peers would take its next call for this
                request._finish(error)
            released.set()

        return request, release

    def _take_stream(self) -> int:
        self._starts_before_sweep -= 1
        if self._starts_before_sweep < 0 and self.in_flight:
            self._sweep()
        try:
            return self.idle_streams.pop()
        except IndexError:
            return self.new_stream()

    def _sweep(self) -> None:
        """Ends the finished calls that nobody has waited for, which lets their buffers go."""
        for request in list(self.in_flight):
            request.done()
        self._starts_before_sweep = len(self.in_flight)

    def is_inherited(self) -> bool:
        """From the parent of a fork."""
        return self._process != os.getpid()

    def failure(self) -> int:
        """The code of the failure that has stuck to the communicator, or 0."""
        return native.failure(self.handle)

    def explain(self, code: int) -> Error:
        message = native.last_error()
        if self.handle is None:
            message = "the communicator is closed"
        elif code == library.STREAM_FAILURE:
            code = self.failure() or code
        return self._error_type(message, code)

    def abort(self) -> None:
        native.abort(self.handle)

    def close(self, patience: float = math.inf, timeout: float = math.inf) -> None:
        """Lets calls in flight finish. It aborts those that may never: a receive with no sender
        yet, a call whose wait was given up, and any that outlasts `patience` seconds. Those
        that have no timeout get `timeout`.
        Raises a failure that only the end shows, such as data that did not arrive."""
        if self.handle is None or self.is_inherited():
            return
        deadline = time.monotonic() + patience
        requests = list(self.in_flight)
        for request in requests:
            if request._sender is None and not request._unwanted:
                limit = time.monotonic() + timeout if request._is_unlimited else math.inf
                if not request._advance_until(min(deadline, limit)):
                    break
        if not all(request._advance(WAIT_MS) for request in requests):
            self.abort()
            for request in requests:
                request._advance_until(math.inf)
        while self._has_work():  # the blocking calls of other threads
            if time.monotonic() > deadline:
                self.abort()
            time.sleep(0.001)
        handle, self.handle = self.handle, None
        _open_channels.discard(self)
        while self.idle_streams:
            native.destroy_stream(self.idle_streams.pop())
        if self._abandoned_init:  # its thread may still be using the handle
            self._abandoned_init.add_done_callback(lambda _: native.destroy(handle))
        else:
            self._destroy(handle)

    def close_soon(self) -> None:
        """For a program that is ending, or handling another exception."""
        try:
            self.close(EXIT_PATIENCE)
        except Error as error:
            warnings.warn(str(error), RuntimeWarning, stacklevel=1)

    def _destroy(self, handle: int) -> None:
        """Waits for the data that is under way, unless Ctrl-C gives it up."""
        outcome: Future[None] = Future()

        def destroy() -> None:
            if code := native.destroy(handle):
                raise self._error_type(native.last_error(), code)

        try:
            start_thread("lccl-destroy", destroy, outcome)
            outcome.result()
        finally:
            if not outcome.done():
                native.abort(handle)

    def _has_work(self) -> bool:
        return any(map(native.stream_is_busy, self._streams))

    def new_stream(self) -> int:
        if self.handle is None:
            raise self.explain(library.PARA_CHECK_FAIL)
        stream = library.checked(native.create_stream())
        self._streams.append(stream)
        return stream


@atexit.register
def finish_all() -> None:
    """The interpreter is about to free buffers that calls in flight would go on using."""
    for channel in list(_open_channels):
        if channel.in_flight:
            channel.close_soon()
