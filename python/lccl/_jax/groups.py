"""A communicator for each group of devices that XLA's collectives use.

When a device first uses a group, XLA splits MPI's world, and tells only the group's first device
and this one's place. A real split would need every process to make the same splits in the same
order. They do not if a mesh leaves some out, or a branch is taken by only some, and would then hang
or sum over the wrong devices. So we read the groups from each program before it runs, and XLA is
made to ask for a new one while it is the only one on offer. Its members join a communicator on a
thread of their own, since processes may come to their groups in different orders.
"""

import functools
import threading
import zlib
from array import array
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from jax._src import compiler
from jax._src.lib import xla_client

from lccl import _native as native
from lccl._channel import start_thread, unique_id
from lccl._communicator import Communicator
from lccl._jax import hlo

# A small program that uses the group of all its replicas; the adapter ignores its call.
# XLA would drop a sum over just one.
FIRST_USE = """
func.func @main() -> tensor<{size}xi32> {{
  %mine = stablehlo.constant dense<0> : tensor<1xi32>
  %all = "stablehlo.all_gather"(%mine)
    {{all_gather_dim = 0 : i64, replica_groups = dense<[{replicas}]> : tensor<1x{size}xi64>}}
    : (tensor<1xi32>) -> tensor<{size}xi32>
  return %all : tensor<{size}xi32>
}}
"""


class Groups:
    def __init__(self, world: Communicator) -> None:
        self._world = world
        self._known: set[tuple[int, ...]] = set()  # by the devices' ids
        self._communicators = [world]
        self._lock = threading.Lock()

    def connect(self, client: Any, executable: Any, devices: Sequence[Any]) -> None:
        """Every process of a program calls this. It waits for none of them."""
        text = "\n".join(module.to_string() for module in executable.hlo_modules())
        for places in hlo.groups_of(text, len(devices)):
            group = [devices[place] for place in places]
            if any(device.process_index == self._world.rank for device in group):
                self._make(client, group)

    def abort(self) -> None:
        for communicator in list(self._communicators):
            communicator.abort()

    def _make(self, client: Any, devices: Sequence[Any]) -> None:
        name = tuple(device.id for device in devices)
        if name in self._known:
            return
        with self._lock:
            if name in self._known:
                return
            owners = [device.process_index for device in devices]
            members = [
                native.jax_make_member(rank, len(owners)) if owner == self._world.rank else 0
                for rank, owner in enumerate(owners)
            ]
            _hand_over(client, devices, members)
            self._known.add(name)
        start_thread("lccl-group", lambda: self._settle(name, owners, members), Future())

    def _settle(self, name: Sequence[int], owners: Sequence[int], members: Sequence[int]) -> None:
        try:
            communicators = self._join(owners, tag=zlib.crc32(array("q", name)) >> 1)
        except Exception as error:  # noqa: BLE001 - the group's first call reports it
            failure = f"processes {list(owners)} could not make a group of their devices: {error}"
            for member in filter(None, members):
                native.jax_settle(member, None, failure)
            return
        self._communicators += communicators
        for communicator in communicators:
            native.jax_settle(members[communicator.rank], communicator._channel.handle, "")

    def _join(self, owners: Sequence[int], tag: int) -> list[Communicator]:
        """Each device of this process is a rank. A lone one needs no pool, which Python would
        refuse to a program that is ending."""
        id = self._share_id(sorted(set(owners)), tag)
        first, *others = (rank for rank, owner in enumerate(owners) if owner == self._world.rank)
        join = functools.partial(Communicator, size=len(owners), id=id)
        with ThreadPoolExecutor(len(owners)) as threads:
            joining = threads.map(join, others)
            return [join(first), *joining]

    def _share_id(self, processes: Sequence[int], tag: int) -> bytes:
        """It waits for the late as a collective does, and notices the dead, which init would not."""
        leader, *others = processes
        if self._world.rank != leader:
            self._world.send(b"", leader, tag=tag)
            self._world.recv(received := bytearray(native.UNIQUE_ID_BYTES), leader, tag=tag)
            return bytes(received)
        for process in others:
            self._world.recv(bytearray(), process, tag=tag)
        id = unique_id()
        for process in others:
            self._world.send(id, process, tag=tag)
        return id


def _hand_over(client: Any, devices: Sequence[Any], members: Sequence[int]) -> None:
    size = len(devices)
    options = compiler.get_compile_options(size, 1, np.array(devices).reshape(size, 1))
    text = FIRST_USE.format(replicas=list(range(size)), size=size)
    program = client.compile_and_load(text, xla_client.DeviceList(tuple(devices)), options)
    by_key = array("Q", members)
    native.jax_offer(devices[0].id, by_key, size)
    try:
        for result in program.execute_sharded([]).disassemble_into_single_device_arrays()[0]:
            result.block_until_ready()
    finally:
        native.jax_offer(0, None, 0)
