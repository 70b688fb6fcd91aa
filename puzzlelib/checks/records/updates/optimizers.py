"""Optimizer updates."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ....errors import DTypeError
from ....kernels.cores.multi_tensor import CHUNK, POINTERS
from ....kernels.updates import optimizers as updates
from ....kernels.updates import update_rules
from ....kernels.updates.loss_scale import OVERFLOWED, SCALE, UNSETTLED_SKIPS, LossScale
from ....opencl import Tensor
from ....opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32, DType
from ...record import FLOATS, Array, Bad, Case, Check, Host, given, integers, normal, uniform, wide


def _descending(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a rule the two settings that all share, which only change the gradient."""

    def step(
        weight: Host, gradient: Host, *state: Any, weight_decay: float = 0, maximize: bool = False, **own: Any
    ) -> Any:
        return rule(weight, (-gradient if maximize else gradient) + weight_decay * weight, *state, **own)

    return step


def _blend(average: Any, value: Any, kept: Any) -> Any:
    return kept * average + (1 - kept) * value


def _kept(*results: Any) -> Any:
    return tuple(each for each in results if each is not None)


@_descending
def _sgd(
    weight: Host,
    gradient: Host,
    velocity: Any = None,
    *,
    lr: float,
    momentum: float = 0,
    dampening: float = 0,
    nesterov: bool = False,
) -> Any:
    if velocity is None:
        return weight - lr * gradient
    velocity = momentum * velocity + (1 - dampening) * gradient
    return weight - lr * (gradient + momentum * velocity if nesterov else velocity), velocity


@_descending
def _adam(
    weight: Host,
    gradient: Host,
    mean: Host,
    square: Host,
    step: int,
    largest: Any = None,
    *,
    lr: float,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
) -> Any:
    mean, square = _blend(mean, gradient, betas[0]), _blend(square, gradient**2, betas[1])
    largest = None if largest is None else np.maximum(largest, square)
    root = np.sqrt((square if largest is None else largest) / (1 - betas[1] ** step))
    return _kept(weight - lr * mean / (1 - betas[0] ** step) / (root + eps), mean, square, largest)


def _adamw(weight: Host, *others: Any, lr: float, weight_decay: float = 1e-2, **settings: Any) -> Any:
    return _adam(weight * (1 - lr * weight_decay), *others, lr=lr, **settings)


@_descending
def _adagrad(
    weight: Host, gradient: Host, total: Host, step: int, lr: float, lr_decay: float = 0, eps: float = 1e-10
) -> Any:
    total = total + gradient**2
    return weight - lr / (1 + (step - 1) * lr_decay) * gradient / (np.sqrt(total) + eps), total


@_descending
def _adadelta(
    weight: Host, gradient: Host, square: Host, deltas: Host, lr: float, rho: float = 0.9, eps: float = 1e-6
) -> Any:
    square = _blend(square, gradient**2, rho)
    delta = np.sqrt(deltas + eps) / np.sqrt(square + eps) * gradient
    return weight - lr * delta, square, _blend(deltas, delta**2, rho)


@_descending
def _rmsprop(
    weight: Host,
    gradient: Host,
    square: Host,
    mean: Any = None,
    velocity: Any = None,
    *,
    lr: float,
    alpha: float = 0.99,
    eps: float = 1e-8,
    momentum: float = 0,
) -> Any:
    square, mean = _blend(square, gradient**2, alpha), None if mean is None else _blend(mean, gradient, alpha)
    direction = gradient / (np.sqrt(square if mean is None else square - mean**2) + eps)
    if velocity is not None:
        direction = velocity = momentum * velocity + direction
    return _kept(weight - lr * direction, square, mean, velocity)


@_descending
def _rmsprop_graves(
    weight: Host,
    gradient: Host,
    square: Host,
    mean: Host,
    delta: Host,
    lr: float,
    alpha: float = 0.95,
    momentum: float = 0.9,
    eps: float = 1e-4,
) -> Any:
    square, mean = _blend(square, gradient**2, alpha), _blend(mean, gradient, alpha)
    delta = momentum * delta - lr * gradient / np.sqrt(square - mean**2 + eps)
    return weight + delta, square, mean, delta


