"""The front for PyTorch 2.14 and later: a c10d backend, which calls reach through the dispatcher."""

# PyTorch's stubs lack a backend's calls, and make its properties read-only.
# mypy: disable-error-code="override, misc"

import functools
import os
import weakref
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

import torch
from torch._C import _distributed_c10d

from lccl._library import Error
from lccl._torch import elastic, holders, views
from lccl._torch.collectives import Collectives
from lccl._torch.meeting import join, meet
from lccl._torch.tracing import untraced
from lccl._torch.work import BackendError, Finished

c10d: Any = _distributed_c10d


def _our_backend(group: Any) -> "BackendLCCL | None":
    cpu = torch.device("cpu")
    backend = group._get_backend(cpu) if cpu in group._device_types else None
    return backend if isinstance(backend, BackendLCCL) else None


@functools.cache
def _name_groups() -> None:
    """PyTorch calls a group "custom" unless the backend is its own, and chooses devices by name."""
    original = c10d.ProcessGroup.name

    def name(group: Any) -> str:
        backend = _our_backend(group)
        return str(backend.name() if backend and original(group) == "custom" else original(group))

    c10d.ProcessGroup.name = c10d.ProcessGroup._get_backend_name = name


@functools.cache
def _spare_outsiders() -> None:
    """PyTorch crashes if a Python backend answers a split with None, so we answer before it asks."""
    original = c10d.ProcessGroup.split_group

    def split_group(group: Any, ranks: Sequence[int], *given: Any, **named: Any) -> Any:
        if _our_backend(group) and ranks and group.rank() not in ranks:
            return None
        return original(group, ranks, *given, **named)

    c10d.ProcessGroup.split_group = split_group


@functools.cache
def _go_unwrapped() -> None:
    """TORCH_DISTRIBUTED_DEBUG=DETAIL puts a backend behind a wrapper that compares the ranks' calls.
    That cannot reach a Python backend, and the library compares them anyway."""
    module: Any = torch.distributed.distributed_c10d
    original = module._create_process_group_wrapper

    def wrap(wrapped_pg: Any, *given: Any, **named: Any) -> Any:
        is_ours = isinstance(wrapped_pg, BackendLCCL)
        return wrapped_pg if is_ours else original(wrapped_pg, *given, **named)

    module._create_process_group_wrapper = wrap


@untraced
class BackendLCCL(Collectives, c10d.Backend):
    # PyTorch crashes on reading any of these that a class leaves out.
    supports_splitting = supports_reconfigure = True
    supports_coalescing = supports_time_estimate = supports_shrinking = supports_window = False

    def __init__(self, rank: int, size: int, timeout: timedelta, name: str) -> None:
        """It has no ranks to talk to until `meet` or `reconfigure`."""
        c10d.Backend.__init__(self, rank, size)
        holders.see_through()
        views.let_through()
        _name_groups()
        _spare_outsiders()
        _go_unwrapped()
        self._timeout = timeout
        self._name = name
        self._group: Any = lambda: None
        self._handles = elastic.Handles()

    @classmethod
    def make(cls, options: Any, name: str) -> "BackendLCCL":
        backend = cls(options.group_rank, options.group_size, options.timeout, name)
        backend._group = weakref.ref(options.process_group)
        if not options.enable_reconfigure:
            backend.meet(options.store)
        return backend

    def meet(self, store: Any) -> None:
        self._start(meet(store, self.rank(), self.size(), self._timeout), self._timeout)

    def __getattr__(self, name: str) -> Any:
        if name in ("_channel", "_order", "_completer"):
            raise BackendError("the group has no members yet; call reconfigure first")
        raise AttributeError(name)

    def getBackendName(self) -> str:
        return self._name

    @property
    def options(self) -> Any:
        return c10d.Backend.Options(self._name, self._timeout)

    def _set_default_timeout(self, timeout: timedelta) -> None:
        self.set_timeout(timeout)

    def _set_sequence_number_for_group(self) -> None:
        """The library numbers the calls itself."""

    def _set_group_uid(self, name: str) -> None:
        """The group is complete by now. Recording costs microseconds, so it must be asked for."""
        super()._set_group_uid(name)
        size = os.environ.get("TORCH_FR_BUFFER_SIZE") or os.environ.get(
            "TORCH_NCCL_TRACE_BUFFER_SIZE"
        )
        if size and size != "0" and self._group():
            self._recorder = c10d.FlightRecorderHook.attach(self._group())

    def split(self, store: Any, ranks: Sequence[int], opts: Any) -> "BackendLCCL":
        """As in Gloo, only the members take part."""
        part = BackendLCCL(list(ranks).index(self.rank()), len(ranks), opts._timeout, self._name)
        part.meet(store)
        return part

    # ---- Elastic groups ----

    def get_reconfigure_handle(self) -> str:
        return self._handles.own()

    def reconfigure(self, opts: Any) -> Finished:
        id, rank, size = self._handles.choose(opts.handles)
        with suppress(Error):  # the old group's failure is why the program is here
            self.shutdown()
        self._start(join(id, rank, size, opts.timeout or self._timeout), self._timeout)
        self.set_timeout(self._timeout)
        elastic.renumber(self, rank, size)
        return Finished([])

    def abort(self) -> None:
        if "_channel" in vars(self):
            super().abort()

    def shutdown(self) -> None:
        if "_channel" in vars(self):
            super().shutdown()
