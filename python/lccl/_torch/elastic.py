"""What `reconfigure` needs: handles by which any set of processes can meet, and new rank numbers."""

import ctypes
import functools
import secrets
import struct
from collections.abc import Collection
from typing import Any

import torch
from torch._C import _distributed_c10d

from lccl._channel import unique_id

c10d: Any = _distributed_c10d


class Handles:
    """A handle holds a unique id that its process has made, and the new group uses its first
    member's. So the ranks need no store, and may lose whichever of them kept one."""

    def __init__(self) -> None:
        self._prefix = f"lccl:{secrets.token_hex(8)}:"
        self._unused_id: bytes | None = None

    def own(self) -> str:
        self._unused_id = self._unused_id or unique_id()
        return self._prefix + self._unused_id.hex()

    def choose(self, handles: Collection[str]) -> tuple[bytes, int, int]:
        """The id, this process's rank, and the size. A list is in rank order."""
        ordered = list(handles) if isinstance(handles, list) else sorted(handles)
        own = [rank for rank, handle in enumerate(ordered) if handle.startswith(self._prefix)]
        if not all(handle.startswith("lccl:") for handle in ordered):
            raise ValueError("every handle must come from an LCCL group")
        if len(own) != 1 or len(set(ordered)) != len(ordered):
            raise ValueError("the handles must have this rank's, and each only once")
        id = bytes.fromhex(ordered[0].rpartition(":")[2])
        if id == self._unused_id:
            self._unused_id = None
        return id, own[0], len(ordered)


def _address_of(backend: Any) -> int:
    group, kind = c10d.ProcessGroup(c10d.HashStore(), 0, 1), c10d.ProcessGroup.BackendType.CUSTOM
    group._register_backend(torch.device("cpu"), kind, backend)
    return int(group._backend_id(kind))


@functools.cache
def _offset_of_rank() -> int:
    marks, searched_bytes = (0x1234567, 0x7654321), 64
    probe = c10d.Backend(*marks)
    offset = ctypes.string_at(_address_of(probe), searched_bytes).find(struct.pack("ii", *marks))
    if offset < 0:
        raise RuntimeError(f"LCCL cannot renumber the ranks of PyTorch {torch.__version__}")
    return offset


def renumber(backend: Any, rank: int, size: int) -> None:
    """PyTorch's C++, such as DDP's averaging, reads the rank and the size from two fields of the
    backend. Its own backends assign them, but Python has no way to, other than this."""
    ctypes.memmove(_address_of(backend) + _offset_of_rank(), struct.pack("ii", rank, size), 8)