@_descending
def _smorms3(
    weight: Host, gradient: Host, square: Host, mean: Host, memory: Host, lr: float, eps: float = 1e-16
) -> Any:
    kept = memory / (memory + 1)
    square, mean = _blend(square, gradient**2, kept), _blend(mean, gradient, kept)
    signal = mean**2 / (square + eps)
    weight = weight - gradient * np.minimum(lr, signal) / (np.sqrt(square) + eps)
    return weight, square, mean, 1 + memory * (1 - signal)


def _mean(*shape: int) -> Array:
    """Its square stays below every value of `uniform`, as that of a real running mean would."""
    return uniform(*shape, low=-0.5, high=0.5)


def _case(shape: tuple[int, ...], *state: Any, **settings: Any) -> Case:
    """A callable in `state` makes a Tensor of the weight's shape."""
    tensors = (wide(each(*shape)) if callable(each) else each for each in state)
    return Case(normal(*shape), normal(*shape), *tensors, **{"lr": 0.5} | settings)


def _check(
    kernel: Callable[..., None],
    reference: Callable[..., Any],
    state: tuple[Any, ...],
    settings: dict[str, Any],
    *more: Case,
    bad: Sequence[Bad],
    dtypes: Sequence[DType] = (FLOAT32,),
) -> Check:
    """All rules are one program, whose loads and stores are the same for each: few need every dtype."""

    def run(weight: Tensor, gradient: Tensor, *state: Any, **settings: Any) -> Any:
        kernel(weight, gradient, *state, **settings)
        return weight, *(part for part in state if isinstance(part, Tensor))

    samples = [
        _case((7, 151), *state, weight_decay=0.1, **settings),
        _case((3,), *state),
        _case((0, 3), *state),
    ]
    return Check(
        kernel.__name__,
        run,
        reference,
        [*samples, *more],
        lambda n: _case((16 * n, 8 * n, 3, 3), *state, **settings),
        bad,
        dtypes,
    )


def _many_case(sizes: Sequence[int]) -> Case:
    """The two flat buffers of Adam's state, then a weight and its gradient for each size."""
    total = sum(sizes)
    return Case(wide(normal(total)), wide(uniform(total)), *(normal(size) for size in sizes for _ in "wg"))


def _settings_of(index: int) -> dict[str, Any]:
    return {"lr": 0.1 * (1 + index % 5), "betas": (0.8, 0.9), "eps": 0.01, "weight_decay": 0.1 * (index % 2)}


def _run_many(means: Tensor, squares: Tensor, *pairs: Tensor) -> Any:
    """Each weight has settings and a step count of its own."""
    weights, members = pairs[::2], []
    for index, start in enumerate(itertools.accumulate((w.size for w in weights[:-1]), initial=0)):
        state = [*(flat._view(weights[index].shape, start) for flat in (means, squares)), None]
        numbers = update_rules.ADAM.numbers(_settings_of(index), 1 + index % 3)
        members.append((pairs[2 * index : 2 * index + 2], state, numbers))
    updates.update_many(update_rules.ADAM, members)
    return means, squares, *weights


def _many(means: Host, squares: Host, *pairs: Host) -> Any:
    cuts = np.cumsum([weight.size for weight in pairs[::2]])[:-1]
    members = zip(pairs[::2], pairs[1::2], np.split(means, cuts), np.split(squares, cuts), strict=True)
    steps = [_adam(*each, 1 + index % 3, **_settings_of(index)) for index, each in enumerate(members)]
    weights, new_means, new_squares = zip(*steps, strict=True)
    return np.concatenate(new_means), np.concatenate(new_squares), *weights


def layer_sizes(n: int) -> list[int]:
    """As in a convolutional net: each weight is followed by two short vectors."""
    return [size for layer in range(n) for size in (9 * n * n * (1 + layer % 8), 4 * n, 4 * n)]


def _run_scaled(state: Tensor, weight: Tensor, gradient: Tensor, mean: Tensor, square: Tensor) -> Any:
    member = (weight, gradient), (mean, square, None), update_rules.ADAM.numbers(_settings_of(1), 5)
    updates.update_many(update_rules.ADAM, [member], LossScale(state))
    return weight, mean, square


def _scaled(state: Host, weight: Host, gradient: Host, mean: Host, square: Host) -> Any:
    if state[OVERFLOWED]:
        return weight, mean, square
    return _adam(weight, gradient / state[SCALE], mean, square, 5 - state[UNSETTLED_SKIPS], **_settings_of(1))


