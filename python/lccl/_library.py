"""The bundled C library, as its headers declare it."""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import c_bool, c_char_p, c_double, c_int, c_int64, c_uint32, c_uint64, c_void_p
from itertools import accumulate
from pathlib import Path
from typing import Any

Function = Callable[..., int]

UNIQUE_ID_BYTES = 128
MAX_RANK_SIZE = 128
ANY_PEER = -1
PARA_CHECK_FAIL = -3
TIMEOUT = -5
STREAM_FAILURE = 500001
SHRINK_WITHOUT_QUORUM = 1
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


class Config(ctypes.Structure):
    """LcalCommConfig, version 1."""

    _fields_ = (
        ("size", c_uint32),
        ("version", c_uint32),
        ("id", c_char_p),
        ("address", c_char_p),
        ("listenSocket", c_int),
        ("instanceId", c_uint64),
        ("secret", c_char_p),
        ("windowBytes", c_uint64),
        ("initTimeout", c_double),
        ("timeout", c_double),
        ("tlsCaFile", c_char_p),
        ("tlsCertificateFile", c_char_p),
        ("tlsKeyFile", c_char_p),
        ("tlsKeyPassword", c_void_p),
        ("tlsContext", c_void_p),
    )


class CommArgs(ctypes.Structure):
    """LcalCommArgs."""

    _fields_ = (
        ("rank", c_int),
        ("localRank", c_int),
        ("rankSize", c_int),
        ("localRankSize", c_int),
        ("extraFlag", c_uint32),
        ("peerMems", c_void_p * MAX_RANK_SIZE),
    )


_library = ctypes.CDLL(str(Path(__file__).with_name("liblcal.so")))


def _declare(name: str, *parameters: Any, result: Any = c_int) -> Callable[..., Any]:
    function = _library[name]
    function.argtypes = parameters
    function.restype = result
    return function


def _queued(name: str, *parameters: Any) -> Function:
    """A call that ends with a communicator and a stream."""
    return _declare(name, *parameters, c_void_p, c_void_p)


_pointer = c_void_p
_last_error = _declare("LcalGetLastError", result=c_char_p)

get_unique_id = _declare("LcalGetUniqueId", _pointer, c_int)
init_by_config = _declare("LcalCommInitRankConfig", c_int, c_int, _pointer, _pointer)
init_by_domain = _declare(
    "LcalCommInitRankWithCustDomainSize", c_int, c_int, c_int, c_int, _pointer, c_bool
)
split = _declare("LcalCommSplit", _pointer, c_int, c_int, _pointer)
shrink = _declare("LcalCommShrinkWithFlags", _pointer, c_uint32, _pointer)
get_comm_args = _declare("LcalGetCommArgsHost", _pointer, _pointer)
get_async_error = _declare("LcalCommGetAsyncError", _pointer, _pointer)
abort = _declare("LcalCommAbort", _pointer)
destroy = _declare("LcclCommDestroy", _pointer)

malloc = _declare("aclrtMalloc", _pointer, ctypes.c_size_t, c_int)
free = _declare("aclrtFree", _pointer)
create_stream = _declare("aclrtCreateStream", _pointer)
destroy_stream = _declare("aclrtDestroyStream", _pointer)
query_stream = _declare("aclrtStreamQuery", _pointer, _pointer)
synchronize = _declare("aclrtSynchronizeStreamWithTimeout", _pointer, c_int)

barrier = _queued("LcclBarrier")
broadcast = _queued("LcclBroadcast", _pointer, c_int64, c_int, c_int)
all_reduce = _queued("LcclAllReduce", _pointer, _pointer, c_int64, c_int, c_int)
reduce = _queued("LcclReduce", _pointer, _pointer, c_int64, c_int, c_int, c_int)
reduce_scatter = _queued("LcclReduceScatter", _pointer, _pointer, c_int64, c_int, c_int)
reduce_scatter_v = _queued("LcclReduceScatterV", *[_pointer] * 4, c_int64, c_int, c_int)
all_gather = _queued("LcclAllGather", _pointer, _pointer, c_int64, c_int)
all_gather_v = _queued("LcclAllGatherV", _pointer, c_int64, *[_pointer] * 3, c_int)
gather = _queued("LcclGather", _pointer, _pointer, c_int64, c_int, c_int)
scatter = _queued("LcclScatter", _pointer, _pointer, c_int64, c_int, c_int)
all_to_all = _queued("LcclAlltoAll", _pointer, _pointer, c_int64, c_int)
all_to_all_v = _queued("LcclAlltoAllV", *[_pointer] * 6, c_int)
send = _queued("LcclSend", _pointer, c_int64, c_int, c_int, c_int)
receive = _queued("LcclRecvFrom", _pointer, c_int64, c_int, c_int, c_int, _pointer)


def last_error() -> str:
    """Why this thread's last call failed."""
    return str(_last_error().decode(errors="replace"))


def check(code: int) -> None:
    if code:
        raise Error(last_error(), code)


def as_int(name: str, value: int) -> int:
    """ctypes would drop the high bits, and the library would then see a valid value."""
    if not -(2**31) <= value < 2**31:
        raise ValueError(f"{name} is {value}, which does not fit in 32 bits")
    return value


def blocks(counts: Sequence[int], ranks: int, total: int) -> tuple[Any, Any]:
    """The counts and displacements of uneven blocks that lie end to end, and fill a buffer."""
    if len(counts) != ranks or sum(counts) != total or min(counts) < 0:
        raise ValueError(
            f"blocks of {list(counts)} elements do not divide {total} elements among {ranks} ranks"
        )
    array = c_int64 * ranks
    return array(*counts), array(0, *accumulate(counts[:-1]))


def block(ranks: int, total: int) -> int:
    """The count of each of the equal blocks that fill a buffer."""
    if total % ranks:
        raise ValueError(f"{total} elements cannot be divided equally among {ranks} ranks")
    return total // ranks
