"""Arrays and tensors in device memory."""

import math
import operator
import sys
from collections.abc import Sequence
from typing import Any

from lccl._native import DeviceMemory


def _allocate(size: int) -> Any:
    """Memory that is freed with the last view of it."""
    if size > sys.maxsize:
        raise MemoryError(f"cannot allocate {size} bytes of device memory")
    return DeviceMemory(size)


def empty(shape: int | Sequence[int], dtype: Any = "float32") -> Any:
    """An uninitialised buffer that peers on the host can map, so collectives on it skip staging.

    A `torch.dtype` gives a tensor, and any other type a NumPy array.
    """
    lengths = [operator.index(n) for n in (shape if isinstance(shape, Sequence) else [shape])]
    if any(length < 0 for length in lengths):
        raise ValueError(f"the shape {shape} has a negative length")
    count = math.prod(lengths)

    torch = sys.modules.get("torch")
    if torch and isinstance(dtype, torch.dtype):
        memory = _allocate(max(count, 1) * dtype.itemsize)
        return torch.frombuffer(memory, dtype=dtype)[:count].view(lengths)

    import numpy

    memory = _allocate(max(count * numpy.dtype(dtype).itemsize, 1))
    return numpy.frombuffer(memory, dtype, count).reshape(lengths)
