"""Lets conjugate and negative views through PyTorch's dispatcher to our backend.

Left alone, the dispatcher gives a backend a resolved copy of such a view, and never copies the
result back. Other backends still get their copy.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils._pytree import tree_map_only

from lccl._torch.collectives import Collectives

# Those that write to tensors.
OPERATORS = (
    *("allreduce_", "allreduce_coalesced_", "reduce_", "broadcast_", "gather_", "scatter_"),
    *("allgather_", "_allgather_base_", "allgather_coalesced_", "allgather_into_tensor_coalesced_"),
    *("reduce_scatter_", "_reduce_scatter_base_", "reduce_scatter_tensor_coalesced_"),
    *("alltoall_", "alltoall_base_", "recv_", "recv_any_source_"),
)


def _is_ours(arguments: tuple[Any, ...]) -> bool:
    boxed = next(argument for argument in arguments if isinstance(argument, torch.ScriptObject))
    group, cpu = dist.ProcessGroup.unbox(boxed), torch.device("cpu")
    return cpu in group._device_types and isinstance(group._get_backend(cpu), Collectives)


def _call(
    operator: Any, key: Any, resolve: Callable[[Tensor], Tensor], keys: Any, *given: Any
) -> Any:
    if not _is_ours(given):
        given = tree_map_only(Tensor, resolve, given)
    return operator.redispatch(keys & torch._C._dispatch_keyset_full_after(key), *given)


@functools.cache
def let_through() -> Any:
    """The kernels last as long as the result, which the cache keeps."""
    keys: Any = torch._C.DispatchKey
    kernels = torch.library.Library("c10d", "IMPL")  # type: ignore[no-untyped-call]
    for name in OPERATORS:
        operator = getattr(torch.ops.c10d, name).default
        for key, resolve in (
            (keys.Conjugate, Tensor.resolve_conj),
            (keys.Negative, Tensor.resolve_neg),
        ):
            kernel = functools.partial(_call, operator, key, resolve)
            kernels.impl(name, kernel, key.name, with_keyset=True)  # type: ignore[no-untyped-call]
    return kernels
