"""Lets a program ask a Work how it stands, after the Work has passed through PyTorch's C++.

PyTorch hands the program a holder, which passes on `wait` and `get_future` and answers the rest by
itself: `is_completed` would be false for ever. So those methods are replaced by ones that first
look for one of our Works inside. They call the holder's `get_future`, and ours sees who asks.
"""

import functools
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
import torch.distributed as dist

QUESTIONS = (
    "is_completed",
    "is_success",
    "exception",
    "result",
    "synchronize",
    "source_rank",
    "_source_rank",
)
UNKNOWN_OPERATION = 100  # the type of any holder; the Works of C++ backends have their own


class _Search(threading.local):
    found: list[Any] | None = None  # a list while this thread looks inside a holder


_search = _Search()


def answer(work: object) -> Any:
    """For our `get_future`: a future to return at once if it is being looked for, or else None."""
    if _search.found is None:
        return None
    _search.found.append(work)
    return torch.futures.Future()


def _inside(holder: Any) -> Any:
    is_plain = type(holder) is dist.Work
    if not is_plain or int(holder._get_op_type()) != UNKNOWN_OPERATION:
        return None
    found: list[Any] = []
    _search.found = found
    try:
        with suppress(RuntimeError):  # another backend's Work need not have a future
            holder.get_future()
    finally:
        _search.found = None
    return found[0] if found else None


def _passing_on(name: str, original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def method(holder: Any) -> Any:
        work = _inside(holder)
        return original(holder) if work is None else getattr(work, name)()

    return method


@functools.cache
def see_through() -> None:
    for name in QUESTIONS:
        setattr(dist.Work, name, _passing_on(name, getattr(dist.Work, name)))
