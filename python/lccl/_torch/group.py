"""The front for PyTorch before 2.14, where a Python class can only be a whole process group.

Calls reach it directly, without the dispatcher. So it must do here what PyTorch would: take the
short forms of the calls, and pass over tensors that have no data.
"""

# PyTorch's stubs list overloads that its own calls never use.
# mypy: disable-error-code="override, assignment, misc"

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d
from torch._C import _len_torch_dispatch_stack

from lccl._torch.collectives import Collectives
from lccl._torch.meeting import meet
from lccl._torch.tensors import NoData
from lccl._torch.tracing import untraced
from lccl._torch.work import Finished

_OPTIONS = frozenset(kind for name, kind in vars(c10d).items() if name.endswith("Options"))
_FIELDS = {"op": "reduceOp", "root": "rootRank", "timeout": "timeout"}


def _in_full(data_count: int, short: tuple[str, ...], given: Any, named: Any) -> tuple[Any, ...]:
    """The data and the options of a call such as `group.reduce(tensor, root=0)`."""
    named.update(zip(short, given[data_count:], strict=False))
    opts = named.pop("opts", None) or c10d.ReduceOptions()
    for name in short:
        if (value := named.pop(name, None)) is not None:
            setattr(opts, _FIELDS[name], value)
    return *given[:data_count], *named.values(), opts


def _refuse_to_be_traced() -> None:
    if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY):
        raise RuntimeError(
            "a traced graph would lack this LCCL call; use PyTorch 2.14 or later, or "
            "torch.distributed._functional_collectives"
        )


def _front(name: str, data_count: int | None, *short: str) -> Callable[..., Any]:
    """`data_count` arguments come before the options; it is None for a call that has none."""
    call = getattr(Collectives, name)

    def method(self: Collectives, *given: Any, **named: Any) -> Any:
        if data_count is not None and (named or not given or type(given[-1]) not in _OPTIONS):
            given, named = _in_full(data_count, short, given, named), {}
        if _len_torch_dispatch_stack():
            _refuse_to_be_traced()
        try:
            return call(self, *given, **named)
        except NoData:
            return Finished([])

    return method


@untraced
class ProcessGroupLCCL(Collectives, dist.ProcessGroup):
    def __init__(self, options: Any, backend_name: str) -> None:
        rank, size, timeout = options.group_rank, options.group_size, options.timeout
        dist.ProcessGroup.__init__(self, rank, size)  # type: ignore[call-arg]
        self._store = options.store
        self._name = ""
        self._backend_name = backend_name
        self._start(meet(options.store, rank, size, timeout), timeout)

    allreduce = _front("allreduce", 1, "op", "timeout")
    allreduce_coalesced = _front("allreduce_coalesced", 1)
    reduce = _front("reduce", 1, "root", "op", "timeout")
    reduce_scatter = _front("reduce_scatter", 2, "op", "timeout")
    broadcast = _front("broadcast", 1, "root", "timeout")
    allgather = _front("allgather", 2, "timeout")
    allgather_coalesced = _front("allgather_coalesced", 2)
    gather = _front("gather", 2, "root", "timeout")
    scatter = _front("scatter", 2, "root", "timeout")
    alltoall = _front("alltoall", 2, "timeout")
    barrier = _front("barrier", 0, "timeout")
    send = _front("send", None)
    recv = _front("recv", None)

    # PyTorch 2.13 renamed these.
    all_gather_single = _allgather_base = _front("all_gather_single", 2)
    reduce_scatter_single = _reduce_scatter_base = _front("reduce_scatter_single", 2)
    all_to_all_single = alltoall_base = _front("all_to_all_single", 4, "timeout")
    all_gather_single_coalesced = _front("all_gather_single_coalesced", 2)
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    reduce_scatter_single_coalesced = _front("reduce_scatter_single_coalesced", 2)
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced

    def monitored_barrier(
        self, timeout: timedelta | None = None, wait_all_ranks: bool = False
    ) -> None:
        opts = c10d.BarrierOptions()
        if timeout is not None:
            opts.timeout = timeout
        Collectives.monitored_barrier(self, opts, wait_all_ranks)

    # ---- The base class would pass these on to C++ backends, and this group has none. ----

    supports_splitting = False

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]

    def _get_backend(self, device: torch.device) -> Any:
        return self if device.type == "cpu" else super()._get_backend(device)

    def _set_default_timeout(self, timeout: timedelta) -> None:
        self.set_timeout(timeout)

    def name(self) -> str:
        return self._backend_name

    _get_backend_name = name

    def getBackendName(self) -> str:
        """For C++, which would take a group that is called "gloo" for Gloo's class."""
        return "lccl"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def get_group_store(self) -> c10d.Store:
        return self._store  # type: ignore[no-any-return]
