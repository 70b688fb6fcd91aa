"""Batch normalisation."""

from typing import Any

import numpy as np

from .... import kernels
from ....kernels.norms.batch_norm import fold_batch_norm
from ....kernels.norms.normalize import update_running
from ....opencl import FLOAT32, FLOAT64, Shape, Tensor
from ...record import Array, Bad, Case, Check, Host, Reads, given, normal, uniform, wide


def with_running(norm: Any) -> Any:
    """The running statistics, which it updates in place, are results too."""
    return lambda x, *rest, **options: (norm(x, *rest, **options), rest[:2])


def _along_channels(x: Host, *arrays: Any) -> list[Any]:
    return [np.reshape(each, np.shape(each) + (1,) * (x.ndim - 1 - np.ndim(each))) for each in arrays]


def _reduced_axes(x: Host, per_activation: bool) -> tuple[int, ...]:
    return (0,) if per_activation else (0, *range(2, x.ndim))


def centered(x: Host, axes: tuple[int, ...]) -> Any:
    """Twice, since even in float64 a mean that is far from 0 is rounded by more than the tolerance."""
    rough = x - x.mean(axes, keepdims=True)
    return rough - rough.mean(axes, keepdims=True)


def _batch_norm(
    x: Host,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    training: bool,
    momentum: float = 0.1,
    per_activation: bool = False,
) -> tuple[Host, ...]:
    axes = _reduced_axes(x, per_activation)
    count = np.prod([x.shape[axis] for axis in axes])
    mean, variance = (x.mean(axes), x.var(axes)) if training else (running_mean, running_var)
    running = [] if running_mean is None else [running_mean, running_var]
    if training and running:
        news = mean, variance * count / (count - 1)
        moves = np.isfinite(mean + variance)
        running = [
            np.where(moves, old + momentum * (new - old), old) for old, new in zip(running, news, strict=True)
        ]
    inverse_std = (variance + 1e-5) ** -0.5
    affine = (1, 0) if weight is None else (weight, bias)
    center, scale, gain, shift = _along_channels(x, mean, inverse_std, *affine)
    return (centered(x, axes) if training else x - center) * scale * gain + shift, mean, inverse_std, *running


def _backward(
    dy: Host, x: Host, mean: Host, inverse_std: Host, weight: Any, training: bool, per_activation: bool
) -> tuple[Host, ...]:
    axes = _reduced_axes(x, per_activation)
    center, scale, gain = _along_channels(x, mean, inverse_std, 1 if weight is None else weight)
    normalized, dnormalized = (x - center) * scale, dy * gain
    if training and x.size:
        through_variance = normalized * (dnormalized * normalized).mean(axes, keepdims=True)
        dnormalized = dnormalized - dnormalized.mean(axes, keepdims=True) - through_variance
    return dnormalized * scale, (dy * normalized).sum(axes), dy.sum(axes)


def _folded(weight: Host, bias: Any, mean: Host, variance: Host, gain: Any, shift: Any, eps: float) -> Any:
    scale = gain / np.sqrt(variance + eps)
    return (weight.T * scale).T, ((0 if bias is None else bias) - mean) * scale + shift


def _run_running(running_mean: Tensor, running_var: Tensor, mean: Tensor, variance: Tensor) -> Any:
    update_running(running_mean, running_var, mean, variance, 0.5, 3)
    return running_mean, running_var


def _running(running_mean: Host, running_var: Host, mean: Host, variance: Host) -> Any:
    pairs = (running_mean, mean), (running_var, 1.5 * variance)
    return tuple(np.where(np.isfinite(mean + variance), (old + new) / 2, old) for old, new in pairs)


def _vector(shape: Shape, per_activation: bool = False) -> Array:
    return wide(uniform(*shape[1 : None if per_activation else 2]))


def _forward_case(shape: Shape, training: bool = True, per_activation: bool = False) -> Case:
    vectors = [_vector(shape, per_activation)] * 4
    return Case(normal(*shape, mean=1, std=2), *vectors, training, 0.3, per_activation=per_activation)


def _backward_case(shape: Shape, training: bool = True, per_activation: bool = False) -> Case:
    vectors = [_vector(shape, per_activation)] * 3
    return Case(normal(*shape, mean=0.3), normal(*shape), *vectors, training, per_activation)


_SHAPES = [(3, 5, 7, 9), (2, 1, 3, 1), (9, 3, 31, 33), (37, 21)]

CHECKS = [
    Check(
        "batch_norm",
        with_running(kernels.batch_norm),
        _batch_norm,
        samples=[
            *map(_forward_case, _SHAPES),
            _forward_case(_SHAPES[0], training=False),
            _forward_case((11, 3, 5, 7), per_activation=True),
            _forward_case((0, 5, 7), training=False),
            Case(normal(3, 5, 19, mean=1000, std=0.01), None, None, None, None, True),
        ],
        # Three channels: the hard case for filling a GPU.
        scaled=lambda n: _forward_case((n, 3, 2 * n + 96, 2 * n + 96)),
        bad=[
            Bad(_forward_case((1, 5, 1, 1)), "more than one value"),
            Bad(Case(normal(2, 4, 3), wide(uniform(5)), wide(uniform(5))), "4 channels"),
            Bad(_forward_case((1, 5, 3), per_activation=True), "for each activation"),
            Bad(
                Case(normal(2, 4, 3), *[_vector((2, 4))] * 2, per_activation=True),
                "running_mean must have shape (4, 3)",
            ),
            Bad(Case(normal(2, 4, 3), None, None), "running_mean"),
        ],
        narrow={"finish_statistics": "it reads one element of x for each channel"},
        reads=Reads.TWICE,  # x for the statistics, and again for y
    ),
    Check.of(
        kernels.batch_norm_backward,
        _backward,
        samples=[
            *map(_backward_case, _SHAPES),
            _backward_case(_SHAPES[0], training=False),
            _backward_case((11, 3, 5, 7), per_activation=True),
            _backward_case((0, 5, 7)),
        ],
        scaled=lambda n: _backward_case((n, n, 56, 56)),
        bad=[Bad(Case(normal(2, 4), normal(3, 4), *[_vector((2, 4))] * 2), "dy must have shape")],
        reads=Reads.TWICE,  # dy and x for the sums, and again for dx
    ),
    Check.combination(
        "running_statistics_of_half",
        _run_running,
        _running,
        [Case(normal(4), uniform(4), given([1, np.inf, 2, np.nan]), given([3, 1, np.inf, np.nan]))],
    ),
    Check.of(
        fold_batch_norm,
        _folded,
        [
            Case(normal(5, 3, 3, 3), normal(5), normal(5), uniform(5), normal(5), normal(5), 0.1),
            Case(normal(19, 37), None, normal(19), uniform(19), 1, 0, 0.1),
        ],
        scaled=None,
        dtypes=(FLOAT32, FLOAT64),
    ),
]
