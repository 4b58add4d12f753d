"""The process group. PyTorch calls these methods, from Python and from C++."""

# PyTorch's stubs list overloads that its own calls never use.
# mypy: disable-error-code="override, assignment"

import operator
from collections.abc import Sequence
from ctypes import addressof, c_int
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C import _distributed_c10d as c10d

from lccl import _library as library
from lccl._buffers import TENSOR_ELEMENTS
from lccl._channel import Channel, unique_id
from lccl._library import Function, as_int
from lccl._torch.order import Sequencer
from lccl._torch.tensors import Staging, check_types, counts_of, is_ready, measure
from lccl._torch.work import FINISHED, BackendError, Completer, Work, head_start

Tensors = Sequence[Tensor]


def _share_id(store: c10d.Store, rank: int, size: int) -> bytes:
    """Each rank takes its copy out of the store, where a later group may get the same name."""
    if rank == 0:
        made: Any = unique_id()
        for peer in range(1, size):
            store.set(f"lccl/id/{peer}", made)
        return bytes(made)
    found = store.get(f"lccl/id/{rank}")
    store.delete_key(f"lccl/id/{rank}")
    return found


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


# The defaults for a program that calls a group's methods itself. They are asynchronous.
_REDUCING = c10d.AllreduceOptions()
_ROOTED = c10d.ReduceOptions()
_SUM = dist.ReduceOp.SUM


