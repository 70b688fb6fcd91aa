"""The methods of Tensor that write in place: into its elements, or into gradients."""

from typing import Any

import numpy as np

from ..autograd import engine
from ..autograd.function import Probe, edge_of, reaches_leaf
from ..errors import ArgumentError, DTypeError, GradientError
from ..kernels.pointwise.elementwise import assign as copy_into
from ..kernels.pointwise.elementwise import elementwise
from ..opencl import Operand, is_float, recording, to_device
from ..opencl.tensor import OPERATIONS, Tensor
from .movement.copies import reshape
from .movement.indexing import sliced
from .movement.writing import part_for, write
from .operands import as_operand
from .record import composite


@composite(in_json=False)
def assign(x: Tensor, index: Any, value: Any) -> Tensor:
    """x[index] = value, in place."""
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        value = to_device(value, x.dtype, driver=x.driver)
    value = as_operand(value)
    if recording.state.enabled and (x.requires_grad or (isinstance(value, Tensor) and value.requires_grad)):
        _assign_recorded(x, index, value)
    else:
        part_for(x, index, value).write(x, value)
    return x


def _assign_recorded(x: Tensor, index: Any, value: Operand) -> None:
    """x gets the record of the write. The other Tensors on its memory keep theirs, and so become stale."""
    storage, own = x._storage, recording.state.stand_ins.get(x, x)
    if storage.is_module_state or _is_view_of_leaf(x):
        raise GradientError(
            "a Parameter, a buffer, or a Tensor that requires a gradient changes only `with no_grad():`. To "
            "have the write recorded, write into a copy()"
        )
    if not is_float(x.dtype):
        raise GradientError(f"a Tensor of {x.dtype} would lose the gradient: detach() it, or use no_grad()")
    edge = own._source = write(x, value, part_for(x, index, value))._source
    if reaches_leaf(edge):  # the caller of a module, whose Tensor `own` stands in for, needs it too
        x._source = edge
    brings_gradient = isinstance(value, Tensor) and value.requires_grad
    storage.recorded_writes += 1
    if brings_gradient:
        storage.last_with_gradient = storage.recorded_writes
    x._writes_seen = own._writes_seen = storage.recorded_writes


def _is_view_of_leaf(x: Tensor) -> bool:
    edge = edge_of(x)
    while isinstance(edge, tuple) and edge[0].function in (reshape, sliced, Probe):
        edge = edge[0].edges[0]
    return isinstance(edge, Tensor) and edge._storage is x._storage


@composite(in_json=False)
def augment(name: str, x: Tensor, other: Any) -> Tensor:
    """x += other and the like: in place, unless x is recorded."""
    other, state = as_operand(other), recording.state
    if state.enabled and x._is_leaf:
        raise GradientError(
            "a Parameter, or a Tensor that requires a gradient, changes only `with no_grad():`"
        )
    makes_new = (state.enabled and x.requires_grad) or (bool(state.layers) and x._would_record)
    if not makes_new and not (state.enabled and isinstance(other, Tensor) and other.requires_grad):
        return elementwise(name, x, other, out=x)

    result = OPERATIONS[name](x if makes_new else x.copy(), other)
    if result.shape != x.shape:
        raise ArgumentError(f"cannot broadcast {result.shape} to the output's shape {x.shape}")
    if not is_float(x.dtype):
        raise DTypeError(f"{name} gives {result.dtype}, which cannot be stored in place as {x.dtype}")
    result = result if result.dtype == x.dtype else result.astype(x.dtype)
    if not makes_new:  # whoever else holds x sees the new values, and the caller gets their record too
        copy_into(x, result)
    return result


@composite(in_json=False)
def backward(x: Tensor, gradient: Tensor | None, retain: bool) -> None:
    engine.backward(x, gradient, retain=retain)
