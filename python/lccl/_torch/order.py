"""Keeps the copies into and out of a group's collectives in the order of the calls.

The library orders the collectives, but knows nothing of the copies around them. So a call is held
back until the one before has ended, if it copies in or that one copies out. An asynchronous call
must still return at once, so a thread starts it later.
"""

import math
import threading
from collections import deque
from collections.abc import Callable, Sequence

from lccl._channel import Channel, Request
from lccl._torch.tensors import Staging


class Sequencer:
    def __init__(self, channel: Channel) -> None:
        self.last_holds_back = False  # whether any call must wait for the last one
        self._last: Request | None = None  # of the asynchronous collectives
        self._channel = channel
        self._held: deque[tuple[Request, Callable[[], None]]] = deque()
        self._lock = threading.Lock()

    def catch_up(self, *, reads: bool) -> None:
        """Comes before a blocking call. `reads` says that it looks at a tensor ahead of its turn."""
        try:
            if ahead := self._call_ahead(reads):
                ahead._advance_until(math.inf)
        except BaseException:  # as if the call itself had been interrupted
            self._channel.abort()
            raise

    def start(
        self,
        function: int,
        arguments: tuple[object, ...],
        keep: Sequence[object],
        staging: Staging,
        timeout: float,
    ) -> Request:
        then = staging.copy_out if staging.outputs else None
        if ahead := self._call_ahead(bool(staging.inputs)):
            request, release = self._channel.hold(
                function, arguments, keep, staging.copy_in, then, timeout
            )
            self._enqueue(ahead, release)
        else:
            staging.copy_in()
            request = self._channel.start(function, arguments, keep, then, timeout=timeout)
        self._last, self.last_holds_back = request, bool(ahead or then)
        return request

    def _call_ahead(self, reads: bool) -> Request | None:
        """The call that must end first, if any."""
        last = self._last
        if not last or not (reads or self.last_holds_back):
            return None
        if self._channel.is_inherited() or last.done():
            self._last, self.last_holds_back = None, False
        return self._last

    def _enqueue(self, ahead: Request, release: Callable[[], None]) -> None:
        with self._lock:
            if not self._held:
                threading.Thread(target=self._release_all, name="lccl-order", daemon=True).start()
            self._held.append((ahead, release))

    def _release_all(self) -> None:
        with self._lock:
            ahead, release = self._held[0]
        while True:
            ahead._advance_until(math.inf)
            release()
            with self._lock:
                self._held.popleft()
                if not self._held:
                    return
                ahead, release = self._held[0]
