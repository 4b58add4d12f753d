"""The direct interface."""

import os
from array import array
from collections.abc import Sequence
from typing import Any, Literal

from lccl import _library as library
from lccl import _native as native
from lccl._buffers import Element, locate, refuse_operator
from lccl._channel import Channel, Compression, Request
from lccl._library import as_int

Operator = Literal["sum", "prod", "max", "min", "avg", "band", "bor", "bxor"]

LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
)


def _place_in_job() -> tuple[int, int]:
    for rank, size in LAUNCHERS:
        if rank in os.environ and size in os.environ:
            if rank == "SLURM_PROCID" and "SLURM_STEP_ID" not in os.environ:
                return 0, 1  # a batch script, whose tasks only srun would start
            return int(os.environ[rank]), int(os.environ[size])
    raise ValueError("pass rank and size, or start the program with torchrun, mpirun or srun")


def _operator(element: Element, op: Operator) -> int:
    try:
        return element.operators[op]
    except KeyError:
        raise refuse_operator(element, op) from None


def _locate_like(buffer: Any, written: bool, element: Element, count: int | None) -> Any:
    """A call's second buffer, which must agree with its first."""
    address, found_count, found, pin = locate(buffer, written)
    if found != element:
        raise TypeError(f"one buffer holds {element.name} and the other {found.name}")
    if count is not None and found_count != count:
        raise ValueError(
            f"the {'output' if written else 'input'} has {found_count // element.parts} elements, "
            f"and this call needs {count // element.parts}"
        )
    return address, found_count, pin


