"""A user's C parameter list, and the Python arguments that fit it."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...errors import ArgumentError, DTypeError
from ...opencl.runtime import Argument
from ...opencl.tensor import Tensor
from ..launch import expect_tensor

# For each type: that of a number, and the dtypes of the Tensors that it may point to.
_TYPES: dict[str, tuple[Any, tuple[str, ...]]] = {
    "float": (np.float32, ("float32",)),
    "double": (np.float64, ("float64",)),
    "half": (None, ("float16",)),
    "bf16": (None, ("bfloat16",)),
    "char": (np.int8, ("int8",)),
    "uchar": (np.uint8, ("uint8", "bool")),
    "short": (np.int16, ("int16",)),
    "ushort": (np.uint16, ("int16",)),
    "int": (np.int32, ("int32",)),
    "uint": (np.uint32, ("int32",)),
    "long": (np.int64, ("int64",)),
    "ulong": (np.uint64, ("int64",)),
}
_QUALIFIERS = {"const", "__global", "global", "restrict", "__restrict", "__restrict__", "*"}


class CParameter(NamedTuple):
    name: str
    type: str
    is_pointer: bool
    is_written: bool

    @property
    def declaration(self) -> str:
        if not self.is_pointer:
            return f"{self.type} {self.name}"
        return f"{'' if self.is_written else 'const '}__global {self.type} *{self.name}"


def parse_parameters(text: str) -> list[CParameter]:
    parameters = [_parse(each) for each in text.split(",")]
    if not any(each.is_pointer for each in parameters):
        raise ArgumentError(f"a kernel needs a Tensor, declared as in 'float *x', and got only {text!r}")
    if any(each.name == "i" for each in parameters):
        raise ArgumentError("no parameter can be called i, which is the index")
    return parameters


def _parse(text: str) -> CParameter:
    words = re.findall(r"\w+|\S", re.sub(r"\bunsigned\s+(?=char|short|int|long)", "u", text))
    named = [word for word in words if word not in _QUALIFIERS]
    is_pointer = "*" in words
    if len(named) != 2 or named[0] not in _TYPES or words.count("*") > 1 or not named[1].isidentifier():
        raise ArgumentError(
            f"cannot read the parameter {text.strip()!r}: write 'float *x', 'const float *x' or 'float a', "
            f"with one of {', '.join(_TYPES)}"
        )
    if not _TYPES[named[0]][is_pointer]:
        raise ArgumentError(f"{text.strip()!r}: no number has that type")
    return CParameter(named[1], named[0], is_pointer, is_pointer and "const" not in words[: words.index("*")])


def bind(parameters: Sequence[CParameter], values: Sequence[Any]) -> list[Argument]:
    if len(values) != len(parameters):
        names = ", ".join(each.name for each in parameters)
        raise ArgumentError(f"expected {len(parameters)} arguments ({names}), got {len(values)}")
    return [
        _tensor(*pair) if pair[0].is_pointer else _number(*pair)
        for pair in zip(parameters, values, strict=True)
    ]


def _tensor(parameter: CParameter, value: Tensor) -> Tensor:
    expect_tensor(parameter.name, value)
    if value.dtype.name not in _TYPES[parameter.type][1]:
        raise DTypeError(
            f"{parameter.name} is declared as {parameter.type} *, and got a {value.dtype} Tensor"
        )
    return value


def _number(parameter: CParameter, value: Any) -> Argument:
    kind = _TYPES[parameter.type][0]
    is_integer = np.issubdtype(kind, np.integer)
    if not isinstance(value, int | np.integer | np.bool_ if is_integer else int | float | np.number):
        raise DTypeError(
            f"{parameter.name} is declared as {parameter.type}, and got a {type(value).__name__}"
        )
    if is_integer and not np.iinfo(kind).min <= value <= np.iinfo(kind).max:
        raise ArgumentError(f"{parameter.name}={value} is out of range for {parameter.type}")
    number: Argument = kind(value)
    return number
