"""The writers that follow from the ONNX name in a record."""

import functools
from typing import Any

from ...opencl import Tensor
from ...opencl.dtypes import BOOL, INT16, INT64, NARROW_FLOATS, DType, compute_dtype, is_float, result_dtype
from ...opencl.shapes import resolve_axes
from ...ops.record import Op, records
from ...ops.reducing import ReductionOp
from ..graph import Graph, integers
from .table import WRITERS


def usual_type(dtype: DType) -> DType:
    """One of the few for which runtimes have every operator."""
    return compute_dtype(dtype) if is_float(dtype) else INT64


def write_as(kind: str, g: Graph, y: Tensor, *operands: Any, **attributes: Any) -> str:
    """ONNX's operators take operands of one type."""
    numbers = [each for each in operands if not isinstance(each, Tensor)]
    dtype = y.dtype
    if dtype == BOOL:
        dtype = result_dtype([each.dtype for each in operands if isinstance(each, Tensor)], numbers)
    # A number need not fit 16 bits, and several operators take no int16.
    if dtype == INT16 or (y.dtype in NARROW_FLOATS and numbers):
        dtype = compute_dtype(dtype)
    name = g.add(kind, *(g.cast(each, dtype) for each in operands), **attributes)
    return name if y.dtype == BOOL else g.narrowed(name, y.dtype, dtype)


def _write(kind: str, op: Op, g: Graph, y: Tensor, *args: Any) -> str:
    count = len(op.operands)
    return write_as(kind, g, y, *args[:count], **dict(zip(op.onnx_attributes, args[count:], strict=False)))


def _reduce(kind: str, g: Graph, y: Tensor, x: Tensor, axis: Any, keepdims: bool) -> str:
    if not (axes := resolve_axes(axis, x.shape)):
        return g.name_of(g.cast(x, y.dtype))
    real = compute_dtype(y.dtype) if y.dtype in (INT16, BOOL) else y.dtype
    return g.narrowed(g.add(kind, g.cast(x, real), integers(*axes), keepdims=int(keepdims)), y.dtype, real)


def _locate(kind: str, g: Graph, y: Tensor, x: Tensor, axis: int | None, keepdims: bool) -> str:
    if axis is None:
        return g.reshape(g.add(kind, g.reshape(x, -1)), *y.shape)
    return g.add(kind, x, axis=axis, keepdims=int(keepdims))


for _op in records():
    if _op.onnx and isinstance(_op, ReductionOp):
        _writer = _locate if _op.dtype_rule == "int64" else _reduce
        WRITERS.setdefault(_op, functools.partial(_writer, _op.onnx))
    elif _op.onnx:
        WRITERS.setdefault(_op, functools.partial(_write, _op.onnx, _op))