class ProcessGroupLCCL(dist.ProcessGroup):
    def __init__(self, store: c10d.Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)  # type: ignore[call-arg]
        self._store = store
        self._name = ""
        self._channel = Channel.join(
            rank,
            size,
            id=_share_id(store, rank, size),
            timeout=timeout.total_seconds(),
            error_type=BackendError,
        )
        self._order = Sequencer(self._channel)
        self._completer = Completer(head_start(self._channel))

    # ---- Reductions ----

    def allreduce(self, tensors: Any, opts: Any = _REDUCING) -> Any:
        tensor = _only(tensors)
        if not hasattr(opts, "asyncOp"):  # the overload that takes an operator
            op, opts = opts, c10d.AllreduceOptions()
            opts.reduceOp = op
        elif not opts.asyncOp and opts.reduceOp == _SUM and is_ready(tensor):
            # The call whose latency matters most, in as few steps as it can be.
            _, kind, parts, operators = TENSOR_ELEMENTS[tensor.dtype]
            if operators and not self._order.last_holds_back:
                start, count = tensor.data_ptr(), tensor.numel() * parts
                self._channel.run(library.all_reduce, start, start, count, kind, operators["sum"])
                return FINISHED
        return self._all_reduce(tensor, opts)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = _REDUCING) -> Any:
        return self._together([self._all_reduce(tensor, opts) for tensor in tensors], tensors)

    def _all_reduce(self, tensor: Tensor, opts: Any) -> Any:
        if tensor.is_sparse:
            return self._sum_sparse(tensor, opts)
        staging = Staging()
        target = staging.writable(tensor, read=True)
        source, op = staging.reduction(target, opts.reduceOp)
        count, kind = measure(target)
        arguments = source.data_ptr(), target.data_ptr(), count, kind, op
        return self._call(opts, library.all_reduce, arguments, (source, target), staging, [tensor])

    def _sum_sparse(self, tensor: Tensor, opts: Any) -> Work:
        """For the gradients of sparse embeddings. It waits, as one step sizes the next."""
        if opts.reduceOp != dist.ReduceOp.SUM:
            raise ValueError("LCCL reduces sparse tensors only with SUM")
        self._order.catch_up(reads=True)
        mine = tensor.detach().coalesce()
        lengths = torch.empty(self._channel.size, dtype=torch.int64)
        self.all_gather_single(lengths, torch.tensor(len(mine.values()))).wait()

        def gather_rows(rows: Tensor) -> Tensor:
            everyones = rows.new_empty((sum(lengths.tolist()), *rows.shape[1:]))
            self.allgather(everyones.split_with_sizes(lengths.tolist()), rows).wait()
            return everyones

        indices, values = gather_rows(mine.indices().t()).t(), gather_rows(mine.values())
        total = torch.sparse_coo_tensor(indices, values, tensor.shape, check_invariants=True)
        with torch.no_grad():
            tensor.copy_(total.coalesce())
        return Work([], [tensor], self._completer)

    def reduce(self, tensors: Any, opts: Any = _ROOTED) -> Any:
        tensor, root = _only(tensors), as_int("the root", opts.rootRank)
        staging = Staging()
        target = staging.in_place(tensor, written=root == self._channel.rank)
        source, op = staging.reduction(target, opts.reduceOp)
        arguments = source.data_ptr(), target.data_ptr(), *measure(target), op, root
        return self._call(opts, library.reduce, arguments, (source, target), staging, [tensor])

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any = _REDUCING) -> Any:
        check_types(output, input)
        _check_count("the input", input, output.numel() * self._channel.size)
        staging = Staging()
        return self._reduce_scatter(output, staging.readable(input), opts, staging)

    def _reduce_scatter(self, output: Tensor, whole: Tensor, opts: Any, staging: Staging) -> Any:
        source, op = staging.reduction(whole, opts.reduceOp)
        target = staging.writable(output)
        arguments = source.data_ptr(), target.data_ptr(), *measure(target), op
        return self._call(
            opts, library.reduce_scatter, arguments, (source, target), staging, [output]
        )

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = _REDUCING
    ) -> Any:
        pairs = zip(outputs, inputs, strict=True)
        return self._together([self.reduce_scatter_single(*pair, opts) for pair in pairs], outputs)

    def reduce_scatter(self, outputs: Any, inputs: Any, opts: Any = _REDUCING) -> Any:
        output, parts = _only(outputs), self._by_rank(_only(inputs))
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
        return self._call(opts, library.reduce_scatter_v, arguments, keep, staging, [output])

    # ---- Moving data ----

    def broadcast(self, tensors: Any, opts: Any = _ROOTED) -> Any:
        if isinstance(opts, int):  # the overload that takes a root
            root, opts = opts, _ROOTED
        else:
            root = opts.rootRank
        tensor = _only(tensors)
        staging = Staging()
        target = staging.in_place(tensor, written=root != self._channel.rank)
        arguments = target.data_ptr(), *measure(target), as_int("the root", root)
        return self._call(opts, library.broadcast, arguments, [target], staging, [tensor])

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = _ROOTED) -> Any:
        check_types(output, input)
        _check_count("the output", output, input.numel() * self._channel.size)
        staging = Staging()
        source = staging.readable(input)
        target = staging.writable(output)
        arguments = source.data_ptr(), target.data_ptr(), *measure(source)
        return self._call(opts, library.all_gather, arguments, (source, target), staging, [output])

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = _ROOTED
    ) -> Any:
        pairs = zip(outputs, inputs, strict=True)
        return self._together([self.all_gather_single(*pair, opts) for pair in pairs], outputs)

    def allgather(self, outputs: Any, inputs: Any, opts: Any = _ROOTED) -> Any:
        parts = self._by_rank(outputs if isinstance(inputs, Tensor) else _only(outputs))
        staging = Staging()
        source = staging.readable(_only(inputs))
        _check_count("the input", source, parts[self._channel.rank].numel())
        target = staging.unpacked(parts, source)
        counts, (count, kind), keep = counts_of(parts), measure(source), (source, target)
        if len(set(counts)) == 1:
            even = source.data_ptr(), target.data_ptr(), count, kind
            return self._call(opts, library.all_gather, even, keep, staging, parts)
        uneven = source.data_ptr(), count, target.data_ptr(), *self._blocks(counts, target), kind
        return self._call(opts, library.all_gather_v, uneven, keep, staging, parts)

    def allgather_coalesced(
        self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = _ROOTED
    ) -> Any:
        columns = zip(*self._by_rank(outputs), inputs, strict=True)
        works = [self.allgather(parts, input, opts) for *parts, input in columns]
        return self._together(works, [tensor for row in outputs for tensor in row])

    def gather(self, outputs: Any, inputs: Any, opts: Any = _ROOTED) -> Any:
        staging = Staging()
        source, root = staging.readable(_only(inputs)), as_int("the root", opts.rootRank)
        parts = self._equal_parts(_only(outputs), source) if root == self._channel.rank else []
        target = staging.unpacked(parts, source)
        arguments = source.data_ptr(), target.data_ptr(), *measure(source), root
        return self._call(opts, library.gather, arguments, (source, target), staging, parts)

    def scatter(self, outputs: Any, inputs: Any, opts: Any = _ROOTED) -> Any:
        output, root = _only(outputs), as_int("the root", opts.rootRank)
        staging = Staging()
        target = staging.writable(output)
        source, address = None, None
        if root == self._channel.rank:
            source = staging.packed(self._equal_parts(_only(inputs), output), output)
            address = source.data_ptr()
        arguments = address, target.data_ptr(), *measure(target), root
        return self._call(opts, library.scatter, arguments, (source, target), staging, [output])

    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_split_sizes: Sequence[int],
        input_split_sizes: Sequence[int],
        opts: Any = _ROOTED,
    ) -> Any:
        check_types(output, input)
        staging = Staging()
        source = staging.readable(input)
        target = staging.writable(output)
        sent = self._split_rows(source, input_split_sizes)
        received = self._split_rows(target, output_split_sizes)
        if len(input_split_sizes) or len(output_split_sizes):
            if source.data_ptr() == target.data_ptr():
                source = staging.copy_of(source)
            return self._all_to_all_v(source, sent, target, received, opts, staging, [output])
        _check_count("the output", output, input.numel())
        arguments = source.data_ptr(), target.data_ptr(), sent[0], measure(source)[1]
        return self._call(opts, library.all_to_all, arguments, (source, target), staging, [output])

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = _ROOTED) -> Any:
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
        return self._call(opts, library.all_to_all_v, arguments, (source, target), staging, outputs)

    def barrier(self, opts: Any = _ROOTED) -> Any:
        """Collectives end in order, so afterwards every earlier one has its result in place."""
        staging = Staging()
        if opts.asyncOp or opts.timeout <= timedelta(0):
            return self._call(opts, library.barrier, (), (), staging, [])
        work = self._call(_ROOTED, library.barrier, (), (), staging, [])
        work.wait(opts.timeout)
        return work

    # The names that PyTorch used before 2.13.
    _allgather_base = all_gather_single
    _reduce_scatter_base = reduce_scatter_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    # ---- Sends and receives ----

    def send(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        staging = Staging()
        source = staging.readable(_only(tensors))
        envelope = as_int("the peer", peer), as_int("the tag", tag)
        arguments = source.data_ptr(), *measure(source), *envelope
        staging.copy_in()
        return Work([self._channel.start(library.send, arguments, [source])], tensors, None)

    def recv(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        staging = Staging()
        target = staging.writable(_only(tensors))
        sender = c_int()
        envelope = as_int("the peer", peer), as_int("the tag", tag)
        arguments = target.data_ptr(), *measure(target), *envelope, addressof(sender)
        request = self._channel.start(
            library.receive, arguments, [target], staging.copy_out, sender
        )
        return Work([request], tensors, None)

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Work:
        return self.recv(tensors, library.ANY_PEER, tag)

    # ---- Life. The base class would pass these on to C++ backends, and this group has none. ----

    supports_splitting = False

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]

    def _get_backend(self, device: torch.device) -> Any:
        return self if device.type == "cpu" else super()._get_backend(device)

    def getBackendName(self) -> str:
        return "lccl"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def get_group_store(self) -> c10d.Store:
        return self._store

    def set_timeout(self, timeout: timedelta) -> None:
        raise NotImplementedError("an LCCL group keeps the timeout that it was made with")

    def abort(self) -> None:
        self._channel.abort()

    def shutdown(self) -> None:
        try:
            self._channel.close()
        finally:
            self._completer.stop()

    # ---- Shared steps ----

    def _call(
        self,
        opts: Any,
        function: Function,
        arguments: tuple[object, ...],
        keep: Sequence[object],
        staging: Staging,
        outputs: Tensors,
    ) -> Any:
        if opts.asyncOp:
            request = self._order.start(function, arguments, keep, staging)
            return Work([request], outputs, self._completer)
        self._order.catch_up(reads=bool(staging.inputs))
        staging.copy_in()
        self._channel.run(function, *arguments)
        staging.copy_out()
        return FINISHED

    def _together(self, works: Sequence[Any], outputs: Tensors) -> Work:
        requests = [request for work in works if work is not FINISHED for request in work.requests]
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
