"""Finds the memory behind what the direct interface is given: a tensor, or any Python buffer."""

import sys
from typing import Any, NamedTuple

from lccl import _library as library
from lccl import _native as native


class Element(NamedTuple):
    """How the library sees a type: as `parts` values of one of its own."""

    name: str
    type: int
    parts: int
    operators: dict[str, int]


FOR_COMPLEX = {"sum": library.SUM, "avg": library.AVG}
FOR_FLOATS = FOR_COMPLEX | {"prod": library.PROD, "max": library.MAX, "min": library.MIN}
BITWISE = {"band": library.BAND, "bor": library.BOR, "bxor": library.BXOR}
FOR_INTEGERS = FOR_FLOATS | BITWISE
FOR_BOOL = BITWISE | {
    "sum": library.MAX,
    "prod": library.MIN,
    "max": library.MAX,
    "min": library.MIN,
}

# By the name that NumPy and PyTorch share.
ELEMENTS = {
    element.name: element
    for element in (
        Element("bool", library.UINT8, 1, FOR_BOOL),
        Element("int8", library.INT8, 1, FOR_INTEGERS),
        Element("int16", library.INT16, 1, FOR_INTEGERS),
        Element("int32", library.INT32, 1, FOR_INTEGERS),
        Element("int64", library.INT64, 1, FOR_INTEGERS),
        Element("uint8", library.UINT8, 1, FOR_INTEGERS),
        Element("uint16", library.UINT16, 1, FOR_INTEGERS),
        Element("uint32", library.UINT32, 1, FOR_INTEGERS),
        Element("uint64", library.UINT64, 1, FOR_INTEGERS),
        Element("bfloat16", library.BFP16, 1, FOR_FLOATS),
        Element("float16", library.FP16, 1, FOR_FLOATS),
        Element("float32", library.FP32, 1, FOR_FLOATS),
        Element("float64", library.FP64, 1, FOR_FLOATS),
        Element("complex32", library.FP16, 2, FOR_COMPLEX),
        Element("complex64", library.FP32, 2, FOR_COMPLEX),
        Element("complex128", library.FP64, 2, FOR_COMPLEX),
    )
}


def element_named(name: str, size: int) -> Element:
    """Any other type can be moved, as bytes."""
    return ELEMENTS.get(name) or Element(name, library.UINT8, size, {})


def refuse_operator(element: Element, operator: object) -> ValueError:
    if not element.operators:
        return ValueError(f"LCCL can move {element.name} but not reduce it; convert it first")
    choices = ", ".join(element.operators)
    return ValueError(f"LCCL cannot reduce {element.name} with {operator!r}; use one of {choices}")


def _tell_native(key: object, element: Element) -> None:
    """Lets `native.try_all_reduce` take the type. Complex tensors may be conjugate views."""
    if element.parts == 1:
        native.reductions[key] = {
            name: (element.type, op) for name, op in element.operators.items()
        }


class TensorElements(dict[Any, Element]):
    def __missing__(self, dtype: Any) -> Element:
        self[dtype] = element_named(str(dtype).removeprefix("torch."), dtype.itemsize)
        _tell_native(dtype, self[dtype])
        return self[dtype]


TENSOR_ELEMENTS = TensorElements()

_KINDS = {
    **dict.fromkeys("bhilqn", "int"),
    **dict.fromkeys("BHILQNc", "uint"),
    **dict.fromkeys("efd", "float"),
    **dict.fromkeys(("Zf", "Zd"), "complex"),
}
_NATIVE_ORDER = "@=<" if sys.byteorder == "little" else "@=>"
_format_elements: dict[str, Element] = {}


def _learn_format(view: memoryview) -> Element:
    code = view.format.lstrip(_NATIVE_ORDER)
    if "O" in "".join(code.split(":")[::2]):  # the names of fields stand between colons
        raise TypeError("the buffer holds Python objects, which mean nothing to another process")
    if code in _KINDS:
        name = f"{_KINDS[code]}{8 * view.itemsize}"
    else:
        name = "bool" if code == "?" else f"the format {view.format!r}"
    element = element_named(name, view.itemsize)
    if element.operators:  # other formats do not fix the size: a record may end in padding
        _format_elements[view.format] = element
        _tell_native(view.format, element)
    return element


def _learn_tensor_type(kind: Any) -> None:
    """A wrapper, such as a DTensor, has a `data_ptr` that points at nothing."""
    plain = sys.modules["torch"].Tensor
    if not issubclass(kind, plain) or kind.__torch_dispatch__ is not plain.__torch_dispatch__:
        raise TypeError(f"LCCL takes plain tensors, not {kind.__name__}")
    native.tensor_types.add(kind)


def locate(buffer: Any, written: bool) -> tuple[int, int, Element, object]:
    """The address, the count of the library's values, their type, and what holds them in place."""
    if hasattr(buffer, "data_ptr"):
        if type(buffer) not in native.tensor_types:
            _learn_tensor_type(type(buffer))
        if not (buffer.is_cpu and buffer.is_contiguous()) or buffer.is_conj() or buffer.is_neg():
            raise ValueError("the tensor must be on the CPU, contiguous and not a conjugate view")
        element = TENSOR_ELEMENTS[buffer.dtype]
        return buffer.data_ptr(), buffer.numel() * element.parts, element, buffer
    view = memoryview(buffer)
    if not view.c_contiguous:
        raise ValueError("the buffer must be contiguous, in C order")
    element = _format_elements.get(view.format) or _learn_format(view)
    if written and view.readonly:
        raise ValueError("the buffer for the result is read-only")
    return native.address(view), view.nbytes // (view.itemsize or 1) * element.parts, element, view
