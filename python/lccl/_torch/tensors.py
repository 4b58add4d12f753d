"""Turns tensors into what the library takes: plain memory, in row-major order."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from lccl._buffers import TENSOR_ELEMENTS, Element, refuse_operator

Then = Callable[[], None] | None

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


def is_ready(tensor: Tensor) -> bool:
    return (
        type(tensor) in _PLAIN
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and tensor.is_contiguous()
        and not (tensor.is_conj() or tensor.is_neg() or tensor.is_quantized or tensor.is_nested)
    )


def _plain(tensor: Any) -> Tensor:
    """The same memory, without autograd or a subclass; an error if it is not dense CPU memory."""
    if hasattr(tensor, "trigger_wait"):  # the result of a functional collective
        tensor = tensor.trigger_wait()
    if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        raise TypeError(f"LCCL cannot take a {type(tensor).__name__}; pass its local tensor")
    if not tensor.is_cpu:
        raise ValueError(f"LCCL takes CPU tensors, and this one is on {tensor.device}")
    if tensor.layout is not torch.strided or tensor.is_quantized or tensor.is_nested:
        raise ValueError("this LCCL call takes dense tensors, not sparse, quantized or nested ones")
    return Tensor.as_subclass(tensor.data, Tensor)


def readable(tensor: Tensor) -> Tensor:
    if is_ready(tensor):
        return tensor
    return _plain(tensor).resolve_conj().resolve_neg().contiguous()


def writable(tensor: Tensor, *, read: bool = False) -> tuple[Tensor, Then]:
    """Where the library is to write, and what then brings the result to `tensor`."""
    if is_ready(tensor):
        return tensor, None
    home = _plain(tensor)
    if is_ready(home):
        return home, None
    stand_in = readable(home) if read else torch.empty(home.shape, dtype=home.dtype, device="cpu")
    return stand_in, lambda: _copy([home], [stand_in])


def packed(tensors: Sequence[Tensor], like: Tensor) -> Tensor:
    """The tensors' elements, end to end."""
    check_types(like, *tensors)
    return torch.cat([_plain(tensor).reshape(-1) for tensor in tensors])


def unpacked(tensors: Sequence[Tensor], like: Tensor) -> tuple[Tensor, Then]:
    """Room for the tensors' elements end to end, and what then deals them out."""
    check_types(like, *tensors)
    homes = [_plain(tensor) for tensor in tensors]
    lengths = [home.numel() for home in homes]
    room = torch.empty(sum(lengths), dtype=like.dtype, device="cpu")
    return room, lambda: _copy(homes, room.split_with_sizes(lengths))


def _copy(homes: Sequence[Tensor], results: Sequence[Tensor]) -> None:
    # The call may have been made in inference mode, and this may be another thread.
    with torch.inference_mode():
        for home, result in zip(homes, results, strict=True):
            home.copy_(result.view(home.shape))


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


def reduction(tensor: Tensor, op: Any) -> tuple[Tensor, int]:
    """What to reduce, and the library's operator. PREMUL_SUM is the sum of a scaled copy."""
    element: Element = TENSOR_ELEMENTS[tensor.dtype]
    kind = op.op.value
    if kind == _PREMUL_SUM:
        if not (tensor.is_floating_point() or tensor.is_complex()):
            raise ValueError(f"PREMUL_SUM needs floating-point tensors, not {tensor.dtype}")
        name = "sum"
        tensor = tensor.detach().clone().mul_(op.factor)
    else:
        name = _OPERATORS.get(kind, str(op.op))
    try:
        return tensor, element.operators[name]
    except KeyError:
        raise refuse_operator(element, name) from None