def _scaled_case(state: list[int], size: int, dtype: DType = FLOAT16) -> Case:
    gradient = dataclasses.replace(normal(size, std=state[SCALE]), dtype=dtype)
    return Case(given(state), normal(size), gradient, normal(size), uniform(size))


_ADAM = {"betas": (0.5, 0.8), "eps": 0.1, "maximize": True}

CHECKS = [
    _check(
        updates.sgd_update,
        _sgd,
        (normal,),
        {"momentum": 0.9, "dampening": 0.2, "maximize": True},
        _case((CHUNK + 5,), weight_decay=0.1),
        _case((), normal, momentum=0.9, nesterov=True),
        bad=[
            Bad(Case(normal(3), normal(4), lr=1), "gradient must have shape (3,)"),
            Bad(Case(normal(3), normal(3), normal(4), lr=1), "velocity must have shape (3,)"),
            Bad(Case(*[integers(3, dtype=np.int32)] * 2, lr=1), "must be a float Tensor", DTypeError),
            Bad(_case((3,), momentum=0.9), "needs a velocity"),
        ],
    ),
    _check(
        updates.adam_update,
        _adam,
        (normal, uniform, 3),
        _ADAM,
        _case((67,), normal, uniform, 1, uniform, **_ADAM),
        bad=[
            Bad(_case((3,), normal, uniform, 0), "from 1"),
            Bad(_case((3,), normal, None, 1), "exp_avg_sq must be a Tensor", DTypeError),
            Bad(
                _case((3,), normal, integers(3, dtype=np.int32), 1), "exp_avg_sq must be float32", DTypeError
            ),
        ],
    ),
    _check(
        updates.adamw_update,
        _adamw,
        (normal, uniform, 3),
        _ADAM,
        bad=[Bad(_case((3,), normal, uniform, 1, betas=(0.9, 1)), "betas")],
    ),
    _check(
        updates.adagrad_update,
        _adagrad,
        (uniform, 3),
        {"lr_decay": 0.2, "eps": 0.1, "maximize": True},
        bad=[Bad(_case((3,), uniform, 1, lr_decay=-1), "lr_decay must not be negative")],
    ),
    _check(
        updates.adadelta_update,
        _adadelta,
        (uniform, uniform),
        {"rho": 0.7, "eps": 0.1, "maximize": True},
        bad=[Bad(_case((3,), uniform, uniform, rho=1.5), "rho must be between 0 and 1")],
    ),
    _check(
        updates.rmsprop_update,
        _rmsprop,
        (uniform,),
        {"alpha": 0.7, "eps": 0.1, "maximize": True},
        _case((67,), uniform, _mean, normal, alpha=0.7, momentum=0.9),
        _case((67,), uniform, None, normal, momentum=0.9),
        bad=[Bad(_case((3,), uniform, momentum=0.9), "needs a momentum_buffer")],
    ),
    _check(
        updates.rmsprop_graves_update,
        _rmsprop_graves,
        (uniform, _mean, normal),
        {"alpha": 0.7, "momentum": 0.5, "eps": 0.1},
        bad=[Bad(_case((3,), uniform, _mean, normal(4)), "delta must have shape (3,)")],
    ),
    _check(
        updates.smorms3_update,
        _smorms3,
        (uniform, _mean, uniform),
        {"lr": 0.2, "eps": 0.1},
        bad=[Bad(_case((3,), uniform, _mean, uniform, lr="0.1"), "lr must be a number", DTypeError)],
        dtypes=FLOATS,
    ),
    Check.combination(
        "scaled_update",
        _run_scaled,
        _scaled,
        [
            *(_scaled_case(state, 151) for state in ([512, 0, 0, 0, 0], [512, 1, 0, 0, 0], [8, 0, 0, 3, 7])),
            _scaled_case([1, 0, 0, 0, 0], 151, BFLOAT16),
        ],
    ),
    Check(
        "update_many",
        _run_many,
        _many,
        samples=[_many_case([5, 0, CHUNK + 1, 1, CHUNK, 67]), _many_case(range(1, POINTERS // 2 + 3))],
        scaled=lambda n: _many_case(layer_sizes(n)),
    ),
]