class Communicator:
    """A group of ranks whose collectives take contiguous arrays, tensors or any other buffer.

    Ranks meet by an `id` from `unique_id()`, or at the `address` ("host:port") where rank 0 will
    listen, or with neither as the ranks of one job on one host. `rank` and `size` default to what
    the launcher says. `timeout` is in seconds.

    A call returns when it has finished. With `wait=False` it returns a `Request` at once.
    """

    __module__ = "lccl"

    def __init__(
        self,
        rank: int | None = None,
        size: int | None = None,
        *,
        id: bytes | None = None,
        address: str | None = None,
        timeout: float | None = None,
    ) -> None:
        if rank is None and size is None:
            rank, size = _place_in_job()
        if rank is None or size is None:
            raise ValueError("pass both rank and size, or neither")
        rank, size = as_int("rank", rank), as_int("size", size)
        if id is not None or address is not None:
            self._channel = Channel.join(rank, size, id=id, address=address, timeout=timeout)
        elif timeout is None:
            self._channel = Channel.join_domain(rank, size)
        else:
            raise ValueError("a timeout goes with an id or an address; otherwise set LCCL_TIMEOUT")

    @property
    def rank(self) -> int:
        return self._channel.rank

    @property
    def size(self) -> int:
        return self._channel.size

    def __repr__(self) -> str:
        return f"<lccl.Communicator, rank {self.rank} of {self.size}>"

    # ---- Collectives ----

    def barrier(self, *, wait: bool = True) -> Request | None:
        return self._call(wait, (), native.barrier)

    def broadcast(self, buffer: Any, root: int = 0, *, wait: bool = True) -> Request | None:
        address, count, element, pin = locate(buffer, root != self._channel.rank)
        root = as_int("root", root)
        return self._call(wait, [pin], native.broadcast, address, count, element.type, root)

    def all_reduce(
        self, buffer: Any, out: Any = None, *, op: Operator = "sum", wait: bool = True
    ) -> Request | None:
        """In place, unless `out` is given."""
        if out is None and wait and native.try_all_reduce(self._channel, buffer, op):
            return None
        source, count, element, pin = locate(buffer, out is None)
        target, out_pin = source, None
        if out is not None:
            target, _, out_pin = _locate_like(out, True, element, count)
        arguments = source, target, count, element.type, _operator(element, op)
        return self._call(wait, (pin, out_pin), native.all_reduce, *arguments)

    def reduce(
        self,
        buffer: Any,
        out: Any = None,
        *,
        op: Operator = "sum",
        root: int = 0,
        wait: bool = True,
    ) -> Request | None:
        """Only the root gets the result: in place, unless `out` is given."""
        source, count, element, pin = locate(buffer, out is None and root == self.rank)
        target, out_pin = source, None
        if out is not None and root == self.rank:
            target, _, out_pin = _locate_like(out, True, element, count)
        how = element.type, _operator(element, op), as_int("root", root)
        return self._call(wait, (pin, out_pin), native.reduce, source, target, count, *how)

    def all_gather(
        self, buffer: Any, out: Any, *, counts: Sequence[int] | None = None, wait: bool = True
    ) -> Request | None:
        """`out` gets every rank's buffer, in rank order. `counts` gives their lengths if uneven."""
        source, count, element, pin = locate(buffer, False)
        needed = count * self.size if counts is None else None
        target, total, out_pin = _locate_like(out, True, element, needed)
        pins = pin, out_pin
        if counts is None:
            return self._call(wait, pins, native.all_gather, source, target, count, element.type)
        blocks = self._blocks(counts, element, total)
        arguments = source, count, target, *blocks, element.type
        return self._call(wait, pins, native.all_gather_v, *arguments)

    def reduce_scatter(
        self,
        buffer: Any,
        out: Any,
        *,
        op: Operator = "sum",
        counts: Sequence[int] | None = None,
        wait: bool = True,
    ) -> Request | None:
        """`out` gets this rank's block of the result. `counts` gives the lengths if uneven."""
        target, count, element, out_pin = locate(out, True)
        needed = count * self.size if counts is None else None
        source, total, pin = _locate_like(buffer, False, element, needed)
        pins = pin, out_pin
        rest = target, count, element.type, _operator(element, op)
        if counts is None:
            return self._call(wait, pins, native.reduce_scatter, source, *rest)
        blocks = self._blocks(counts, element, total)
        return self._call(wait, pins, native.reduce_scatter_v, source, *blocks, *rest)

    def gather(
        self, buffer: Any, out: Any = None, *, root: int = 0, wait: bool = True
    ) -> Request | None:
        """Only the root needs `out`."""
        source, count, element, pin = locate(buffer, False)
        target = out_pin = None
        if root == self.rank:
            target, _, out_pin = _locate_like(out, True, element, count * self.size)
        arguments = source, target, count, element.type, as_int("root", root)
        return self._call(wait, (pin, out_pin), native.gather, *arguments)

    def scatter(self, buffer: Any, out: Any, *, root: int = 0, wait: bool = True) -> Request | None:
        """Only the root needs `buffer`."""
        target, count, element, out_pin = locate(out, True)
        source = pin = None
        if root == self.rank:
            source, _, pin = _locate_like(buffer, False, element, count * self.size)
        arguments = source, target, count, element.type, as_int("root", root)
        return self._call(wait, (pin, out_pin), native.scatter, *arguments)

    def all_to_all(
        self,
        buffer: Any,
        out: Any,
        *,
        counts: Sequence[int] | None = None,
        out_counts: Sequence[int] | None = None,
        wait: bool = True,
    ) -> Request | None:
        """Block r of `buffer` goes to rank r. Uneven blocks need `counts` and `out_counts`."""
        source, count, element, pin = locate(buffer, False)
        target, total, out_pin = _locate_like(out, True, element, count if counts is None else None)
        pins = pin, out_pin
        if counts is None and out_counts is None:
            count = library.block(self.size, count // element.parts) * element.parts
            return self._call(wait, pins, native.all_to_all, source, target, count, element.type)
        if counts is None or out_counts is None:
            raise ValueError("pass both counts and out_counts, or neither")
        sent = source, *self._blocks(counts, element, count)
        received = target, *self._blocks(out_counts, element, total)
        return self._call(wait, pins, native.all_to_all_v, *sent, *received, element.type)

    # ---- Sends and receives ----

    def send(self, buffer: Any, peer: int, *, tag: int = 0) -> None:
        """May wait for the peer's receive."""
        address, count, element, _pin = locate(buffer, False)
        envelope = as_int("peer", peer), as_int("tag", tag)
        native.run(self._channel, native.send, address, count, element.type, *envelope)

    def isend(self, buffer: Any, peer: int, *, tag: int = 0) -> Request:
        address, count, element, pin = locate(buffer, False)
        envelope = as_int("peer", peer), as_int("tag", tag)
        return self._channel.start(native.send, (address, count, element.type, *envelope), [pin])

    def recv(self, buffer: Any, peer: int | None = None, *, tag: int = 0) -> int:
        """Receives from `peer`, or from any rank. Returns the sender."""
        arguments, sender, _pin = self._receive_arguments(buffer, peer, tag)
        native.run(self._channel, native.recv, *arguments)
        return sender[0]

    def irecv(self, buffer: Any, peer: int | None = None, *, tag: int = 0) -> Request:
        arguments, sender, pin = self._receive_arguments(buffer, peer, tag)
        return self._channel.start(native.recv, arguments, [pin], sender=sender)

    # ---- Life ----

    def set_compression(self, compression: Compression) -> None:
        """Later large sums travel between hosts in this lossy format. All ranks must agree."""
        self._channel.set_compression(compression)

    def split(self, color: int | None, key: int = 0) -> "Communicator | None":
        """Collective. Ranks of one colour get a communicator, ordered by key and then by rank."""
        color = -1 if color is None else as_int("color", color)
        channel = self._channel.split(color, as_int("key", key))
        return self._around(channel) if channel else None

    def shrink(self, *, quorum: bool = True) -> "Communicator":
        """After a failure, gives the survivors a new communicator, in their old order. If the
        network is cut, only one side goes on, unless its survivors all pass `quorum=False`."""
        return self._around(self._channel.shrink(quorum))

    def abort(self) -> None:
        """Fails the calls of every rank. Any thread may call it."""
        self._channel.abort()

    def close(self) -> None:
        """Waits until what was sent has arrived. Raises a failure that no call has reported."""
        self._channel.close()

    def __enter__(self) -> "Communicator":  # noqa: PYI034 - Self needs Python 3.11
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        """An exception is not held back by calls that the peers may never join."""
        if error_type:
            self._channel.close_soon()
        else:
            self._channel.close()

    @classmethod
    def _around(cls, channel: Channel) -> "Communicator":
        communicator = cls.__new__(cls)
        communicator._channel = channel
        return communicator

    def _call(
        self, wait: bool, keep: Sequence[object], function: int, *arguments: Any
    ) -> Request | None:
        if wait:
            native.run(self._channel, function, *arguments)
            return None
        return self._channel.start(function, arguments, keep)

    def _blocks(self, counts: Sequence[int], element: Element, total: int) -> tuple[Any, Any]:
        return library.blocks([count * element.parts for count in counts], self.size, total)

    def _receive_arguments(
        self, buffer: Any, peer: int | None, tag: int
    ) -> tuple[tuple[object, ...], "array[int]", object]:
        address, count, element, pin = locate(buffer, True)
        sender = array("i", [0])
        peer = library.ANY_PEER if peer is None else as_int("peer", peer)
        arguments = address, count, element.type, peer, as_int("tag", tag), sender
        return arguments, sender, pin
