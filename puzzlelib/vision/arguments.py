"""Checks of the arguments that these functions share."""

import math
import numbers

from ..errors import ArgumentError, DTypeError


def as_number(name: str, value: float) -> float:
    if not isinstance(value, numbers.Real):
        raise DTypeError(f"{name} must be a number, got {type(value).__name__}")
    if not math.isfinite(value):
        raise ArgumentError(f"{name} must be finite, got {value}")
    return float(value)
