"""Look-ups and scatters by rows of coordinates, and scatters along an axis."""

import math
import operator
from typing import Any

from ...autograd import Context
from ...errors import ArgumentError, DTypeError
from ...kernels.cores.segments import identity_of, segment_sum
from ...kernels.launch import expect_floats, expect_shape, expect_tensor, one_of
from ...kernels.movement import gather as kernels
from ...kernels.movement.indices import IndexRule, Indices, on_device
from ...kernels.movement.put import count_each
from ...kernels.movement.scatter import Destinations, extreme_backward, product_backward
from ...kernels.pointwise.elementwise import convert
from ...kernels.sparse.sites import as_coordinates, keys_of
from ...opencl import INT32, Operand, Tensor, compute_dtype, full, is_float, recording
from ...opencl.shapes import Shape, ShapeLike, as_integers, as_shape, resolve_axis
from ..operands import as_operand, as_tensor
from ..pointwise.arithmetic import maximum, where
from ..record import Op, composite, operation
from ..settings import as_flag
from .gathering import reached_shape, take
from .keys import parsed
from .writing import Indexed, Sliced, write

REDUCTIONS = None, "sum", "prod", "mean", "max", "min"


def _scatter_rows(x: Tensor, keys: Tensor, rows: int, are_distinct: bool) -> Tensor:
    """A matrix of `rows` rows, of which row keys[i] is the sum of the rows x[i]."""
    if are_distinct:
        return segment_sum(x, convert(keys, INT32), None, rows)
    return kernels.take_backward(x, 0, keys, IndexRule(rows), (rows, x.shape[1]))


scatter_rows = Op(
    "scatter_rows",
    _scatter_rows,
    {"x": lambda dy, keys, rows: kernels.take(dy, 0, keys, IndexRule(rows)), "keys": None},
    create_graph="linear",
    in_json=False,
)


def gather_nd(params: Tensor, indices: Indices) -> Tensor:
    """y[i] = params[tuple(indices[i])], where i is any place in all axes of `indices` but the last.

    It waits for the device, to refuse indices that are out of range.
    """
    expect_tensor("params", params)
    keys, rows, rest = _keys(as_coordinates(indices, params.driver), params.shape)
    return take(params.reshape(rows, *rest), 0, keys, IndexRule(rows))


def scatter_nd(indices: Indices, updates: Tensor, shape: ShapeLike) -> Tensor:
    """The reverse of `gather_nd`, into zeros of `shape`. Updates with equal indices are added."""
    expect_floats(updates=updates)
    keys, rows, rest = _keys(as_coordinates(indices, updates.driver), as_shape(shape))
    expect_shape("updates", updates, keys.shape + rest)
    y = scatter_rows(updates.reshape(keys.size, math.prod(rest)), keys.reshape(-1), rows, False)
    return y.reshape(as_shape(shape))


