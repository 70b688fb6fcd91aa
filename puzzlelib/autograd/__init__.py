"""Function, the record of calls, and the backward pass through it."""

from .checkpointing import checkpoint
from .engine import backward
from .function import Context, Function
from .gradients import grad
from .precision import autocast

__all__ = ["Context", "Function", "autocast", "backward", "checkpoint", "grad"]
