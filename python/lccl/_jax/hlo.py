"""Finds the groups of devices in the text of a compiled XLA program (HLO)."""

import math
import re
from typing import Any

import numpy as np

from lccl._library import Error

MAX_COUNT = 2**32 - 1  # XLA drops the higher bits of a count that it passes to MPI

COLLECTIVE = re.compile(
    r"^(?P<start> *(?:ROOT )?)(?P<name>\S+) = (?P<result>[^\"\n]*?) "
    r"(?P<kind>all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute)"
    r"\((?P<operands>[^)]*)\)(?P<attributes>.*)",
    re.MULTILINE,
)
ARRAY = re.compile(r"[a-z]+(?P<bits>\d*)\w*\[(?P<sizes>[\d,]*)\]")

# XLA writes groups in three ways. These are the same two groups:
#   {{0,2},{1,3}}      [2,2]<=[2,2]T(1,0)      mesh['x'=2,'y'=2] {'x'}
LISTED = re.compile(r"replica_groups=\{(?P<groups>(\{[\d,]*\},?)*)\}")
IOTA = re.compile(r"replica_groups=\[\d+,(?P<size>\d+)\]<=(?P<ids>\[[\d,]+\](T\([\d,]+\))?)")
MESH = re.compile(
    r"replica_groups=mesh\[(?P<axes>[^\]]*)\](, device_ids=\((?P<ids>\S+)\))? \{(?P<along>[^}]*)\}"
)


def groups_of(text: str, devices: int) -> list[tuple[int, ...]]:
    """Sorted. A group's members are places in the program's list of devices."""
    found: set[tuple[int, ...]] = set()
    for collective in COLLECTIVE.finditer(text):
        attributes = collective["attributes"].partition('"')[0]  # quotes hold the user's names
        groups = _groups_in(attributes) or [list(range(devices))]
        _check_length(collective["kind"], collective["result"], len(groups[0]))
        found.update(map(tuple, groups))
    return sorted(found)


def _check_length(kind: str, result: str, members: int) -> None:
    for array in ARRAY.finditer(result):
        count = math.prod(_numbers(array["sizes"]))
        if kind == "all-gather":
            count //= members
        elif "reduce" not in kind:  # these count bytes
            count *= math.ceil(int(array["bits"] or 8) / 8)
        if count > MAX_COUNT:
            raise Error(
                f"XLA cannot pass LCCL the {kind} of {array[0]}, whose count is over {MAX_COUNT}; "
                "divide the array"
            )


def _groups_in(attributes: str) -> Any:
    """None or an empty list stands for all devices."""
    if listed := LISTED.search(attributes):
        return [_numbers(group) for group in re.findall(r"\{[\d,]+\}", listed["groups"])]
    if iota := IOTA.search(attributes):
        return _ids(iota["ids"]).reshape(-1, int(iota["size"])).tolist()
    if mesh := MESH.search(attributes):
        return _groups_along(mesh["axes"], mesh["ids"], mesh["along"])
    if "replica_groups=" in attributes:
        raise Error(f"LCCL cannot read this JAX's groups, so run it without lccl-run: {attributes}")
    return None


def _groups_along(axes: str, ids: str | None, along: str) -> Any:
    """In `along`, 'x':(2)4 is the middle one of three axes, of 2, 4 and the rest, that make up x."""
    sizes = {name: int(size) for name, size in re.findall(r"'([^']*)'=(\d+)", axes)}
    total = math.prod(sizes.values())
    strides = {name: math.prod([*sizes.values()][i + 1 :]) for i, name in enumerate(sizes)}
    places = np.arange(total)
    firsts, offsets = places, np.zeros(1, int)
    for name, before, length in re.findall(r"'([^']*)'(?::\((\d+)\)(\d+))?", along):
        size = int(length or sizes[name])
        stride = strides[name] * sizes[name] // (int(before or 1) * size)
        firsts = firsts[firsts // stride % size == 0]
        offsets = np.add.outer(offsets, stride * np.arange(size)).ravel()
    return (_ids(ids) if ids else places)[np.add.outer(firsts, offsets)].tolist()


def _ids(text: str) -> Any:
    """A plain list, or the numbers from 0 in a shape that may be transposed: [2,4]T(1,0)."""
    if not text.startswith("["):
        return np.array(_numbers(text))
    shape, _, order = text.partition("T")
    ids = np.arange(math.prod(_numbers(shape))).reshape(_numbers(shape))
    return (ids.transpose(_numbers(order)) if order else ids).ravel()


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]