def _keys(indices: Tensor, shape: Shape) -> tuple[Tensor, int, Shape]:
    """The rows that the indices name, the number of all rows, and a row's shape."""
    if not indices.ndim or not 0 < indices.shape[-1] <= len(shape):
        raise ArgumentError(
            f"the last axis of the indices needs 1 to {len(shape)} entries, got shape {indices.shape}"
        )
    axes = indices.shape[-1]
    keys = keys_of(indices.reshape(indices.size // axes, axes), shape[:axes], "sizes")
    return keys.reshape(indices.shape[:-1]), math.prod(shape[:axes]), shape[axes:]


@composite(in_json=False, method=True)
def scatter(
    x: Tensor,
    axis: int,
    indices: Indices,
    src: Operand,
    reduce: str | None = None,
    include_self: bool = True,
) -> Tensor:
    """A copy of x with `src` written into it: for axis 1, y[i, indices[i, j, k], k] = src[i, j, k].

    Of equal indices the last wins, unless `reduce` is "sum", "prod", "mean", "max" or "min". That also takes
    in the element of x, if `include_self`. As torch.scatter and torch.scatter_reduce.
    """
    x = as_tensor("x", x)
    axis = resolve_axis(as_integers([axis], "axis")[0], x.shape)
    rule = IndexRule(x.shape[axis])
    function = scatter_elements if recording.state.enabled else whole_scatter
    return function(x, axis, on_device(indices, rule, x.driver), rule, as_operand(src), reduce, include_self)


def scatter_elements(
    x: Tensor,
    axis: int,
    indices: Indices,
    rule: IndexRule,
    src: Operand,
    reduce: str | None,
    include_self: bool,
) -> Tensor:
    """`scatter` under any rule for the indices."""
    indices, src = on_device(indices, rule, x.driver), as_operand(src)
    wanted = reached_shape(x, axis, indices)
    if isinstance(src, Tensor) and src.shape != indices.shape:
        if src.ndim != x.ndim or any(map(operator.gt, indices.shape, src.shape)):
            raise ArgumentError(f"src needs at least the indices' shape {indices.shape}, got {src.shape}")
        src = src[tuple(map(slice, indices.shape))]
    keys, width = kernels.destinations_of(indices, axis, rule)
    src = src.reshape(keys.size, width) if isinstance(src, Tensor) else src
    corner = tuple(map(slice, wanted))
    part = x if wanted == x.shape else x[corner]
    rows = part.reshape(part.size // width, width)
    y = scatter_into_rows(rows, keys, src, reduce, include_self).reshape(wanted)
    return y if wanted == x.shape else write(x.copy(), y, Sliced(corner))


# With no gradient to record, a scatter is one call, which the export to ONNX can write.
whole_scatter = Op("whole_scatter", scatter_elements, {"x": None}, dtype_rule="promoted", in_json=False)


def scatter_into_rows(
    x: Tensor, keys: Tensor, src: Operand, reduce: str | None, include_self: bool
) -> Tensor:
    """`scatter` of the rows of a matrix, or of a number. Each has an int32 key: a row of x, or −1."""
    reduce, include_self = one_of("reduce", reduce, REDUCTIONS), as_flag("include_self", include_self)
    if not is_float(x.dtype):
        if reduce == "mean":
            raise DTypeError(f"x is {x.dtype}, which cannot hold a mean")
        if is_float(src.dtype) if isinstance(src, Tensor) else not float(src).is_integer():
            raise DTypeError(f"x is {x.dtype}, which cannot hold a float src")
    rule = IndexRule(x.shape[0], ignored=-1)
    if reduce is None:
        return write(x.copy(), src, Indexed.of(parsed(x, keys), keys, rule, src))

    dtype = compute_dtype(x.dtype) if reduce == "mean" else x.dtype  # whose sum may not fit into 16 bits
    if not isinstance(src, Tensor):
        src = full((keys.size, x.shape[1]), src, dtype, driver=x.driver)
    y, src = (each if each.dtype == dtype else each.astype(dtype) for each in (x, src))
    if reduce != "mean" and include_self:
        return reduce_onto(y, src, keys, reduce)
    counts, reduction = count_each(keys, rule)._view((x.shape[0], 1)), "sum" if reduce == "mean" else reduce
    y = y if include_self else where(counts > 0, identity_of(reduction, dtype), y)
    y = reduce_onto(y, src, keys, reduction)
    if reduce == "mean":
        y = y / (counts + 1 if include_self else maximum(counts, 1))
    return y if y.dtype == x.dtype else y.astype(x.dtype)


@operation(operands=2, dtype_rule="promoted", in_json=False)
def reduce_onto(ctx: Context, x: Tensor, src: Tensor, keys: Tensor, reduction: str) -> Tensor:
    ctx.reduction, ctx.to = reduction, Destinations.of(keys, x.shape[0])
    y: Tensor = ctx.to.reduce(reduction, src, convert(x))
    ctx.saved = {"sum": (), "prod": (x, src)}.get(reduction, (x, src, y))
    return y


@reduce_onto.derivative
def _(ctx: Context, dy: Tensor) -> tuple[Tensor, Tensor | None]:
    if ctx.reduction == "sum":
        return dy, ctx.to.look_up(dy) if ctx.needs_input_grad[1] else None
    backward: Any = product_backward if ctx.reduction == "prod" else extreme_backward
    dx, dsrc = backward(dy, *ctx.saved, ctx.to)
    return dx, dsrc
