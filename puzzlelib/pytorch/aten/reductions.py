"""Reductions, scans and softmax."""

import functools
from collections.abc import Callable
from typing import Any

from ... import dispatch, kernels
from ...errors import ArgumentError
from ...kernels.cores import cumulative
from ...kernels.pointwise.elementwise import assign, convert
from ...kernels.pointwise.ranges import arange
from ...kernels.reducing import reductions
from ...opencl import BOOL, FLOAT32, INT64, DType, Tensor, is_float
from ...opencl.dtypes import UINT8
from ...ops import statistics
from ..arguments import along, as_dtype, axes_of, expect_float
from ..formulas import Formula, where
from ..memory import Declined
from ..registry import operator


@operator("sum")
def total(x: Tensor, dim: Any = None, keepdim: bool = False, dtype: DType | None = None) -> Tensor:
    if dtype is None or (is_float(dtype) and dtype.itemsize > x.dtype.itemsize):  # no rounding comes first
        return reductions.total(x, axes_of(x, dim), keepdim, dtype)
    return as_dtype(reductions.total(as_dtype(x, dtype), axes_of(x, dim), keepdim), dtype)


@operator("mean")
def mean(x: Tensor, dim: Any = None, keepdim: bool = False, dtype: DType | None = None) -> Tensor:
    return reductions.mean(expect_float(as_dtype(x, dtype)), axes_of(x, dim), keepdim)


@operator("prod")
def prod(x: Tensor, dim: Any = None, keepdim: bool = False, dtype: DType | None = None) -> Tensor:
    return as_dtype(statistics.prod(as_dtype(x, dtype), axes_of(x, dim), keepdim), dtype)


def _extreme(name: str, x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    return reductions.extreme(name, x, axes_of(x, dim), keepdim)


def _place(find: Callable[..., Any], x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    return find(x, axes_of(x, dim), keepdim)


def _value_and_place(find: Callable[..., Any], x: Tensor, dim: int, keepdim: bool = False) -> Any:
    return _place(functools.partial(find, return_values=True), x, dim, keepdim)[::-1]


def _truth(name: str, x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    result = reductions.truth(name, x, () if dim == () else axes_of(x, dim), keepdim)
    return convert(result, UINT8) if x.dtype == UINT8 else result


for _short, _name, _find in ("max", "maximum", kernels.argmax), ("min", "minimum", kernels.argmin):
    operator(f"a{_short}", f"{_short}.default")(functools.partial(_extreme, _name))
    operator(f"arg{_short}")(functools.partial(_place, _find))
    operator(f"{_short}.dim")(functools.partial(_value_and_place, _find))
for _name in "any", "all":
    operator(_name)(functools.partial(_truth, _name))


@operator("aminmax")
def aminmax(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    return [_extreme(name, x, dim, keepdim) for name in ("minimum", "maximum")]


@operator("logsumexp")
def logsumexp(x: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
    if not is_float(x.dtype):
        raise Declined("integers take the default dtype")
    return as_dtype(statistics.logsumexp(x, axes_of(x, dim), keepdim), x.dtype)


def _spread(
    find: Callable[..., Tensor], x: Tensor, dim: Any = None, correction: Any = None, keepdim: bool = False
) -> Tensor:
    ddof = 1 if correction is None else correction
    return find(expect_float(x), axes_of(x, dim), ddof=ddof, keepdims=keepdim)


def _spread_and_mean(find: Callable[..., Tensor], x: Tensor, dim: Any = None, **how: Any) -> Any:
    return _spread(find, x, dim, **how), mean(x, dim, how.get("keepdim", False))


for _name, _measure in ("var", statistics.var), ("std", statistics.std):
    operator(_name)(functools.partial(_spread, _measure))
    operator(f"{_name}_mean")(functools.partial(_spread_and_mean, _measure))


@operator("linalg_vector_norm", "norm.ScalarOpt_dim", "norm.ScalarOpt_dim_dtype")
def norm(
    x: Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False, dtype: DType | None = None
) -> Tensor:
    return statistics.norm(
        expect_float(as_dtype(x, dtype)), 2 if ord is None else ord, axes_of(x, dim), keepdim
    )


@operator("equal")
def equal(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and bool((a == b).all())


def _scan(scan: Callable[..., Tensor], x: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    return as_dtype(scan(*along(as_dtype(x, dtype), dim)), dtype)._view(x.shape)


_IS_REACHED = Formula(lambda x, y: (x == y) | (x != x))
_PLACE_IF = Formula(lambda is_reached, place: where(is_reached, place, 0))


def _running_extreme(
    scan: Callable[..., Tensor], x: Tensor, values: Tensor, indices: Tensor, dim: int
) -> None:
    """The indices are the latest places at which each value was reached."""
    axis = along(x, dim)[1]
    y, places = _scan(scan, x, dim, x.dtype), arange(x.shape[axis])
    is_reached = _IS_REACHED.launcher(x.dtype, BOOL)(None, x, y)
    places = _PLACE_IF.on(INT64, is_reached, places._view((places.size, *[1] * (x.ndim - axis - 1))))
    assign(values, y)
    assign(indices, cumulative.cummax(places, axis))


def _softmax(function: Callable[..., Tensor], x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return function(*along(convert(x, FLOAT32) if half_to_float else x, dim))._view(x.shape)


def _softmax_backward(
    function: Callable[..., Tensor], dy: Tensor, y: Tensor, dim: int, dtype: DType
) -> Tensor:
    return as_dtype(function(along(dy, dim)[0], *along(y, dim)), dtype)._view(y.shape)


operator("cumsum")(functools.partial(_scan, cumulative.cumsum))
operator("cumprod")(functools.partial(_scan, cumulative.cumprod))
operator("_cummax_helper", writes=(1, 2))(functools.partial(_running_extreme, cumulative.cummax))
operator("_cummin_helper", writes=(1, 2))(functools.partial(_running_extreme, cumulative.cummin))
operator("_logcumsumexp")(lambda x, dim: _scan(cumulative.logcumsumexp, expect_float(x), dim))
operator("_softmax")(functools.partial(_softmax, dispatch.softmax))
operator("_log_softmax")(functools.partial(_softmax, kernels.log_softmax))
operator("_softmax_backward_data")(functools.partial(_softmax_backward, dispatch.softmax_backward))
operator("_log_softmax_backward_data")(functools.partial(_softmax_backward, kernels.log_softmax_backward))


@operator("_assert_async")
def assert_true(x: Tensor, message: str = "Expected Tensor with single nonzero value, but got zero") -> None:
    if x.size != 1:
        raise ArgumentError("it takes one element")
    if not bool(x):
        raise RuntimeError(message)
