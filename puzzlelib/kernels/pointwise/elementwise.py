"""Element-wise arithmetic with broadcasting, and copies."""

import functools

import numpy as np

from ...errors import ArgumentError, DTypeError
from ...opencl.dispatch_cache import cached
from ...opencl.dtypes import BOOL, FLOAT32, DType, Number, compute_dtype, is_float, result_dtype
from ...opencl.shapes import broadcast_shapes
from ...opencl.tensor import Operand, Tensor
from ...opencl.views import Array, View, tensor_of
from ..cores.expression import Call, Expression
from ..cores.map import Elementwise, Map
from ..launch import expect_floats, expect_shape, unrecorded
from ..launch.layouts import in_place_of_copies
from ..launch.primitive import perform
from ..movement.tiled_copy import try_transpose

_FILE = "pointwise/elementwise.cl"
_COPY = Map(_FILE, "copy")
COMPARISONS = ("less", "less_equal", "equal", "not_equal")
_QUOTIENTS = "floor_divide", "mod", "trunc_divide", "trunc_mod"
_SHIFTS = "left_shift", "right_shift"
_BITWISE = "bitwise_and", "bitwise_or", "bitwise_xor", *_SHIFTS
_NOT_FOR_BOOLS = "subtract", "negative", *_QUOTIENTS, *_SHIFTS
_OTHER_FILES = dict.fromkeys(_QUOTIENTS, "pointwise/quotients.cl")
_OTHER_FILES |= dict.fromkeys(_BITWISE, "pointwise/bitwise.cl")
# Neither finite nor NaN. Fusion knows that is_finite must see a half as it would be stored.
_IS_INFINITE = Expression(
    1, (Call(_FILE, "is_finite", (0,)), Call(_FILE, "equal", (0, 0)), Call(_FILE, "less", (1, 2))), (3,)
)


@functools.partial(cached, any_numbers=True)
def elementwise(function: str, *operands: Operand, out: Tensor | None = None) -> Tensor:
    """A function of elementwise.cl, quotients.cl or bitwise.cl, with broadcasting and promotion."""
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    numbers = [operand for operand in operands if not isinstance(operand, Tensor)]
    dtype = result_dtype([tensor.dtype for tensor in tensors], numbers)
    if function == "divide" and not is_float(dtype):
        dtype = FLOAT32
    elif function in _NOT_FOR_BOOLS and dtype == BOOL:
        raise DTypeError(f"{function} is not defined for bool Tensors: convert them with astype")
    elif function in _BITWISE and is_float(dtype):
        raise DTypeError(f"&, |, ^, ~, << and >> are for integers and bools, got {dtype}")
    if dtype.kind in "iu" and function not in COMPARISONS:
        for number in numbers:
            check_range(number, dtype)
    if out is None:
        shape = broadcast_shapes(*(tensor.shape for tensor in tensors))
        out = tensors[0]._new(shape, BOOL if function in COMPARISONS else dtype)
    elif dtype != out.dtype and not _can_store(dtype, out.dtype):
        raise DTypeError(f"{function} gives {dtype}, which cannot be stored in place as {out.dtype}")
    else:
        operands = tuple(apart_from(out, each) if isinstance(each, Tensor) else each for each in operands)
    Map(_OTHER_FILES.get(function, _FILE), function)(operands, out, dtype=dtype)
    return out


@cached
def is_infinite(x: Tensor) -> Tensor:
    y = x._new(dtype=BOOL)
    perform(Elementwise(_IS_INFINITE, compute_dtype(x.dtype)), in_place_of_copies((x,), (y,)), (y,))
    return y


def _can_store(dtype: DType, out: DType) -> bool:
    return is_float(out) or (not is_float(dtype) and np.can_cast(dtype, out, "same_kind"))


@functools.cache
def integer_limits(dtype: DType) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def check_range(number: Number, dtype: DType) -> None:
    low, high = integer_limits(dtype)
    if not low <= number <= high:
        raise ArgumentError(f"{number} is out of range for {dtype}")


def overlaps(a: Tensor, b: Tensor) -> bool:
    memory = a._storage.memory
    if a._storage is not b._storage and (memory is None or memory is not b._storage.memory):
        return False
    return a._byte_offset < b._byte_offset + b.nbytes and b._byte_offset < a._byte_offset + a.nbytes


def apart_from(destination: Array, source: Tensor) -> Tensor:
    """`source`, copied if writing `destination` could change an element before it is read."""
    written = tensor_of(destination)
    if not overlaps(source, written):
        return source
    same = written is destination and (source._offset, source.shape) == (written._offset, written.shape)
    return source if same else convert(source, source.dtype)


@cached
def assign(destination: Array, source: Array | Number) -> None:
    """Copy with broadcasting and conversion."""
    dtype = tensor_of(destination).dtype
    if isinstance(source, Tensor):
        (source,) = in_place_of_copies([apart_from(destination, source)], [destination])
    if isinstance(source, Tensor | View):
        dtype = tensor_of(source).dtype
    elif dtype == BOOL:
        source = bool(source)
    elif not is_float(dtype):
        check_range(source, dtype)
    if not (isinstance(source, View) and isinstance(destination, Tensor) and _in_tiles(source, destination)):
        _COPY((source,), destination, dtype=dtype)


def _in_tiles(source: View, destination: Tensor) -> bool:
    """A broadcast axis has the smallest stride, but is no transposition."""
    is_broadcast = any(not step and size > 1 for size, step in zip(source.shape, source.strides, strict=True))
    return not is_broadcast and try_transpose(source, destination)


@cached
def convert(source: Array, dtype: DType | None = None) -> Tensor:
    """A contiguous copy."""
    result = tensor_of(source)._new(source.shape, dtype)
    assign(result, source)
    return result


@unrecorded
@cached
def relu(x: Tensor) -> Tensor:
    """max(x, 0). NaN stays NaN."""
    expect_floats(x=x)
    return elementwise("relu", x)


@unrecorded
@cached
def relu_backward(dy: Tensor, y: Tensor) -> Tensor:
    """The gradient of `relu`, given its output (or its input)."""
    expect_floats(dy=dy, y=y)
    expect_shape("dy", dy, y.shape)
    return elementwise("relu_backward", dy, y)
