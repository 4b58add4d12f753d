"""Collective communication for CPUs.

PyTorch programs need no import: `init_process_group("lccl")` finds the backend. The names here are
the direct interface, and `set_compression` for PyTorch's groups.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Communicator", "Error", "Request", "empty", "set_compression", "unique_id"]

if TYPE_CHECKING:
    from lccl._channel import Request, unique_id
    from lccl._communicator import Communicator
    from lccl._library import Error
    from lccl._memory import empty
    from lccl._torch.compression import set_compression
else:
    _HOMES = {
        "Communicator": "_communicator",
        "Error": "_library",
        "Request": "_channel",
        "empty": "_memory",
        "set_compression": "_torch.compression",
        "unique_id": "_channel",
    }

    # Every `import torch` imports this package, so the C library is loaded only on first use.
    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("lccl")
        if name not in _HOMES:
            raise AttributeError(f"module 'lccl' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"lccl.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
