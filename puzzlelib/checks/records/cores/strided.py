"""The map and reduction cores on Views: transposed, reversed, sliced and broadcast."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ....kernels.cores.map import Map
from ....kernels.cores.map_reduce import add_up
from ....kernels.cores.reduce import Reduction
from ....kernels.reducing.reductions import reduced_shape
from ....opencl import Tensor, View
from ....opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT16, INT64
from ...record import Case, Check, Host, integers

_VIEWS: dict[str, Callable[[Host], Host]] = {
    "plain": lambda x: x,
    "transposed": lambda x: x.T,
    "channels_last": lambda x: np.moveaxis(x, 1, -1),
    "reversed": np.flip,
    "sliced_and_transposed": lambda x: x[..., ::-2].T,
    "broadcast": lambda x: np.broadcast_to(x[..., None], (*x.shape, 7)),
    "transposed_and_broadcast": lambda x: np.broadcast_to(x.T, (3, *x.T.shape)),
}
_FILE = "reducing/reductions.cl"


def _view(x: Tensor, name: str) -> View:
    """With the offset and the strides that NumPy gives it."""
    original = np.empty(x.shape, np.int8)
    seen = _VIEWS[name](original)
    offset = seen.ctypes.data - original.ctypes.data if seen.size else 0
    return View(x._view((0,), offset), seen.shape, seen.strides)


def _add(x: Tensor, name: str, y: Tensor, other: str = "plain") -> Tensor:
    a, b = _view(x, name), _view(y, other)
    out = x._new(a.shape)
    Map("pointwise/elementwise.cl", "add")((a, b), out)
    return out


def _sum(x: Tensor, name: str, axes: list[int]) -> Tensor:
    view = _view(x, name)
    out = x._new(reduced_shape(view.shape, tuple(axes), keepdims=False))
    add_up(view, tuple(axes), out, x.dtype)
    return out


def _argmax(x: Tensor, name: str, axis: int | None) -> Tensor:
    view = _view(x, name)
    axes = tuple(range(len(view.shape))) if axis is None else (axis,)
    out = x._new(reduced_shape(view.shape, axes, keepdims=False), INT64)
    Reduction(_FILE, "argmax", 2, positions=True)((view,), axes, out, dtype=x.dtype)
    return out


def _dot(x: Tensor, name: str, y: Tensor, other: str) -> Tensor:
    a, b = _view(x, name), _view(y, other)
    out = x._new(a.shape[1:])
    Reduction(_FILE, "product_sum")((a, b), (0,), out, dtype=x.dtype)
    return out


def _add_reference(x: Host, name: str, y: Host, other: str = "plain") -> Any:
    return np.add(a := _VIEWS[name](x), np.broadcast_to(_VIEWS[other](y), a.shape))


CHECKS = [
    Check(
        "strided_add",
        _add,
        _add_reference,
        [
            Case(integers(83, 21), "transposed", integers(21, 83)),
            Case(integers(2, 3, 5, 7), "channels_last", integers(2, 5, 7, 3)),
            Case(integers(9, 0), "transposed", integers(0, 9)),
            Case(integers(11, 19), "transposed_and_broadcast", integers(19, 1)),
            Case(integers(13, 22), "sliced_and_transposed", integers(13, 11), "transposed"),
            Case(integers(5, 19, 7), "reversed", integers(5, 19), "broadcast"),
        ],
        lambda n: Case(integers(32 * n, 48 * n), "transposed", integers(48 * n, 32 * n)),
        dtypes=(FLOAT32, FLOAT16, FLOAT64, BFLOAT16, INT16),
    ),
    Check(
        "strided_sum",
        _sum,
        lambda x, name, axes: _VIEWS[name](x).sum(tuple(axes)),
        [
            Case(integers(37, 19), "transposed", [0]),
            Case(integers(37, 19), "transposed", [1]),
            Case(integers(5, 7, 19), "transposed", [1]),  # the results of one vector lie apart
            Case(integers(5, 7, 19), "transposed", [0, 2]),
            Case(integers(1201, 4), "reversed", [0, 1]),
            Case(integers(13, 22), "sliced_and_transposed", [1]),
            Case(integers(5, 19), "broadcast", [0, 2]),
            Case(integers(11, 19), "transposed_and_broadcast", [0, 1]),
        ],
        lambda n: Case(integers(128 * n, 16 * n), "transposed", [1]),
        dtypes=(FLOAT32, INT64),
    ),
    Check.combination(
        "strided_argmax",
        _argmax,
        lambda x, name, axis: _VIEWS[name](x).argmax(axis),
        [
            Case(integers(5, 7, 19, high=40), "transposed", None),  # of equals, not the first in memory
            Case(integers(5, 7, 19), "transposed", 1),
            Case(integers(0, 7, 19), "transposed", 1),
        ],
    ),
    Check.combination(
        "strided_dot",
        _dot,
        lambda x, name, y, other: (_VIEWS[name](x) * _VIEWS[other](y)).sum(0),
        [
            Case(integers(37, 19), "transposed", integers(37, 19), "transposed"),
            Case(integers(37, 19), "transposed", integers(19, 37), "plain"),
            Case(integers(37, 0), "transposed", integers(0, 37), "plain"),
            Case(integers(3, 19, 11), "plain", integers(11, 19), "transposed_and_broadcast"),
        ],
    ),
]
