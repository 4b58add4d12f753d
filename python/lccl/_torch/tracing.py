"""What PyTorch's compiler and profiler see of our calls."""

from contextlib import AbstractContextManager, nullcontext
from types import FunctionType
from typing import Any, TypeVar

import torch
from torch._C._autograd import _profiler_enabled

from lccl import _native as native

Class = TypeVar("Class", bound=type)

_TITLES = {
    native.barrier: "barrier",
    native.broadcast: "broadcast",
    native.all_reduce: "all_reduce",
    native.reduce: "reduce",
    native.reduce_scatter: "reduce_scatter",
    native.reduce_scatter_v: "reduce_scatter",
    native.all_gather: "all_gather",
    native.all_gather_v: "all_gather",
    native.gather: "gather",
    native.scatter: "scatter",
    native.all_to_all: "all_to_all",
    native.all_to_all_v: "all_to_all",
    native.send: "send",
    native.recv: "recv",
}
_UNPROFILED = nullcontext()


def profiled(function: int) -> AbstractContextManager[Any]:
    """An event such as "lccl:all_reduce", like Gloo's. It ends when the call returns."""
    if not _profiler_enabled():
        return _UNPROFILED
    return torch.profiler.record_function(f"lccl:{_TITLES[function]}")


def untraced(cls: Class) -> Class:
    """Keeps `torch.compile` out of a class's methods, and out of all that they call.

    This marks their code as `torch.compiler.disable` would treat it. That function imports the
    compiler, which takes seconds, and its wrapper adds a microsecond to each call.
    """
    frames: Any = torch._C._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    for method in vars(cls).values():
        if isinstance(method, FunctionType):
            frames.set_code_exec_strategy(method.__code__, skip)
            vars(method).update(_torchdynamo_disable=True, _torchdynamo_disable_msg="an LCCL call")
    return cls
