"""A compiler pass for float16, which XLA will neither reduce nor gather through MPI.

A reduction is made in float32 instead, as XLA itself does for bfloat16, and a gather moves the bits
as integers. XLA turns 8-bit floats into float16 first, so this serves them too.
"""

import re
from importlib import import_module

from lccl._jax.hlo import COLLECTIVE

SHAPE = r"\w+\[[\d,]*\](?:\{[^}]*\})?"
LEAST_JAX = (0, 10, 2)  # that takes compiler passes


def register() -> None:
    xla = import_module("jax.extend.xla")
    xla.register_hlo_module_transformation(_transform, name="lccl-float16", platforms="cpu")


def _transform(serialized: bytes) -> bytes | None:
    if not re.search(b"all-reduce|reduce-scatter|all-gather", serialized):
        return None
    hlo = import_module("jaxlib._hlo")
    module = hlo.HloModule.from_serialized_hlo_module_proto(serialized)
    if not any(map(_is_refused, COLLECTIVE.finditer(module.to_string()))):
        return None
    options = hlo.HloPrintOptions()
    options.print_large_constants = options.print_operand_shape = True
    text = module.to_string(options)
    reducers = {name for name in map(_reducer_of, COLLECTIVE.finditer(text)) if name}
    text = COLLECTIVE.sub(_rewrite, text)
    for name in reducers:
        text = _add_wide_reducer(text, name)
    return bytes(hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto())


def _is_refused(collective: re.Match[str]) -> bool:
    moves_bytes = collective["kind"] in ("all-to-all", "collective-permute")
    return not moves_bytes and bool(re.search(r"\bf16\[", collective["result"]))


def _reducer_of(collective: re.Match[str]) -> str | None:
    found = re.search(r"to_apply=(%[^\s,]+)", collective["attributes"])
    return found[1] if found and _is_refused(collective) else None


def _retype(text: str, element: str) -> str:
    return re.sub(r"\bf16\[", f"{element}[", text)


def _add_wide_reducer(text: str, name: str) -> str:
    def with_copy(found: re.Match[str]) -> str:
        return f"{found[0]}\n{name}.lccl{_retype(found[1], 'f32')}"

    return re.sub(
        rf"^{re.escape(name)}( \(.*?^\}})", with_copy, text, flags=re.MULTILINE | re.DOTALL
    )


def _rewrite(collective: re.Match[str]) -> str:
    """Puts conversions around it. The last new instruction takes over its name."""
    if not _is_refused(collective):
        return collective[0]
    name, result, attributes = collective.group("name", "result", "attributes")
    element, convert = "u16", "bitcast-convert"
    if reducer := _reducer_of(collective):
        element, convert = "f32", "convert"
        attributes = attributes.replace(f"to_apply={reducer}", f"to_apply={reducer}.lccl")
    lines: list[str] = []

    def add(shape: str, operation: str) -> str:
        lines.append(f"  {name}.lccl{len(lines)} = {shape} {operation}")
        return lines[-1].split()[0]

    operands = re.findall(rf"({SHAPE}) (%[^\s,]+)", collective["operands"])
    inputs = [add(_retype(shape, element), f"{convert}({operand})") for shape, operand in operands]
    call = add(_retype(result, element), f"{collective['kind']}({', '.join(inputs)}){attributes}")
    last = f"{convert}({call})"
    if result.startswith("("):
        outputs = []
        for index, shape in enumerate(re.findall(SHAPE, result)):
            part = add(_retype(shape, element), f"get-tuple-element({call}), index={index}")
            outputs.append(add(shape, f"{convert}({part})"))
        last = f"tuple({', '.join(outputs)})"
    return "\n".join([*lines, f"{collective['start']}{name} = {result} {last}"])
