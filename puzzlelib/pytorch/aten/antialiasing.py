"""Resizing with `antialias=True`, as a matrix product for each axis. A NaN spreads over its whole plane."""

import functools
from typing import Any

from ... import kernels
from ...errors import ArgumentError
from ...kernels.pointwise.ranges import arange
from ...opencl import Tensor
from ..arguments import as_dtype, expect_float, wide
from ..formulas import Formula, Term, larger, where
from ..registry import operator


def _gap(place: Term, source: Term, step: Term) -> Term:
    """In the filter's units, which widen as the image shrinks."""
    return abs(source + 0.5 - step * (place + 0.5)) / larger(step, 1)


def _cubic(x: Term) -> Term:
    return where(x < 1, (1.5 * x - 2.5) * x * x + 1, where(x < 2, ((2.5 - 0.5 * x) * x - 4) * x + 2, 0))


_FILTERS = {
    "bilinear": Formula(lambda place, source, step: larger(1 - _gap(place, source, step), 0)),
    "bicubic": Formula(lambda place, source, step: _cubic(_gap(place, source, step))),
}


def _weights(mode: str, like: Tensor, sources: int, places: int, is_aligned: bool, scale: Any) -> Tensor:
    """A row for each place."""
    if is_aligned:
        step = (sources - 1) / (places - 1) if places > 1 else 0.0
    else:
        step = 1 / scale if scale and scale > 0 else sources / places
    rows, columns = (arange(count, dtype=like.dtype) for count in (places, sources))
    weights = _FILTERS[mode].on(like.dtype, rows._view((places, 1)), columns, step)
    return weights / weights.sum(1, True)


def _resized(
    mode: str, x: Tensor, shape: Any, size: Any, is_aligned: bool, scales: Any, back: bool
) -> Tensor:
    if expect_float(x).ndim != 4 or len(size) != 2 or min(*shape[1:], *size) < 1:
        raise ArgumentError(f"cannot resize images of shape {shape} to {size}")
    y = wide(x)
    down, across = (
        None if sources == places else _weights(mode, y, sources, places, is_aligned, scale)
        for sources, places, scale in zip(shape[2:], size, (*scales, None, None), strict=False)
    )
    y = y if across is None else kernels.matmul(y, across, transpose_b=not back)
    return as_dtype(y if down is None else kernels.matmul(down, y, transpose_a=back), x.dtype)


def _forward(mode: str, x: Tensor, size: Any, is_aligned: bool, *scales: Any) -> Tensor:
    return _resized(mode, x, x.shape, size, is_aligned, scales, False)


def _backward(mode: str, dy: Tensor, size: Any, shape: Any, is_aligned: bool, *scales: Any) -> Tensor:
    return _resized(mode, dy, shape, size, is_aligned, scales, True)


for _mode in _FILTERS:
    operator(f"_upsample_{_mode}2d_aa.default")(functools.partial(_forward, _mode))
    operator(f"_upsample_{_mode}2d_aa_backward.default")(functools.partial(_backward, _mode))
