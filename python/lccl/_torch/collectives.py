"""The calls of a process group, which both fronts share: backend.py and group.py."""

import operator
import time
from array import array
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C import _distributed_c10d as c10d
from torch._C._autograd import _profiler_enabled

from lccl import _library as library
from lccl import _native as native
from lccl._channel import Channel
from lccl._library import MAX_SECONDS, as_int
from lccl._torch.order import Sequencer
from lccl._torch.tensors import Staging, check_types, counts_of, is_block, measure
from lccl._torch.tracing import profiled, untraced
from lccl._torch.work import BackendError, Completer, Finished, Transfer, Work, head_start

Tensors = Sequence[Tensor]

MONITOR_TAG = 2**31 - 1  # of monitored_barrier's messages

native.tensor_types.update((Tensor, torch.nn.Parameter))


def _only(items: Any) -> Any:
    """PyTorch wraps arguments in lists that have an entry for each of a process's devices."""
    if type(items) is not list and isinstance(items, Tensor):  # the second test is the slower
        return items
    if len(items) != 1:
        raise ValueError(f"LCCL takes one tensor for each rank, not {len(items)}")
    return items[0]


def _check_count(name: str, tensor: Tensor, needed: int) -> None:
    if tensor.numel() != needed:
        raise ValueError(f"{name} has {tensor.numel()} elements, and this call needs {needed}")


def _rows(items: Any) -> Any:
    """A list of tensors, which may come inside a list for the process's devices."""
    return items if not items or isinstance(items[0], Tensor) else _only(items)


_ASYNCHRONOUS = c10d.ReduceOptions()
_NO_TIMEOUT = timedelta(0)  # or less
_SUM = dist.ReduceOp.SUM


