"""Sorts, the largest few, and searches."""

import math
from typing import Any, NamedTuple

from ...autograd import Context
from ...errors import ArgumentError
from ...kernels.launch import one_of
from ...kernels.movement import searching
from ...kernels.movement.gather import gather_backward
from ...kernels.movement.sorting import first_in_order
from ...kernels.pointwise.elementwise import convert
from ...opencl import INT64, DType, Number, Operand, Tensor, compute_dtype, full, is_float
from ...opencl.dtypes import result_dtype
from ...opencl.shapes import as_integers
from ..operands import as_operand, as_tensor
from ..record import Op, composite, operation
from ..settings import along, as_flag


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


@operation(dtype_rule="promoted", in_json=False)
def ordered(ctx: Context, x: Tensor, axis: int, count: int, descending: bool) -> tuple[Tensor, Tensor]:
    """The first `count` values along an axis once it is sorted, and their indices."""
    values, ctx.indices = first_in_order(x, axis, count, descending)
    ctx.axis, ctx.size = axis, x.shape[axis]
    return values, ctx.indices


@ordered.derivative
def _(ctx: Context, dy: Tensor, _: None) -> Tensor:
    return gather_backward(dy, ctx.axis, ctx.indices, ctx.size, distinct=True)


def _sorted(x: Tensor, axis: int | None, descending: bool) -> TopK:
    x, axis = along(x, axis)
    return TopK(*ordered.apply(x, axis, x.shape[axis], as_flag("descending", descending)))


@composite(dtype_rule="promoted", in_json=False)
def sort(x: Tensor, axis: int | None = -1, descending: bool = False) -> Tensor:
    """A sorted copy: the values alone, as in NumPy. NaN is the largest. With no axis, of the flat Tensor."""
    return _sorted(x, axis, descending).values


@composite(dtype_rule="int64", in_json=False, method=True)
def argsort(x: Tensor, axis: int | None = -1, descending: bool = False) -> Tensor:
    """The indices that sort x, as int64. Equal values keep their order, in either direction."""
    return _sorted(x, axis, descending).indices


@composite(dtype_rule="promoted", in_json=False, method=True)
def topk(x: Tensor, k: int, axis: int = -1, largest: bool = True) -> TopK:
    """`(values, indices)` of the k largest, or smallest, along an axis, with the most extreme first.

    NaN is the largest, and of equal values the earlier comes first.
    """
    x, axis = along(x, axis)
    (k,) = as_integers([k], "k")
    if not 0 <= k <= x.shape[axis]:
        raise ArgumentError(f"cannot take {k} values from axis {axis} of shape {x.shape}")
    return TopK(*ordered.apply(x, axis, k, as_flag("largest", largest)))


def _search(x: Tensor, values: Operand, side: str = "left") -> Tensor:
    after_equals = one_of("side", side, ("left", "right")) == "right"
    if not isinstance(values, Tensor):
        if not is_float(x.dtype) and abs(values) < 2**63:  # as floats, large integers would be rounded
            values = math.floor(values) if after_equals else math.ceil(values)
        values = full((), values, _dtype_with(x, values), driver=x.driver)
    if not x.ndim or (x.ndim > 1 and values.shape[:-1] != x.shape[:-1]):
        raise ArgumentError(
            "searchsorted takes a sorted vector, or sorted rows and as many rows of values: "
            f"got shapes {x.shape} and {values.shape}"
        )
    dtype = result_dtype([x.dtype, values.dtype])
    if is_float(x.dtype) != is_float(values.dtype):
        dtype = compute_dtype(dtype)
    x, values = (each if each.dtype == dtype else convert(each, dtype) for each in (x, values))
    return searching.search_sorted(x, values, after_equals)


def _dtype_with(x: Tensor, number: Number) -> DType:
    """An integer need not fit into the type of x."""
    return INT64 if isinstance(number, int) and not is_float(x.dtype) else result_dtype([x.dtype], [number])


search_sorted = Op("search_sorted", _search, {"x": None, "values": None}, dtype_rule="int64", in_json=False)


@composite(operands=2, dtype_rule="int64", in_json=False, method=True)
def searchsorted(x: Tensor, values: Operand, side: str = "left") -> Tensor:
    """Where each value would go in the ascending x: before its equals, or on the "right" after them.

    x is a vector, or has a row along its last axis for each row of the values.
    """
    return search_sorted(as_tensor("x", x), as_operand(values), side)


flat_nonzero = Op("flat_nonzero", searching.flat_nonzero, {"x": None}, dtype_rule="int64", in_json=False)
coordinates = Op("nonzero", searching.nonzero, {"x": None}, dtype_rule="int64", in_json=False)
distinct = Op("unique", searching.unique, {"x": None}, dtype_rule="promoted", in_json=False)


def nonzero(x: Tensor) -> tuple[Tensor, ...]:
    """As in NumPy, a vector for each axis, with the indices of the elements that are not zero.

    It waits for the device, to learn their number.
    """
    x = as_tensor("x", x)
    if not x.ndim:
        raise ArgumentError("a 0-d Tensor has no indices: use nonzero(x.reshape(1))")
    found: tuple[Tensor, ...] = coordinates.apply(x)
    return found


def unique(x: Tensor, *, return_inverse: bool = False, return_counts: bool = False) -> Any:
    """The distinct values in ascending order, with all NaNs as one. It waits for the device.

    If asked for, a tuple also has the index of each element of x among them, and how often each occurs.
    """
    wanted = as_flag("return_inverse", return_inverse), as_flag("return_counts", return_counts)
    results = distinct.apply(as_tensor("x", x), *wanted)
    return results if any(wanted) else results[0]
