"""Choosing the compression of one process group."""

import torch
import torch.distributed as dist

from lccl._channel import Compression
from lccl._torch.collectives import Collectives


def set_compression(compression: Compression, group: dist.ProcessGroup | None = None) -> None:
    """The group's later large sums travel between hosts in this lossy format. All its ranks must
    agree. Without a group it is the default one. A rank outside the group does nothing."""
    group = group or dist.distributed_c10d._get_default_group()
    if dist.get_rank(group) < 0:
        return
    backend = group._get_backend(torch.device("cpu"))
    if not isinstance(backend, Collectives):
        raise TypeError(f"the group runs on {dist.get_backend(group)}, and not on LCCL")
    backend._order.catch_up(reads=True)
    backend._channel.set_compression(compression)
