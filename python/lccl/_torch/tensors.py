"""Turns tensors into what the library takes: plain memory, in row-major order."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.distributed import ReduceOp

from lccl._buffers import TENSOR_ELEMENTS, Element, refuse_operator

Copy = Callable[[], object]

_PLAIN = (Tensor, torch.nn.Parameter)
_OPERATORS = {
    ReduceOp.SUM.value: "sum",
    ReduceOp.AVG.value: "avg",
    ReduceOp.PRODUCT.value: "prod",
    ReduceOp.MAX.value: "max",
    ReduceOp.MIN.value: "min",
    ReduceOp.BAND.value: "band",
    ReduceOp.BOR.value: "bor",
    ReduceOp.BXOR.value: "bxor",
}
_PREMUL_SUM = ReduceOp.PREMUL_SUM.value


class NoData(TypeError):
    """A meta or fake tensor, on which a call has nothing to do."""


def is_ready(tensor: Tensor) -> bool:
    return (
        type(tensor) in _PLAIN
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and tensor.is_contiguous()
        and not (tensor.is_conj() or tensor.is_neg() or tensor.is_quantized or tensor.is_nested)
    )


def is_block(part: Tensor, whole: Tensor, index: int) -> bool:
    return part.data_ptr() == whole.data_ptr() + index * part.nbytes


def _plain(tensor: Any) -> Tensor:
    """The same memory, without autograd or a subclass; an error if it is not dense CPU memory."""
    if hasattr(tensor, "trigger_wait"):  # the result of a functional collective
        tensor = tensor.trigger_wait()
    if tensor.is_meta or isinstance(tensor, FakeTensor):
        raise NoData("LCCL takes tensors that hold data, not meta or fake ones")
    if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        raise TypeError(f"LCCL cannot take a {type(tensor).__name__}; pass its local tensor")
    if not tensor.is_cpu:
        raise ValueError(f"LCCL takes CPU tensors, and this one is on {tensor.device}")
    if tensor.layout is not torch.strided or tensor.is_quantized or tensor.is_nested:
        raise ValueError("this LCCL call takes dense tensors, not sparse, quantized or nested ones")
    return Tensor.as_subclass(tensor.data, Tensor)


def _empty(shape: Sequence[int], like: Tensor) -> Tensor:
    return torch.empty(shape, dtype=like.dtype, device="cpu")


def _copy(targets: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)


def _run(copies: Sequence[Copy]) -> None:
    if copies:
        # The call may have been made in inference mode, and this may be another thread.
        with torch.inference_mode():
            for copy in copies:
                copy()


class Staging:
    """One call's stand-ins for tensors that the library cannot take. No tensor is read before
    `copy_in`, or written before `copy_out`."""

    __slots__ = ("inputs", "outputs")

    def __init__(self) -> None:
        self.inputs: list[Copy] = []
        self.outputs: list[Copy] = []

    def copy_in(self) -> None:
        _run(self.inputs)

    def copy_out(self) -> None:
        _run(self.outputs)

    def copy_of(self, tensor: Tensor) -> Tensor:
        home = _plain(tensor)
        stand_in = _empty(home.shape, home)
        self.inputs.append(lambda: stand_in.copy_(home))
        return stand_in

    def readable(self, tensor: Tensor) -> Tensor:
        if is_ready(tensor):
            return tensor
        home = _plain(tensor)
        return home if is_ready(home) else self.copy_of(home)

    def writable(self, tensor: Tensor, *, read: bool = False) -> Tensor:
        if is_ready(tensor):
            return tensor
        home = _plain(tensor)
        if is_ready(home):
            return home
        stand_in = self.copy_of(home) if read else _empty(home.shape, home)
        self.outputs.append(lambda: home.copy_(stand_in))
        return stand_in

    def in_place(self, tensor: Tensor, *, written: bool) -> Tensor:
        return self.writable(tensor, read=True) if written else self.readable(tensor)

    def apart(self, source: Tensor, target: Tensor, in_place: bool) -> Tensor:
        """The library lets the two overlap only as they do in a call that is `in_place`."""
        start, other = source.data_ptr(), target.data_ptr()
        overlaps = start < other + target.nbytes and other < start + source.nbytes
        return self.copy_of(source) if overlaps and not in_place else source

    def packed(self, tensors: Sequence[Tensor], like: Tensor) -> Tensor:
        """The tensors' elements, end to end."""
        flat, parts, homes = _lay_end_to_end(tensors, like)
        self.inputs.append(lambda: _copy(parts, homes))
        return flat

    def unpacked(self, tensors: Sequence[Tensor], like: Tensor) -> Tensor:
        """A flat tensor for the tensors' elements end to end, which are then dealt out."""
        flat, parts, homes = _lay_end_to_end(tensors, like)
        if homes:
            self.outputs.append(lambda: _copy(homes, parts))
        return flat

    def reduction(self, tensor: Tensor, op: Any) -> tuple[Tensor, int]:
        """What to reduce, and the library's operator. PREMUL_SUM is the sum of a scaled copy."""
        if op.op.value != _PREMUL_SUM:
            return tensor, _operator(tensor, _OPERATORS.get(op.op.value, str(op.op)))
        if not (tensor.is_floating_point() or tensor.is_complex()):
            raise ValueError(f"PREMUL_SUM needs floating-point tensors, not {tensor.dtype}")
        scaled, factor = self.copy_of(tensor), op.__getstate__()[1]
        self.inputs.append(lambda: scaled.mul_(factor))
        return scaled, _operator(tensor, "sum")


def _lay_end_to_end(
    tensors: Sequence[Tensor], like: Tensor
) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    """A flat tensor for them all, each one's part of it, and each one's own memory."""
    check_types(like, *tensors)
    homes = [_plain(tensor) for tensor in tensors]
    lengths = [home.numel() for home in homes]
    flat = _empty([sum(lengths)], like)
    parts = zip(flat.split_with_sizes(lengths), homes, strict=True)
    return flat, [part.view(home.shape) for part, home in parts], homes


def check_types(first: Tensor, *others: Tensor) -> None:
    for other in others:
        if other.dtype != first.dtype:
            raise TypeError(f"one tensor holds {first.dtype} and another {other.dtype}")


def measure(tensor: Tensor) -> tuple[int, int]:
    """The count of the library's values, and their type."""
    element = TENSOR_ELEMENTS[tensor.dtype]
    return tensor.numel() * element.parts, element.type


def counts_of(tensors: Sequence[Tensor]) -> list[int]:
    return [measure(tensor)[0] for tensor in tensors]


def _operator(tensor: Tensor, name: str) -> int:
    element: Element = TENSOR_ELEMENTS[tensor.dtype]
    try:
        return element.operators[name]
    except KeyError:
        raise refuse_operator(element, name) from None
