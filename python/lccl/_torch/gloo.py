"""LCCL_REPLACE_GLOO: requests for Gloo run on LCCL, and keep the name that they asked for.

Programs and PyTorch itself decide things by that name, such as where a tensor belongs. Every group
is made by one function of PyTorch's, so that is what we wrap.
"""

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from lccl._torch import IN_PLACE_OF_GLOO, has_backends, make, refusal


def _stay_on_gloo(reason: str) -> None:
    message = f"LCCL_REPLACE_GLOO is set, but THIS JOB RUNS ON GLOO: {reason}"
    warnings.warn(message, RuntimeWarning, stacklevel=1)


def _substitute(requested: str) -> str | None:
    """The backend to make instead, if any."""
    backends = dist.distributed_c10d.BackendConfig(requested).get_device_backend_map()  # type: ignore[arg-type]
    if backends.get("cpu") != "gloo":
        return None
    others = [
        f"{device}:{name}"
        for device, name in backends.items()
        if device != "cpu" and (name != "gloo" or getattr(torch, device).is_available())
    ]
    if others and not has_backends():
        _stay_on_gloo(f"the group also has {', '.join(others)}, which needs PyTorch 2.14")
        return None
    return ",".join(["cpu:lccl", *others]) if others else IN_PLACE_OF_GLOO


def _replacing(make_group: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(make_group)

    @functools.wraps(make_group)
    def make_on_lccl(*given: Any, **named: Any) -> Any:
        call = signature.bind(*given, **named)
        requested = call.arguments["backend"]
        if not (substitute := _substitute(requested)):
            return make_group(*given, **named)
        call.arguments["backend"] = substitute
        group, store = make_group(*call.args, **call.kwargs)
        world = dist.distributed_c10d._world
        if group in world.pg_map:
            world.pg_map[group] = requested, store
            world.pg_backend_config[group] = str(dist.distributed_c10d.BackendConfig(requested))
        return group, store

    return make_on_lccl


def replace() -> None:
    module = dist.distributed_c10d
    make_group = getattr(module, "_new_process_group_helper", None)
    if reason := refusal():
        _stay_on_gloo(reason)
    elif not make_group or "backend" not in inspect.signature(make_group).parameters:
        _stay_on_gloo(
            f"PyTorch {torch.__version__} makes its groups in a way that LCCL does not know"
        )
    else:
        maker = functools.partial(make, name="gloo")
        dist.Backend.register_backend(IN_PLACE_OF_GLOO, maker, extended_api=True, devices=["cpu"])
        module._new_process_group_helper = _replacing(make_group)
