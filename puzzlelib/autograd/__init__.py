"""Function, the record of calls, and the backward pass through it."""

from .engine import backward
from .function import Context, Function
from .precision import autocast

__all__ = ["Context", "Function", "autocast", "backward"]
