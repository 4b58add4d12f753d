"""How a group's ranks find each other: rank 0 passes a unique id through PyTorch's store.

A store may outlive a launch, and hold what its ranks left there. So each peer asks for the id under
a random name, and rank 0 answers whatever name it finds until the peer confirms this very id.
"""

import hashlib
import os
import secrets
import time
from datetime import timedelta
from typing import Any

from lccl import _library as library
from lccl._channel import Channel, unique_id
from lccl._torch.work import BackendError

MAX_PAUSE = 0.05  # seconds between rank 0's looks


def _receipt(id: bytes, peer: int) -> str:
    return f"lccl/has/{hashlib.sha256(id).hexdigest()[:16]}/{peer}"


def _hand_out(store: Any, size: int, timeout: timedelta) -> bytes:
    id, deadline, pause = unique_id(), time.monotonic() + timeout.total_seconds(), 0.0002
    answered = dict.fromkeys(range(1, size), "")
    while answered:
        for peer in list(answered):
            if store.check([_receipt(id, peer)]):
                for key in _receipt(id, peer), f"lccl/asks/{peer}", f"lccl/id/{answered.pop(peer)}":
                    store.delete_key(key)
            elif store.check([f"lccl/asks/{peer}"]):
                name = store.get(f"lccl/asks/{peer}").decode()
                if name != answered[peer]:
                    store.set(f"lccl/id/{name}", id)
                    answered[peer], pause = name, 0.0002
        if answered and time.monotonic() > deadline:
            message = f"ranks {list(answered)} have not made the group within {timeout}"
            raise BackendError(message, library.TIMEOUT)
        time.sleep(pause if answered else 0)
        pause = min(1.5 * pause, MAX_PAUSE)
    return id


def _ask(store: Any, rank: int, timeout: timedelta) -> bytes:
    name = secrets.token_hex(8)
    store.set(f"lccl/asks/{rank}", name)
    store.wait([f"lccl/id/{name}"], timeout)
    id: bytes = store.get(f"lccl/id/{name}")
    store.set(_receipt(id, rank), "")
    return id


def join(id: bytes, rank: int, size: int, timeout: timedelta) -> Channel:
    return Channel.join(rank, size, id=id, timeout=timeout.total_seconds(), error_type=BackendError)


def meet(store: Any, rank: int, size: int, timeout: timedelta) -> Channel:
    patience = timedelta(seconds=float(os.environ.get("LCCL_INIT_TIMEOUT") or 0)) or timeout
    id = _hand_out(store, size, patience) if rank == 0 else _ask(store, rank, patience)
    return join(id, rank, size, timeout)
