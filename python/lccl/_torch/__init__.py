"""The `torch.distributed` backend. `import torch` imports this module, so it loads little."""

import os
import sys
import warnings
from typing import Any

LEAST_TORCH = "2.8"
IN_PLACE_OF_GLOO = "lccl_for_gloo"  # the backend that gloo.py asks for


def register() -> None:
    """The entry point. A failure here would break `import torch` for every program."""
    import torch.distributed as dist

    if not dist.is_available():
        return
    dist.Backend.register_backend("lccl", make, extended_api=True, devices=["cpu"])
    setting = os.environ.get("LCCL_REPLACE_GLOO", "").strip().lower()
    if setting in ("1", "true", "on", "yes"):
        from lccl._torch import gloo

        gloo.replace()
    elif setting not in ("", "0", "false", "off", "no"):
        warnings.warn(f"LCCL_REPLACE_GLOO={setting} is ignored; use 1 or 0", stacklevel=1)


def _is_torch_at_least(version: str) -> bool:
    import torch

    return tuple(map(int, torch.__version__.split(".")[:2])) >= tuple(map(int, version.split(".")))


def has_backends() -> bool:
    """Whether a Python class can be a backend, and not only a whole process group."""
    return _is_torch_at_least("2.14")


def refusal() -> str | None:
    import torch

    if _is_torch_at_least(LEAST_TORCH):
        return None
    return f"LCCL needs PyTorch {LEAST_TORCH} or later, and this is {torch.__version__}"


def make(options: Any, _backend_options: object, name: str = "lccl") -> Any:
    if reason := refusal():
        raise RuntimeError(reason)
    if has_backends():
        from lccl._torch.backend import BackendLCCL

        return BackendLCCL.make(options, name)

    # PyTorch would drop the others in silence, and does not pass on what was asked for.
    if "," in str(asked := sys._getframe(1).f_locals.get("backend")):
        raise ValueError(f"'{asked}' mixes backends, which needs PyTorch 2.14; or make two groups")
    from lccl._torch.group import ProcessGroupLCCL

    return ProcessGroupLCCL(options, name)
