"""What else the host takes from a program's OpenCL C, so that it is defined only there."""

import ctypes
import struct
from collections.abc import Callable

from ...opencl.programs import Kernel
from .structs import _number, _type


def macro_value(kernel: Kernel, name: str) -> int:
    """Of a header that many programs include, whose launchers would otherwise all have to define it."""
    return _number(kernel.source, name)


def packer(kernel: Kernel, name: str, *fields: str) -> Callable[..., bytes]:
    """`pack` for a flat struct that changes at every call. It takes `fields`, with arrays spread out."""
    kinds = dict(_type(kernel.source, name)._fields_)
    if tuple(kinds) != fields:
        raise TypeError(f"{name} has the fields {', '.join(kinds)}, not {', '.join(fields)}")
    codes = [
        each._type_._type_ * each._length_ if issubclass(each, ctypes.Array) else each._type_
        for each in kinds.values()
    ]
    widest = max("".join(codes), key=struct.calcsize)
    return struct.Struct(f"{''.join(codes)}0{widest}").pack  # the last pads it as C does
