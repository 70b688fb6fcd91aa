"""Layer and RMS normalisation."""

from typing import Any

import numpy as np

from ....kernels.norms.layer_norm import layer_norm, layer_norm_backward, rms_norm, rms_norm_backward
from ....opencl import FLOAT32, Shape
from ...record import Bad, Case, Check, Host, normal, uniform, wide
from .batch_norm import centered


def _layer_norm(x: Host, shape: Shape, weight: Any = 1, bias: Any = 0) -> tuple[Host, ...]:
    axes = tuple(range(-len(shape), 0))
    deviations = centered(x, axes)
    inverse_std = ((deviations**2).mean(axes) + 1e-5) ** -0.5
    return deviations * np.expand_dims(inverse_std, axes) * weight + bias, x.mean(axes), inverse_std


def _rms_norm(x: Host, shape: Shape, weight: Any = 1, eps: float = 2**-23) -> tuple[Host, ...]:
    axes = tuple(range(-len(shape), 0))
    inverse_rms = ((x * x).mean(axes) + eps) ** -0.5
    return x * np.expand_dims(inverse_rms, axes) * weight, inverse_rms


def _backward(
    dy: Host, x: Host, mean: Any, inverse_std: Host, weight: Any = 1, needs: tuple[bool, ...] = (True,) * 3
) -> tuple[Host, ...]:
    rows, axes = tuple(range(inverse_std.ndim)), tuple(range(inverse_std.ndim, x.ndim))
    scale = np.expand_dims(inverse_std, axes)
    normalized, dnormalized = (x if mean is None else x - np.expand_dims(mean, axes)) * scale, dy * weight
    dx = dnormalized - normalized * (dnormalized * normalized).mean(axes, keepdims=True)
    if mean is not None:
        dx -= dnormalized.mean(axes, keepdims=True)
    gradients = dx * scale, (dy * normalized).sum(rows), dy.sum(rows)
    return tuple(gradient for gradient, needed in zip(gradients, needs, strict=True) if needed)


def _forward_case(rows: Shape, row: Shape, parameters: int = 2) -> Case:
    return Case(normal(*rows, *row, mean=1, std=2), row, *[wide(uniform(*row))] * parameters)


def _backward_case(rows: Shape, row: Shape, statistics: int = 2, **options: Any) -> Case:
    saved = [wide(uniform(*rows))] * statistics
    return Case(normal(*rows, *row, mean=0.3), normal(*rows, *row), *saved, wide(uniform(*row)), **options)


def _tokens(n: int) -> tuple[Shape, Shape]:
    return (4 * n, max(n, 32)), (8 * n + 256,)


# The last is too long for rows.cl.
_SHAPES: list[tuple[Shape, Shape]] = [
    ((5, 7), (3, 7)),
    ((301,), (3,)),
    ((3,), (1031,)),
    ((), (67,)),
    ((0,), (5,)),
    ((2,), (4099,)),
]

CHECKS = [
    Check.of(
        layer_norm,
        _layer_norm,
        samples=[
            *(_forward_case(*shapes) for shapes in _SHAPES),
            _forward_case((3,), (19,), parameters=0),
            Case(normal(3, 67, mean=1000, std=0.01), (67,)),
        ],
        scaled=lambda n: _forward_case(*_tokens(n)),
        bad=[
            Bad(Case(normal(2, 3), 4), "ends in (4,), got (2, 3)"),
            Bad(Case(normal(2, 3), ()), "at least one axis"),
            Bad(Case(normal(2, 3), 3, wide(uniform(2))), "weight must have shape (3,)"),
            Bad(Case(normal(2, 3), 3, eps=-1), "eps must be 0 or more"),
        ],
    ),
    Check.of(
        layer_norm_backward,
        _backward,
        samples=[
            *(_backward_case(*shapes) for shapes in _SHAPES),
            _backward_case((3,), (19,), needs=(True, False, False)),
            _backward_case((3,), (19,), needs=(False, False, True)),
        ],
        scaled=lambda n: _backward_case(*_tokens(n)),
        bad=[
            Bad(Case(normal(2, 3), normal(2, 3), uniform(3), uniform(3)), "shape (2,)"),
            Bad(_backward_case((2,), (3,), needs=(True,)), "each of the 3 gradients"),
        ],
    ),
    # These run layer_norm's programs, whose records cover the other dtypes.
    Check.of(
        rms_norm,
        _rms_norm,
        samples=[*(_forward_case(*shapes, 1) for shapes in _SHAPES), Case(normal(3, 19, std=1e-4), (19,))],
        scaled=lambda n: _forward_case(*_tokens(n), parameters=1),
        bad=[Bad(Case(normal(2, 3), (2, 2, 3)), "ends in (2, 2, 3)")],
        dtypes=(FLOAT32,),
    ),
    Check.of(
        rms_norm_backward,
        lambda dy, x, inverse_rms, weight: _backward(dy, x, None, inverse_rms, weight)[:2],
        samples=[_backward_case(*shapes, statistics=1) for shapes in _SHAPES],
        scaled=lambda n: _backward_case(*_tokens(n), statistics=1),
        bad=[Bad(Case(normal(2, 4), normal(2, 3), uniform(2)), "dy must have shape")],
        dtypes=(FLOAT32,),
    ),
]
