"""Group and instance normalisation. They run layer norm's programs, whose records cover the other dtypes."""

from typing import Any

import numpy as np

from ....kernels.norms.group_norm import (
    group_norm,
    group_norm_backward,
    instance_norm,
    instance_norm_backward,
)
from ....opencl import FLOAT32, Shape
from ...record import Bad, Case, Check, Host, Reads, normal, per_channel, uniform
from .batch_norm import with_running


def _rows(x: Host, groups: int) -> Host:
    return x.reshape(len(x), groups, np.prod(x.shape[1:]) // groups)


def _group_norm(x: Host, groups: int, weight: Any = 1, bias: Any = 0) -> tuple[Host, ...]:
    rows = _rows(x, groups)
    mean, inverse_std = rows.mean(2), (rows.var(2) + 1e-5) ** -0.5
    normalized = ((rows - mean[..., None]) * inverse_std[..., None]).reshape(x.shape)
    return normalized * per_channel(weight, x) + per_channel(bias, x), mean, inverse_std


def _instance_norm(
    x: Host, running_mean: Any = None, running_var: Any = None, weight: Any = 1, bias: Any = 0
) -> tuple[Host, ...]:
    results = _group_norm(x, x.shape[1], weight, bias)
    if running_mean is None:
        return results
    if x.size:
        mean, variance = results[1].mean(0), _rows(x, x.shape[1]).var(2, ddof=1).mean(0)
        moves = np.isfinite(mean + variance)
        running_mean = np.where(moves, 0.9 * running_mean + 0.1 * mean, running_mean)
        running_var = np.where(moves, 0.9 * running_var + 0.1 * variance, running_var)
    return *results, running_mean, running_var


def _backward(
    dy: Host, x: Host, mean: Host, inverse_std: Host, weight: Any = 1, needs: tuple[bool, ...] = (True,) * 3
) -> tuple[Host, ...]:
    groups, others, scale = mean.shape[1], (0, *range(2, x.ndim)), inverse_std[..., None]
    normalized = (_rows(x, groups) - mean[..., None]) * scale
    dnormalized = _rows(dy * per_channel(weight, x), groups)
    through_variance = normalized * (dnormalized * normalized).mean(2, keepdims=True)
    dx = (dnormalized - dnormalized.mean(2, keepdims=True) - through_variance) * scale
    gradients = dx.reshape(x.shape), (dy * normalized.reshape(x.shape)).sum(others), dy.sum(others)
    return tuple(gradient for gradient, needed in zip(gradients, needs, strict=True) if needed)


def _group_case(shape: Shape, groups: int) -> Case:
    return Case(normal(*shape, mean=1, std=2), groups, uniform(shape[1]), uniform(shape[1]))


def _instance_case(shape: Shape) -> Case:
    return Case(normal(*shape, mean=1, std=2), *[uniform(shape[1])] * 4)


def _backward_case(shape: Shape, groups: int, needs: tuple[bool, ...] = (True,) * 3) -> Case:
    saved = [uniform(shape[0], groups)] * 2
    return Case(normal(*shape, mean=0.3), normal(*shape), *saved, uniform(shape[1]), needs)


_ONLY_DX = (True, False, False)
# The last of each is too long for rows.cl.
_GROUPED = [((3, 6, 5, 7), 2), ((41, 15, 3), 3), ((5, 21), 3), ((0, 4, 3), 2), ((2, 6, 37, 37), 2)]
_MAPS = [(3, 5, 7, 9), (41, 7, 3), (0, 3, 4), (2, 2, 4099)]

CHECKS = [
    Check.of(
        group_norm,
        _group_norm,
        samples=[
            *(_group_case(*each) for each in _GROUPED),
            Case(normal(2, 4, 2053, mean=1000, std=0.01), 2),
        ],
        scaled=lambda n: _group_case((2 * n + 28, 4 * n, 16, 16), n // 2),
        bad=[
            Bad(Case(normal(2, 6, 3), 4), "do not divide into 4 groups"),
            Bad(Case(normal(6), 2), "2 or more axes"),
            Bad(Case(normal(2, 6, 3), 2, uniform(2)), "has 6 channels"),
        ],
        dtypes=(FLOAT32,),
    ),
    Check.of(
        group_norm_backward,
        _backward,
        samples=[
            *(_backward_case(*each) for each in _GROUPED),
            *(_backward_case(*each, _ONLY_DX) for each in _GROUPED[:3]),
        ],
        scaled=lambda n: _backward_case((n // 2, 2 * n, 56, 56), n // 2),
        bad=[Bad(Case(normal(2, 4), normal(2, 4), uniform(2), uniform(2)), "(batch, groups)")],
        dtypes=(FLOAT32,),
        reads=Reads.TWICE,  # rows too long to hold: for the sums, and again for dx
    ),
    Check(
        "instance_norm",
        with_running(instance_norm),
        _instance_norm,
        samples=[*map(_instance_case, _MAPS), Case(normal(2, 3, 19))],
        scaled=lambda n: Case(normal(n, n, 56, 56)),
        bad=[
            Bad(Case(normal(2, 3, 1, 1)), "more than one value"),
            Bad(Case(normal(2, 3)), "3 or more axes"),
            Bad(Case(normal(2, 3, 4), uniform(3)), "both running_mean and running_var"),
        ],
        dtypes=(FLOAT32,),
    ),
    Check.of(
        instance_norm_backward,
        _backward,
        samples=[
            *(_backward_case(shape, shape[1]) for shape in _MAPS),
            _backward_case(_MAPS[1], 7, _ONLY_DX),
        ],
        scaled=lambda n: Case(*[normal(n, n, 56, 56)] * 2, *[uniform(n, n)] * 2, needs=_ONLY_DX),
        bad=[Bad(_backward_case((2, 4, 3), 2), "mean must have shape (2, 4)")],
        dtypes=(FLOAT32,),
    ),
]