@untraced
class Collectives:
    def _start(self, channel: Channel, timeout: timedelta) -> None:
        self._channel = channel
        self._timeout = timeout
        self._order = Sequencer(channel)
        self._completer = Completer(head_start(channel))

    # ---- Reductions ----

    def allreduce(self, tensors: Any, opts: Any) -> Any:
        tensor = _only(tensors)
        if (
            opts.asyncOp
            or opts.reduceOp != _SUM
            or opts.timeout > _NO_TIMEOUT
            or self._order.last_holds_back
            or _profiler_enabled()
            or not native.try_all_reduce(self._channel, tensor, "sum")
        ):
            return self._all_reduce(tensor, opts)
        return Finished([tensor])

    allreduce_sparse = allreduce

    def allreduce_coalesced(self, tensors: Tensors, opts: Any) -> Any:
        return self._together([self._all_reduce(tensor, opts) for tensor in tensors], tensors)

    def _all_reduce(self, tensor: Tensor, opts: Any) -> Any:
        if tensor.is_sparse:
            return self._sum_sparse(tensor, opts)
        staging = Staging()
        target = staging.writable(tensor, read=True)
        source, op = staging.reduction(target, opts.reduceOp)
        count, kind = measure(target)
        arguments = source.data_ptr(), target.data_ptr(), count, kind, op
        return self._call(opts, native.all_reduce, arguments, (source, target), staging, [tensor])

    def _sum_sparse(self, tensor: Tensor, opts: Any) -> Finished:
        """For the gradients of sparse embeddings. It waits, as one step sizes the next."""
        if opts.reduceOp != dist.ReduceOp.SUM:
            raise ValueError("LCCL reduces sparse tensors only with SUM")
        self._order.catch_up(reads=True)
        mine = tensor.detach().coalesce()
        lengths = torch.empty(self._channel.size, dtype=torch.int64)
        self.all_gather_single(lengths, torch.tensor(len(mine.values())), _ASYNCHRONOUS).wait()

        def gather_rows(rows: Tensor) -> Tensor:
            everyones = rows.new_empty((sum(lengths.tolist()), *rows.shape[1:]))
            self.allgather(everyones.split_with_sizes(lengths.tolist()), rows, _ASYNCHRONOUS).wait()
            return everyones

        indices, values = gather_rows(mine.indices().t()).t(), gather_rows(mine.values())
        total = torch.sparse_coo_tensor(indices, values, tensor.shape, check_invariants=True)
        with torch.no_grad():
            tensor.copy_(total.coalesce())
        return Finished([tensor])

    def reduce(self, tensors: Any, opts: Any) -> Any:
        tensor, root = _only(tensors), as_int("the root", opts.rootRank)
        staging = Staging()
        target = staging.in_place(tensor, written=root == self._channel.rank)
        source, op = staging.reduction(target, opts.reduceOp)
        arguments = source.data_ptr(), target.data_ptr(), *measure(target), op, root
        return self._call(opts, native.reduce, arguments, (source, target), staging, [tensor])

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any) -> Any:
        check_types(output, input)
        _check_count("the input", input, output.numel() * self._channel.size)
        staging = Staging()
        return self._reduce_scatter(output, staging.readable(input), opts, staging)

    def _reduce_scatter(self, output: Tensor, whole: Tensor, opts: Any, staging: Staging) -> Any:
        source, op = staging.reduction(whole, opts.reduceOp)
        target = staging.writable(output)
        source = staging.apart(source, target, is_block(target, source, self._channel.rank))
        arguments = source.data_ptr(), target.data_ptr(), *measure(target), op
        return self._call(
            opts, native.reduce_scatter, arguments, (source, target), staging, [output]
        )

    def reduce_scatter_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Any:
        pairs = zip(outputs, inputs, strict=True)
        return self._together([self.reduce_scatter_single(*pair, opts) for pair in pairs], outputs)

    def reduce_scatter(self, outputs: Any, inputs: Any, opts: Any) -> Any:
        output, parts = _only(outputs), self._by_rank(_rows(inputs))
        _check_count("the output", output, parts[self._channel.rank].numel())
        staging = Staging()
        whole, counts = staging.packed(parts, output), counts_of(parts)
        if len(set(counts)) == 1:
            return self._reduce_scatter(output, whole, opts, staging)
        source, op = staging.reduction(whole, opts.reduceOp)
        target = staging.writable(output)
        blocks = self._blocks(counts, source)
        arguments = source.data_ptr(), *blocks, target.data_ptr(), *measure(target), op
        keep = source, target
        return self._call(opts, native.reduce_scatter_v, arguments, keep, staging, [output])

    # ---- Moving data ----

    def broadcast(self, tensors: Any, opts: Any) -> Any:
        tensor, root = _only(tensors), opts.rootRank
        staging = Staging()
        target = staging.in_place(tensor, written=root != self._channel.rank)
        arguments = target.data_ptr(), *measure(target), as_int("the root", root)
        return self._call(opts, native.broadcast, arguments, [target], staging, [tensor])

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any) -> Any:
        check_types(output, input)
        _check_count("the output", output, input.numel() * self._channel.size)
        staging = Staging()
        source = staging.readable(input)
        target = staging.writable(output)
        source = staging.apart(source, target, is_block(source, target, self._channel.rank))
        arguments = source.data_ptr(), target.data_ptr(), *measure(source)
        return self._call(opts, native.all_gather, arguments, (source, target), staging, [output])

    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Any:
        pairs = zip(outputs, inputs, strict=True)
        return self._together([self.all_gather_single(*pair, opts) for pair in pairs], outputs)

    def allgather(self, outputs: Any, inputs: Any, opts: Any) -> Any:
        parts = self._by_rank(_rows(outputs))
        staging = Staging()
        source = staging.readable(_only(inputs))
        _check_count("the input", source, parts[self._channel.rank].numel())
        target = staging.unpacked(parts, source)
        counts, (count, kind), keep = counts_of(parts), measure(source), (source, target)
        if len(set(counts)) == 1:
            even = source.data_ptr(), target.data_ptr(), count, kind
            return self._call(opts, native.all_gather, even, keep, staging, parts)
        uneven = source.data_ptr(), count, target.data_ptr(), *self._blocks(counts, target), kind
        return self._call(opts, native.all_gather_v, uneven, keep, staging, parts)

    def allgather_coalesced(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any) -> Any:
        columns = zip(*self._by_rank(outputs), inputs, strict=True)
        works = [self.allgather(parts, input, opts) for *parts, input in columns]
        return self._together(works, [tensor for row in outputs for tensor in row])

    def gather(self, outputs: Any, inputs: Any, opts: Any) -> Any:
        staging = Staging()
        source, root = staging.readable(_only(inputs)), as_int("the root", opts.rootRank)
        parts = self._equal_parts(_rows(outputs), source) if root == self._channel.rank else []
        target = staging.unpacked(parts, source)
        arguments = source.data_ptr(), target.data_ptr(), *measure(source), root
        return self._call(opts, native.gather, arguments, (source, target), staging, parts)

    def scatter(self, outputs: Any, inputs: Any, opts: Any) -> Any:
        output, root = _only(outputs), as_int("the root", opts.rootRank)
        staging = Staging()
        target = staging.writable(output)
        source, address = None, None
        if root == self._channel.rank:
            source = staging.packed(self._equal_parts(_rows(inputs), output), output)
            address = source.data_ptr()
        arguments = address, target.data_ptr(), *measure(target), root
        return self._call(opts, native.scatter, arguments, (source, target), staging, [output])

    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_split_sizes: Sequence[int],
        input_split_sizes: Sequence[int],
        opts: Any,
    ) -> Any:
        check_types(output, input)
        staging = Staging()
        source = staging.readable(input)
        target = staging.writable(output)
        sent = self._split_rows(source, input_split_sizes)
        received = self._split_rows(target, output_split_sizes)
        is_even = not (len(input_split_sizes) or len(output_split_sizes))
        source = staging.apart(source, target, is_even and is_block(source, target, 0))
        if not is_even:
            return self._all_to_all_v(source, sent, target, received, opts, staging, [output])
        _check_count("the output", output, input.numel())
        arguments = source.data_ptr(), target.data_ptr(), sent[0], measure(source)[1]
        return self._call(opts, native.all_to_all, arguments, (source, target), staging, [output])

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Any:
        staging = Staging()
        source = staging.packed(self._by_rank(inputs), inputs[0])
        target = staging.unpacked(self._by_rank(outputs), source)
        sent, received = counts_of(inputs), counts_of(outputs)
        return self._all_to_all_v(source, sent, target, received, opts, staging, outputs)

    def _all_to_all_v(
        self,
        source: Tensor,
        sent: list[int],
        target: Tensor,
        received: list[int],
        opts: Any,
        staging: Staging,
        outputs: Tensors,
    ) -> Any:
        arguments = (
            *(source.data_ptr(), *self._blocks(sent, source)),
            *(target.data_ptr(), *self._blocks(received, target)),
            measure(source)[1],
        )
        return self._call(opts, native.all_to_all_v, arguments, (source, target), staging, outputs)

    def barrier(self, opts: Any) -> Any:
        """Collectives end in order, so afterwards every earlier one has its result in place."""
        return self._call(opts, native.barrier, (), (), Staging(), [])

    def monitored_barrier(self, opts: Any, wait_all_ranks: bool = False) -> None:
        """As in Gloo, rank 0 hears from every other, and names those that do not come in time."""
        timeout = opts.timeout if opts.timeout >= _NO_TIMEOUT else self._timeout
        try:
            if self._channel.rank == 0:
                self._monitor(timeout, wait_all_ranks)
            else:
                self.send([torch.empty(0)], 0, MONITOR_TAG).wait(timeout + self._timeout)
            self._channel.start(native.barrier, (), (), timeout=self._patience(timeout)).wait()
        except BaseException:
            self.abort()
            raise

    def _monitor(self, timeout: timedelta, wait_all_ranks: bool) -> None:
        deadline = time.monotonic() + timeout.total_seconds()
        peers = range(1, self._channel.size)
        arrivals = [self.recv([torch.empty(0)], peer, MONITOR_TAG).requests[0] for peer in peers]
        missing = []
        for peer, arrival in zip(peers, arrivals, strict=True):
            try:
                arrival.wait(max(deadline - time.monotonic(), 0))
            except TimeoutError:
                missing.append(str(peer))
        if missing:
            who = f"Ranks {', '.join(missing)}" if wait_all_ranks else f"Rank {missing[0]}"
            milliseconds = timeout // timedelta(milliseconds=1)
            message = f"[Rank 0]: {who} failed to pass monitoredBarrier in {milliseconds} ms"
            raise BackendError(message, library.TIMEOUT)

    # ---- Sends and receives. As in Gloo, the two ends need only agree on the bytes. ----

    def send(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        staging = Staging()
        source = staging.readable(_only(tensors))
        envelope = as_int("the peer", peer), as_int("the tag", tag)
        arguments = source.data_ptr(), source.nbytes, library.UINT8, *envelope
        staging.copy_in()
        with profiled(native.send):
            request = self._channel.start(native.send, arguments, [source], timeout=MAX_SECONDS)
        return Transfer(request, tensors, self, "the send to", envelope)

    def recv(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        staging = Staging()
        target = staging.writable(_only(tensors))
        sender = array("i", [0])
        envelope = as_int("the peer", peer), as_int("the tag", tag)
        arguments = target.data_ptr(), target.nbytes, library.UINT8, *envelope, sender
        with profiled(native.recv):
            request = self._channel.start(
                native.recv, arguments, [target], staging.copy_out, sender, MAX_SECONDS
            )
        return Transfer(request, tensors, self, "the receive from", envelope)

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Work:
        return self.recv(tensors, library.ANY_PEER, tag)

    # ---- Life ----

    def set_timeout(self, timeout: timedelta) -> None:
        self._channel.set_timeout(timeout.total_seconds())
        self._timeout = timeout

    def abort(self) -> None:
        self._channel.abort()

    def shutdown(self) -> None:
        try:
            self._channel.close(timeout=self._timeout.total_seconds())
        finally:
            self._completer.stop()

    # ---- Shared steps ----

    def _call(
        self,
        opts: Any,
        function: int,
        arguments: tuple[object, ...],
        keep: Sequence[object],
        staging: Staging,
        outputs: Tensors,
    ) -> Any:
        with profiled(function):
            timeout = opts.timeout
            if opts.asyncOp or timeout > _NO_TIMEOUT:
                request = self._order.start(
                    function, arguments, keep, staging, self._patience(timeout)
                )
                work = Work([request], outputs, self._completer)
                if timeout > _NO_TIMEOUT:
                    # A barrier has no buffers, so it can go on after its caller has given up.
                    work.limit(timeout, self.abort if keep else None)
                if not opts.asyncOp:
                    work.wait()
                return work
            self._order.catch_up(reads=bool(staging.inputs))
            staging.copy_in()
            native.run(self._channel, function, *arguments)
            staging.copy_out()
            return Finished(outputs)

    def _patience(self, timeout: timedelta) -> float:
        """The library's timeout for a call that has one of its own, which a Work enforces."""
        if timeout <= _NO_TIMEOUT:
            return 0
        return min(timeout.total_seconds() + self._timeout.total_seconds(), MAX_SECONDS)

    def _together(self, works: Sequence[Any], outputs: Tensors) -> Work:
        requests = [request for work in works for request in work.requests]
        return Work(requests, outputs, self._completer)

    def _by_rank(self, items: Any) -> Any:
        if len(items) != self._channel.size:
            raise ValueError(f"the list has {len(items)} entries, for {self._channel.size} ranks")
        return items

    def _equal_parts(self, parts: Tensors, like: Tensor) -> Tensors:
        for part in self._by_rank(parts):
            _check_count("a tensor of the list", part, like.numel())
        return parts

    def _blocks(self, counts: Sequence[int], whole: Tensor) -> tuple[Any, Any]:
        return library.blocks(counts, self._channel.size, measure(whole)[0])

    def _split_rows(self, tensor: Tensor, rows: Sequence[int]) -> list[int]:
        """The counts of blocks that are cut along the first dimension, equally by default."""
        size, length = self._channel.size, len(tensor)
        rows = [*map(operator.index, rows)] or [length // size] * size
        if len(rows) != size or sum(rows) != length:
            raise ValueError(f"splits of {rows} do not divide {length} rows among {size} ranks")
        row = measure(tensor)[0] // max(length, 1)
        return [count * row for count in rows]
