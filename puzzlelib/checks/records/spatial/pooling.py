"""Max, average and adaptive pooling."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .... import kernels
from ....errors import DTypeError
from ....kernels.spatial.adaptive_pooling import adaptive_max_pool, adaptive_max_pool_backward
from ....kernels.spatial.pooling import max_pool_for_backward
from ....opencl.dtypes import INT32, NARROW_FLOATS
from ....opencl.shapes import Shape
from ...record import Array, Bad, Case, Check, Host, given, integers, normal
from ...windows import Windows


def _max_pool(x: Host, *window: Any) -> tuple[Host, Host]:
    windows = Windows(x.shape[2:], *window)
    pixels = windows.pad(np.arange(math.prod(x.shape[2:])).reshape(x.shape[2:]), -1)
    padded, y = windows.pad(x), np.full(x.shape[:2] + windows.outputs, -np.inf)
    chosen = np.full(y.shape, -1)
    for _, index in windows.taps():
        wins = (pixels[index] >= 0) & ((padded[index] > y) | (chosen < 0))
        y, chosen = np.where(wins, padded[index], y), np.where(wins, pixels[index], chosen)
    return y, chosen


def _max_pool_backward(dy: Host, chosen: Host, shape: Shape, *window: Any) -> Host:
    pixels = math.prod(shape[2:])
    planes = np.arange(shape[0] * shape[1]).reshape(shape[:2] + (1,) * (len(shape) - 2))
    return np.bincount((planes * pixels + chosen).ravel(), dy.ravel(), math.prod(shape)).reshape(shape) * 1.0


def _averaging(
    sizes: Shape,
    kernel: Any,
    stride: Any,
    padding: Any,
    ceil: bool = False,
    padded: bool = True,
    divisor: int = 0,
) -> tuple[Windows, Any]:
    windows = Windows(sizes, kernel, stride, padding, 1, ceil)
    counted = windows.pad(np.ones(sizes), padded, beyond=0)
    return windows, divisor or sum(counted[index] for _, index in windows.taps())


def _avg_pool(x: Host, *window: Any) -> Any:
    windows, counts = _averaging(x.shape[2:], *window)
    padded = windows.pad(x)
    return sum(padded[index] for _, index in windows.taps()) / counts


def _avg_pool_backward(dy: Host, shape: Shape, *window: Any) -> Host:
    windows, counts = _averaging(shape[2:], *window)
    dx = windows.pad(np.zeros(shape))
    for _, index in windows.taps():
        dx[index] += dy / counts
    return np.asarray(windows.crop(dx))


def _parts(sizes: Shape, outputs: Shape) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
    """The index of each output, and that of its window."""
    for place in itertools.product(*map(range, outputs)):
        spans = [(i * size / n, (i + 1) * size / n) for i, size, n in zip(place, sizes, outputs, strict=True)]
        yield (
            (..., *(slice(i, i + 1) for i in place)),
            (..., *(slice(int(a), math.ceil(b)) for a, b in spans)),
        )


def _adaptive(x: Host, outputs: Shape) -> Host:
    y = np.zeros(x.shape[:2] + outputs)
    for place, window in _parts(x.shape[2:], outputs):
        y[place] = x[window].mean(tuple(range(2, x.ndim)), keepdims=True)
    return y


def _adaptive_backward(dy: Host, shape: Shape) -> Host:
    dx = np.zeros(shape)
    for place, window in _parts(shape[2:], dy.shape[2:]):
        dx[window] += dy[place] / math.prod(dx[window].shape[2:])
    return dx


def _adaptive_max(x: Host, outputs: Shape) -> tuple[Host, Host]:
    y, chosen = np.zeros(x.shape[:2] + outputs), np.zeros(x.shape[:2] + outputs, int)
    pixels = np.arange(math.prod(x.shape[2:])).reshape(x.shape[2:])
    for place, window in _parts(x.shape[2:], outputs):
        values = x[window].reshape(*x.shape[:2], pixels[window].size)
        y[place] = values.max(2).reshape(y[place].shape)
        chosen[place] = pixels[window].ravel()[values.argmax(2)].reshape(y[place].shape)
    return y, chosen


def adaptive_max_backward_case(shape: Shape, sizes: Shape) -> Case:
    outputs = shape[:2] + sizes
    chosen = Array(
        outputs, lambda random: _adaptive_max(random.standard_normal(shape, np.float32), sizes)[1], INT32
    )
    return Case(normal(*outputs), chosen, shape)


def max_backward_case(shape: Shape, *window: Any) -> Case:
    outputs = shape[:2] + Windows(shape[2:], *window).outputs
    chosen = Array(
        outputs, lambda random: _max_pool(random.standard_normal(shape, np.float32), *window)[1], INT32
    )
    return Case(normal(*outputs), chosen, shape, *window)


def _run_with_bytes(x: Any, dy: Any, *window: Any) -> Any:
    y, chosen = max_pool_for_backward(x, *window)
    return y, kernels.max_pool_backward(dy, chosen, x.shape, *window)


def _with_bytes(x: Host, dy: Host, *window: Any) -> Any:
    y, chosen = _max_pool(x, *window)
    return y, _max_pool_backward(dy, chosen, x.shape)


def _both_passes(shape: Shape, *window: Any) -> Case:
    return Case(integers(*shape), max_backward_case(shape, *window).args[0], *(*window, 1, False)[:5])


def avg_backward_case(shape: Shape, *window: Any) -> Case:
    return Case(normal(*shape[:2], *_averaging(shape[2:], *window)[0].outputs), shape, *window)


# The shape, then kernel size, stride, padding and the rest.
_MAX: list[tuple[Any, ...]] = [
    ((3, 3, 7, 37), 2, 2, 0),
    ((0, 3, 4, 4), 2, 2, 0),
    ((1, 5, 9, 35), 3, 2, 1),
    ((2, 1, 8, 19), (2, 3), (1, 3), (1, 1), (3, 2), True),
    ((1, 2, 5, 4, 7), (2, 2, 3), (2, 2, 1), 1),
]
_AVERAGE: list[tuple[Any, ...]] = [
    ((3, 3, 7, 37), 2, 2, 0),
    ((0, 3, 7, 37), 2, 2, 0),
    ((1, 5, 8, 36), 3, 2, 1, True, True),
    ((1, 5, 8, 36), 3, 2, 1, True, False),
    ((1, 2, 9, 7), 3, 2, 0, False, True, 5),
    ((2, 3, 50), 4, 3, 2, True, False),
]
_ADAPTIVE: list[tuple[Shape, Shape]] = [
    ((2, 3, 7, 9), (1, 1)),
    ((2, 3, 6, 20), (3, 4)),
    ((2, 3, 11, 7), (4, 9)),
    ((1, 2, 5, 4, 7), (2, 3, 3)),
    ((0, 3, 5, 5), (2, 2)),
    ((1, 5, 300), (290,)),
    ((1, 2, 3, 5, 75), (2, 1, 4)),
    ((1, 2, 4, 3, 6), (2, 1, 1)),
    ((1, 1, 12, 24), (2, 1)),
    ((1, 1, 17001), (2,)),
]
_X = normal(1, 1, 4, 4)

CHECKS = [
    Check.of(
        kernels.max_pool,
        _max_pool,
        samples=[
            *(Case(integers(*shape), *window) for shape, *window in _MAX),
            Case(given(np.full((1, 1, 5, 5), -np.inf)), 3, 2, 1),
        ],
        scaled=lambda n: Case(normal(n, n, 56, 56), 2, 2, 0),
        bad=[
            Bad(Case(_X, 5), "too small"),
            Bad(Case(_X, 2, 2, 2), "more than half"),
            Bad(Case(normal(4, 4), 2), "spatial axes"),
        ],
    ),
    Check.of(
        kernels.max_pool_backward,
        _max_pool_backward,
        samples=[max_backward_case(*each) for each in _MAX],
        scaled=lambda n: max_backward_case((n, n, 56, 56), 2, 2, 0),
        bad=[
            Bad(Case(_X, integers(1, 1, 4, 4, dtype=INT32), _X.shape, 2), "(1, 1, 2, 2)"),
            Bad(Case(_X, _X, (1, 1, 8, 8), 2), "int32", DTypeError),
        ],
    ),
    Check(
        "max_pool_with_bytes",
        _run_with_bytes,
        _with_bytes,
        [_both_passes(*each) for each in _MAX[2:]],
        scaled=None,
        dtypes=NARROW_FLOATS,
    ),
    Check.of(
        kernels.avg_pool,
        _avg_pool,
        samples=[Case(normal(*shape), *window) for shape, *window in _AVERAGE],
        scaled=lambda n: Case(normal(n, n, 56, 56), 2, 2, 0),
        bad=[Bad(Case(_X, 2, divisor_override=0), "divisor_override")],
    ),
    Check.of(
        kernels.avg_pool_backward,
        _avg_pool_backward,
        samples=[avg_backward_case(*each) for each in _AVERAGE],
        scaled=lambda n: avg_backward_case((n, n, 56, 56), 2, 2, 0),
        bad=[Bad(Case(_X, _X.shape, 2), "(1, 1, 2, 2)")],
    ),
    Check.of(
        kernels.adaptive_avg_pool,
        _adaptive,
        samples=[Case(normal(*shape), outputs) for shape, outputs in _ADAPTIVE],
        scaled=lambda n: Case(normal(n, 32 * n, 7, 7), (1, 1)),
        bad=[Bad(Case(_X, (0, 1)), "output_size")],
    ),
    Check.of(
        kernels.adaptive_avg_pool_backward,
        _adaptive_backward,
        samples=[Case(normal(*shape[:2], *outputs), shape) for shape, outputs in _ADAPTIVE],
        scaled=lambda n: Case(normal(n, 2 * n, 1, 1), (n, 2 * n, 28, 28)),
        bad=[Bad(Case(_X, (2, 1, 8, 8)), "not a pooling")],
    ),
    Check.of(
        adaptive_max_pool,
        _adaptive_max,
        samples=[
            *(Case(integers(*shape), outputs) for shape, outputs in _ADAPTIVE),
            *(Case(given(np.full((1, 1, 5, 40), -np.inf)), outputs) for outputs in ((2, 2), (3, 17))),
        ],
        scaled=lambda n: Case(normal(n, 2 * n, 28, 28), (7, 7)),
        bad=[
            Bad(Case(_X, (2, 2, 2)), "output_size"),
            Bad(Case(normal(1, 1, 0, 4), 2), "cannot pool planes of size (0, 4)"),
        ],
    ),
    Check.of(
        adaptive_max_pool_backward,
        _max_pool_backward,
        samples=[adaptive_max_backward_case(*each) for each in _ADAPTIVE],
        scaled=lambda n: adaptive_max_backward_case((n, 2 * n, 28, 28), (1, 1)),
        bad=[
            Bad(Case(_X, integers(1, 1, 2, 2, dtype=INT32), (1, 1, 8, 8)), "(1, 1, 4, 4)"),
            Bad(Case(_X, _X, (1, 1, 8, 8)), "int32", DTypeError),
        ],
    ),
]
