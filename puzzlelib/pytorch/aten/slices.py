"""Writes of whole slices, and of single elements, at a vector of indices."""

from collections.abc import Callable
from typing import Any

from ...errors import ArgumentError, DTypeError
from ...kernels.movement.gather import resolve, take
from ...kernels.movement.indices import IndexRule
from ...kernels.movement.put import last_of_each, put
from ...kernels.movement.scatter import Destinations
from ...kernels.pointwise.elementwise import assign, convert, overlaps
from ...opencl import INT64, Tensor
from ...ops.movement.scattering import scatter
from ..arguments import along, as_element, expect_integers
from ..formulas import Formula
from ..registry import operator
from .indexing import REDUCTIONS, put_at

_SCALED = Formula(lambda x, alpha: x * alpha)


def _in_both_forms(name: str) -> Callable[[Any], Any]:
    """Registers a function that writes into x. A cache of keys is then not copied for one new row."""

    def register(write: Callable[..., None]) -> Any:
        def on_a_copy(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            write(y := convert(x), *args, **kwargs)
            return y

        def in_place(x: Tensor, *args: Any, **kwargs: Any) -> None:
            if any(isinstance(each, Tensor) and each.shape and overlaps(x, each) for each in args):
                raise RuntimeError(
                    f"an argument of {name}_ shares memory with the tensor that it writes: clone() it"
                )
            write(x, *args, **kwargs)

        operator(name)(on_a_copy)
        operator(f"{name}_", writes=(0,))(in_place)
        return write

    return register


def _slices(x: Tensor, dim: int, indices: Tensor, source: Tensor) -> tuple[Tensor, int, Tensor, Tensor]:
    """All with at least one axis."""
    (x, axis), source, indices = along(x, dim), along(source, 0)[0], expect_integers(along(indices, 0)[0], 1)
    if source.dtype != x.dtype:
        raise DTypeError(f"the source is {source.dtype}, and the destination {x.dtype}")
    if source.shape != (*x.shape[:axis], indices.size, *x.shape[axis + 1 :]):
        raise ArgumentError(f"a source of shape {source.shape} has no slices of {x.shape} for the indices")
    return x, axis, indices, source


def _reduce(x: Tensor, axis: int, indices: Tensor, source: Tensor, how: str, include_self: bool) -> None:
    if not source.size:
        return
    if not axis and include_self and how != "mean" and x.size:
        width, keys = source.size // indices.size, resolve(indices, IndexRule(x.shape[0]))
        rows = source._view((indices.size, width))
        Destinations.of(keys, x.shape[0]).reduce(how, rows, x._view((x.shape[0], width)))
    else:
        spread = indices._view((indices.size, *[1] * (x.ndim - axis - 1))).broadcast_to(source.shape)
        assign(x, scatter(x, axis, spread, source, how, include_self))


@_in_both_forms("index_add")
def index_add(x: Tensor, dim: int, indices: Tensor, source: Tensor, alpha: Any = 1) -> None:
    x, axis, indices, source = _slices(x, dim, indices, source)
    source = source if alpha == 1 else _SCALED.on(x.dtype, source, as_element(alpha, x.dtype))
    _reduce(x, axis, indices, source, "sum", True)


@_in_both_forms("index_reduce")
def index_reduce(
    x: Tensor, dim: int, indices: Tensor, source: Tensor, how: str, include_self: bool = True
) -> None:
    if how not in ("prod", "mean", "amax", "amin"):
        raise ArgumentError(f"there is no reduction {how!r}")
    _reduce(*_slices(x, dim, indices, source), REDUCTIONS.get(how, how), include_self)


@_in_both_forms("index_copy")
def index_copy(x: Tensor, dim: int, indices: Tensor, source: Tensor) -> None:
    x, axis, indices, source = _slices(x, dim, _longs(indices), source)
    rule = IndexRule(x.shape[axis])
    if indices.size > 1:
        indices, rule = last_of_each(indices, rule), rule._replace(ignored=-1)
    put(x, axis, indices, rule, source)


@_in_both_forms("index_fill")
def index_fill(x: Tensor, dim: int, indices: Tensor, value: Any) -> None:
    (x, axis), indices = along(x, dim), expect_integers(_longs(along(indices, 0)[0]), 1)
    if isinstance(value, Tensor) and value.shape:
        raise ArgumentError("the value must have no axes")
    values = x._new((*x.shape[:axis], indices.size, *x.shape[axis + 1 :]))
    assign(values, value if isinstance(value, Tensor) else as_element(value, x.dtype))
    put(x, axis, indices, IndexRule(x.shape[axis], wraps=True), values)


@_in_both_forms("put")
def put_elements(x: Tensor, indices: Tensor, source: Tensor, accumulate: bool = False) -> None:
    if indices.size != source.size:
        raise ArgumentError(f"there are {indices.size} indices for {source.size} elements")
    put_at(x._view((x.size,)), [_longs(indices).reshape(-1)], source.reshape(-1), accumulate)


@operator("take")
def take_elements(x: Tensor, indices: Tensor) -> Tensor:
    return take(x.reshape(-1), 0, _longs(indices), IndexRule(x.size, wraps=True))


def _longs(indices: Tensor) -> Tensor:
    if indices.dtype != INT64:
        raise DTypeError(f"the indices are {indices.dtype}")
    return indices
