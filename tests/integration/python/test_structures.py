"""The ctypes structures, against what a C compiler makes of the headers."""

import ctypes
import subprocess
from pathlib import Path

import pytest
from lccl import _library as library

INCLUDE = Path(__file__).parents[3] / "include"


@pytest.mark.parametrize(
    ("structure", "name"), [(library.Config, "LcalCommConfig"), (library.CommArgs, "LcalCommArgs")]
)
def test_a_structure_has_the_layout_of_its_header(structure: type, name: str) -> None:
    claims = [f"sizeof({name}) == {ctypes.sizeof(structure)}"]
    for field, _ in structure._fields_:
        member = getattr(structure, field)
        claims.append(f"offsetof({name}, {field}) == {member.offset}")
        claims.append(f"sizeof((({name} *)0)->{field}) == {member.size}")
    source = "#include <lcal_ext.h>\n" + "".join(f'_Static_assert({c}, "{c}");\n' for c in claims)
    compiler = ["cc", "-fsyntax-only", f"-I{INCLUDE}", "-xc", "-"]
    result = subprocess.run(compiler, input=source, text=True, capture_output=True, check=False)
    assert result.returncode == 0, result.stderr
