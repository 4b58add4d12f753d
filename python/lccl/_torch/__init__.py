"""The `torch.distributed` backend."""

from typing import Any


def register() -> None:
    """The entry point that `import torch` calls. A failure here would break that import for every
    program, so nothing else is loaded until a group is made."""
    import torch.distributed as dist

    if dist.is_available():
        dist.Backend.register_backend("lccl", _make_group, extended_api=True, devices=["cpu"])


def _make_group(options: Any, _backend_options: object) -> Any:
    from lccl._torch.group import ProcessGroupLCCL

    return ProcessGroupLCCL(options.store, options.group_rank, options.group_size, options.timeout)
