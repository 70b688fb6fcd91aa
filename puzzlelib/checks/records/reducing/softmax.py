"""Softmax."""

from typing import Any

import numpy as np

from .... import kernels
from ....opencl.shapes import Shape
from ...record import Bad, Case, Check, Host, given, normal, uniform


def log_softmax(x: Host, axis: int) -> Any:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


EXTREME = given([[1e4, -1e4, 0], [-1e4, 1e4, -np.inf], [-np.inf, -np.inf, 2]])
_SOFTMAX: list[tuple[Shape, int]] = [((37, 10), -1), ((2, 4099), 1), ((2, 5, 3, 7), 1), ((0, 3), 1)]


def _forward(kernel: Any, reference: Any) -> Check:
    return Check.of(
        kernel,
        reference,
        samples=[*(Case(normal(*shape, std=3), axis) for shape, axis in _SOFTMAX), Case(EXTREME)],
        scaled=lambda n: Case(normal(4 * n * n, 1000)),
        bad=[Bad(Case(normal(2, 3), 2), "axis 2", IndexError)],
    )


CHECKS = [
    _forward(kernels.softmax, lambda x, axis=-1: np.exp(log_softmax(x, axis))),
    Check.of(
        kernels.softmax_backward,
        lambda dy, y, axis=-1: y * (dy - (dy * y).sum(axis, keepdims=True)),
        samples=[
            Case(normal(*shape), uniform(*shape, low=0, high=2 / shape[axis]), axis)
            for shape, axis in _SOFTMAX
        ],
        scaled=lambda n: Case(normal(4 * n * n, 1000), uniform(4 * n * n, 1000, low=0, high=0.002)),
        bad=[Bad(Case(normal(2, 3), normal(3, 2)), "dy must have shape")],
    ),
    _forward(kernels.log_softmax, lambda x, axis=-1: log_softmax(x, axis)),
    Check.of(
        kernels.log_softmax_backward,
        lambda dy, y, axis=-1: dy - np.exp(y) * dy.sum(axis, keepdims=True),
        samples=[Case(normal(*shape), normal(*shape, mean=-5), axis) for shape, axis in _SOFTMAX],
        scaled=lambda n: Case(normal(4 * n * n, 1000), normal(4 * n * n, 1000, mean=-7)),
        bad=[Bad(Case(normal(2, 3), normal(3, 2)), "dy must have shape")],
    ),
]
