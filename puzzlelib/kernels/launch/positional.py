"""Structs by position. To be replaced by structs.py."""

import struct
from collections.abc import Iterator
from typing import Any


def divisor(value: int) -> tuple[int, int, int]:
    """The fields of a Divisor in include/common.cl. An empty axis, which no kernel walks, counts as 1."""
    value = max(value, 1)
    shift = (value - 1).bit_length()
    return value, (1 << 32) * ((1 << shift) - value) // value + 1, shift


def pack_in_order(*fields: Any) -> bytes:
    """A struct of 32-bit integers, from integers and nested sequences of them in the struct's order."""
    values = [value & 0xFFFFFFFF for value in _flatten(fields)]
    return struct.pack(f"={len(values)}I", *values)


def _flatten(fields: Any) -> Iterator[int]:
    for field in fields:
        if isinstance(field, int):
            yield field
        else:
            yield from _flatten(field)
