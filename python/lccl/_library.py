"""The C library's constants and errors, and checks of the numbers that go to it."""

from array import array
from collections.abc import Sequence
from itertools import accumulate
from typing import TypeVar

from lccl._native import last_error

T = TypeVar("T")

ANY_PEER = -1
PARA_CHECK_FAIL = -3
TIMEOUT = -5
STREAM_FAILURE = 500001
MAX_SECONDS = 1e9  # of a timeout
STREAM_NOT_FINISHED = 507046

INT8, INT16, INT32, FP16, FP32, INT64, UINT64, UINT8, UINT16, UINT32, FP64, BFP16 = range(12)
SUM, PROD, MAX, MIN = range(4)
AVG, BAND, BOR, BXOR = range(64, 68)


class Error(RuntimeError):
    """A call that the library refused, or that failed. `code` is the C result code."""

    __module__ = "lccl"

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


def check(code: int) -> None:
    if code:
        raise Error(last_error(), code)


def checked(outcome: tuple[int, T]) -> T:
    """What a call has made, unless it has failed."""
    check(outcome[0])
    return outcome[1]


def as_int(name: str, value: int) -> int:
    """C would drop the high bits, and the library would then see a valid value."""
    if not -(2**31) <= value < 2**31:
        raise ValueError(f"{name} is {value}, which does not fit in 32 bits")
    return value


def blocks(counts: Sequence[int], ranks: int, total: int) -> tuple["array[int]", "array[int]"]:
    """The counts and displacements of uneven blocks that lie end to end, and fill a buffer."""
    if len(counts) != ranks or sum(counts) != total or min(counts) < 0:
        raise ValueError(
            f"blocks of {list(counts)} elements do not divide {total} elements among {ranks} ranks"
        )
    return array("q", counts), array("q", [0, *accumulate(counts[:-1])])


def block(ranks: int, total: int) -> int:
    """The count of each of the equal blocks that fill a buffer."""
    if total % ranks:
        raise ValueError(f"{total} elements cannot be divided equally among {ranks} ranks")
    return total // ranks
