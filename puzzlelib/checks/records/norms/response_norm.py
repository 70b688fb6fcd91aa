"""Local response and contrast normalisation, and subtracting a moving average."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ....kernels.norms.response_norm import (
    Response,
    lcn,
    lcn_backward,
    lrn,
    lrn_backward,
    subtract_mean,
    subtract_mean_backward,
)
from ....opencl import FLOAT32, Shape
from ...record import Bad, Case, Check, Host, normal, uniform, wide


class _Windows:
    """For each tap, the slices of the elements that have it and of what it reads."""

    def __init__(self, shape: Shape, size: int, mode: str = "map", lead: int | None = None) -> None:
        self.shape, self.axes = shape, [1] if mode == "cross" else list(range(2, len(shape)))
        first = -((size - 1) // 2 if lead is None else lead)
        self.shifts = list(itertools.product(range(first, first + size), repeat=len(self.axes)))

    def __len__(self) -> int:
        return len(self.shifts)

    def __iter__(self) -> Iterator[tuple[tuple[slice, ...], tuple[slice, ...]]]:
        for shifts in self.shifts:
            yield self._slices([-shift for shift in shifts]), self._slices(list(shifts))

    def _slices(self, shifts: list[int]) -> tuple[slice, ...]:
        slices = [slice(None)] * len(self.shape)
        for axis, shift in zip(self.axes, shifts, strict=True):
            slices[axis] = slice(max(shift, 0), max(self.shape[axis] + min(shift, 0), 0))
        return tuple(slices)

    def sum(self, values: Host) -> Host:
        sums = np.zeros(self.shape)
        for own, tap in self:
            sums[own] += values[tap]
        return sums

    def scatter(self, values: Host) -> Host:
        sums = np.zeros(self.shape)
        for own, tap in self:
            sums[tap] += values[own]
        return sums

    def count(self, include_pad: bool) -> Any:
        return len(self) if include_pad else self.sum(np.ones(self.shape))


def _lrn(x: Host, size: int, alpha: float, beta: float, k: float, *window: Any) -> tuple[Host, Host]:
    windows = _Windows(x.shape, size, *window)
    scale = k + alpha * windows.sum(x * x) / len(windows)
    return x / scale**beta, scale


def _lrn_backward(dy: Host, x: Host, scale: Host, size: int, alpha: float, beta: float, *window: Any) -> Any:
    windows = _Windows(x.shape, size, *window)
    dscale = -beta * dy * x / scale ** (beta + 1)
    return dy / scale**beta + 2 * x * windows.scatter(dscale * alpha / len(windows))


def _lcn(x: Host, size: int, response: Response, include_pad: bool) -> tuple[Host, ...]:
    windows, squares = _Windows(x.shape, size), np.zeros(x.shape)
    mean = windows.sum(x) / windows.count(include_pad)
    for own, tap in windows:
        squares[own] += (x[tap] - mean[own]) ** 2
    scale = response.k + response.alpha * squares / len(windows)
    return x / scale**response.beta, scale, mean


def _run_lcn_backward(dy: Any, x: Any, *settings: Any) -> Any:
    _, scale, mean = lcn(x, *settings)
    assert scale is not None and mean is not None
    return lcn_backward(dy, x, scale, mean, *settings)


def _lcn_backward(dy: Host, x: Host, size: int, response: Response, include_pad: bool) -> Any:
    windows, (_, scale, mean) = _Windows(x.shape, size), _lcn(x, size, response, include_pad)
    dsquares = -response.beta * dy * x / scale ** (response.beta + 1) * response.alpha / len(windows)
    dx, dmean = dy / scale**response.beta, np.zeros(x.shape)
    for own, tap in windows:
        ddeviation = 2 * dsquares[own] * (x[tap] - mean[own])
        dx[tap] += ddeviation
        dmean[own] -= ddeviation
    return dx + windows.scatter(dmean / windows.count(include_pad))


def _subtract_mean(x: Host, size: int, include_pad: bool) -> Any:
    windows = _Windows(x.shape, size)
    return x - windows.sum(x) / windows.count(include_pad)


def _subtract_mean_backward(dy: Host, size: int, include_pad: bool) -> Any:
    windows = _Windows(dy.shape, size)
    return dy - windows.scatter(dy / windows.count(include_pad))


def lrn_case(shape: Shape, size: int, beta: float, mode: str) -> Case:
    return Case(normal(*shape, std=2), size, 0.7, beta, 1.5, mode)


def lrn_backward_case(shape: Shape, size: int, beta: float, mode: str) -> Case:
    return Case(normal(*shape), normal(*shape), wide(uniform(*shape)), size, 0.7, beta, mode)


def _maps(n: int) -> Shape:
    return n, max(n, 4), 56, 56


def _alexnet_maps(n: int) -> Shape:
    return n // 2, n + 32, 55, 55


# Each size of window is a program. The wide map crosses the spans of work-groups, and the tall one strips.
_MAPS = [(2, 3, 7, 9), (1, 1, 3, 271), (1, 1, 43, 2), (0, 2, 3, 3)]
_LRN = [
    ((2, 23, 3, 7), 5, 0.75, "cross"),
    ((1, 3, 271), 5, 0.6, "cross"),
    *((shape, 4, 0.75, "map") for shape in _MAPS),
]
_AVERAGES = [(shape, 5, include_pad) for shape in _MAPS for include_pad in (True, False)]
_RESPONSE = Response(0.7, 0.75, 1.5)


def _of_average(kernel: Any, reference: Any) -> Check:
    samples = [Case(normal(*shape, mean=1), size, pad) for shape, size, pad in _AVERAGES]
    bad = Bad(Case(normal(*_MAPS[0]), 200, True), "size must be from 1 to 127")
    return Check.of(kernel, reference, samples, lambda n: Case(normal(*_maps(n)), 5, True), [bad], (FLOAT32,))


CHECKS = [
    Check.of(
        lrn,
        _lrn,
        samples=[lrn_case(*each) for each in _LRN],
        scaled=lambda n: lrn_case(_alexnet_maps(n), 5, 0.75, "cross"),
        bad=[
            Bad(Case(normal(2, 3, 4), 0), "size must be from 1"),
            Bad(Case(normal(2, 3, 4), 3, lead=3), "0 to 2 taps before"),
            Bad(Case(normal(2, 3, 4), mode="within"), "'within'"),
            Bad(Case(normal(2, 3), mode="map"), "1 or 2 spatial axes"),
            Bad(Case(normal(2, 3, 4), k=-1), "alpha and k of 0 or more"),
        ],
    ),
    # All operations reach memory through the same code, so the rest are checked in float32.
    Check.of(
        lrn_backward,
        _lrn_backward,
        samples=[lrn_backward_case(*each) for each in _LRN],
        scaled=lambda n: lrn_backward_case(_alexnet_maps(n), 5, 0.75, "cross"),
        bad=[Bad(Case(*[normal(2, 3, 4)] * 2, uniform(2, 3)), "scale must have shape")],
        dtypes=(FLOAT32,),
    ),
    Check.of(
        lcn,
        _lcn,
        samples=[
            *(Case(normal(*shape, mean=1), size, _RESPONSE, pad) for shape, size, pad in _AVERAGES),
            Case(normal(*_MAPS[0], mean=1000, std=0.01), 5, Response(1, 0.5, 0), False),
        ],
        scaled=lambda n: Case(normal(*_maps(n)), 5, _RESPONSE, True),
        bad=[Bad(Case(normal(2, 3), 5, _RESPONSE, True), "1 or 2 spatial axes")],
        dtypes=(FLOAT32,),
    ),
    Check(
        "lcn_backward",
        _run_lcn_backward,
        _lcn_backward,
        samples=[
            Case(normal(*shape), normal(*shape, mean=1), size, _RESPONSE, pad)
            for shape, size, pad in _AVERAGES
        ],
        scaled=lambda n: Case(normal(*_maps(n)), normal(*_maps(n)), 5, _RESPONSE, True),
        bad=[Bad(Case(normal(2, 3), normal(*_MAPS[0]), 5, _RESPONSE, True), "dy must have")],
        dtypes=(FLOAT32,),
    ),
    _of_average(subtract_mean, _subtract_mean),
    _of_average(subtract_mean_backward, _subtract_mean_backward),
]
