"""Gives a distributed job's CPU client LCCL's collectives instead of Gloo's."""

import atexit
import functools
import os
import sys
import warnings
from typing import Any
from weakref import WeakKeyDictionary

import jax
from jax._src import cache_key, distributed, xla_bridge
from jax._src.interpreters import pxla

from lccl import _native as native
from lccl._channel import unique_id
from lccl._communicator import Communicator
from lccl._jax import float16
from lccl._jax.groups import Groups
from lccl._library import TIMEOUT, Error

LEAST_JAX = (0, 9)
ID_KEY = "lccl/id"
ID_PATIENCE = 120  # seconds, unless LCCL_INIT_TIMEOUT is set

_groups: WeakKeyDictionary[Any, Groups] = WeakKeyDictionary()  # by client

# XLA never forgets a group, and files it under the address of its collectives. So none is freed.
_every_collectives: list[object] = []


def replace(path: str) -> None:
    """`path` is the adapter's forwarding library."""
    make = functools.partial(_make_client, path)
    xla_bridge.register_backend_factory("cpu", make, priority=0, fail_quietly=False)


def _make_client(path: str) -> Any:
    job = distributed.global_state
    if job.client is None or job.num_processes == 1:
        return xla_bridge.make_cpu_client()
    if reason := _obstacle(path):
        message = f"lccl-run started this job, but JAX RUNS WITHOUT LCCL: {reason}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        return xla_bridge.make_cpu_client()

    if not _every_collectives:
        _connect_before_first_calls()
        _keep_cached_programs_apart()
        atexit.register(_abort_after_exception)
        if jax.__version_info__ >= float16.LEAST_JAX:
            float16.register()
    collectives = jax._src.lib._jax.make_mpi_collectives()
    _every_collectives.append(collectives)
    # This comes first, as it waits for late processes for as long as the program has told JAX to.
    client = xla_bridge.make_cpu_client(collectives)
    world = _meet(job.client, job.process_id, job.num_processes)
    native.jax_set_world(world.rank, world.size)
    collectives.Init()
    _groups[client] = Groups(world)
    return client


def _obstacle(path: str) -> str | None:
    if jax.__version_info__ < LEAST_JAX:
        return f"LCCL needs JAX {LEAST_JAX[0]}.{LEAST_JAX[1]} or later, not {jax.__version__}"
    if not hasattr(getattr(pxla, "UnloadedMeshExecutable", None), "build_unsafe_call"):
        return f"JAX {jax.__version__} runs its programs in a way that LCCL does not know"
    if not native.jax_attach(os.fsencode(path)):
        return f"jaxlib did not load {path} when it was imported"
    return None


def _meet(store: Any, rank: int, size: int) -> Communicator:
    """Process 0 passes an id through the store of JAX's coordinator."""
    patience = float(os.environ.get("LCCL_INIT_TIMEOUT", "").strip() or ID_PATIENCE)
    try:
        if rank == 0:
            store.key_value_set_bytes(ID_KEY, id := unique_id())
        else:
            id = store.blocking_key_value_get_bytes(ID_KEY, int(patience * 1000))
        return Communicator(rank, size, id=id)
    except RuntimeError as error:
        is_late = not isinstance(error, Error) or error.code == TIMEOUT
        hint = ". Did lccl-run start every process?" if is_late else ""
        raise Error(f"LCCL: {error}{hint}") from error


def _connect_before_first_calls() -> None:
    """JAX calls this method once for each compiled program, before it first runs."""
    build = pxla.UnloadedMeshExecutable.build_unsafe_call

    @functools.wraps(build)
    def build_unsafe_call(program: Any) -> Any:
        if groups := _groups.get(program.backend):
            groups.connect(program.backend, program.xla_executable, [*program.device_list])
        return build(program)

    pxla.UnloadedMeshExecutable.build_unsafe_call = build_unsafe_call


def _keep_cached_programs_apart() -> None:
    """XLA compiles a program differently for LCCL than for Gloo, and JAX's cache does not know."""
    module: Any = cache_key
    programs_hook = module.custom_hook
    module.custom_hook = lambda: programs_hook() + "lccl"


def _abort_after_exception() -> None:
    """JAX's own exit handler comes next, and waits for peers that may be waiting for this process."""
    if hasattr(sys, "last_value"):
        for groups in _groups.values():
            groups.abort()
