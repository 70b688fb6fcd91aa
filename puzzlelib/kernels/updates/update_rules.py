"""Each optimizer's settings, checked and turned into the numbers that update_rules.cl takes."""

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...errors import ArgumentError, DTypeError

Settings: TypeAlias = Mapping[str, Any]

_DECAY_RATES = "alpha", "rho"
_PLAIN = float, int, bool  # known without a call, since settings are checked at each step


class Numbers(NamedTuple):
    """update_rules.cl has their places under these names, in capitals."""

    rate: float  # of the direction
    gradient_factor: float
    decay: float  # of the weight, added to the gradient
    shrink: float  # the weight's factor, for decoupled decay
    step: float = 0  # only where a skipped step matters, since without it the table may stay the same
    lr: float = 0  # where it is part of the direction
    lr_decay: float = 0
    momentum: float = 0
    nesterov: float = 0
    mean_share: float = 0  # of the gradient, in a first moment
    square_decay: float = 0  # what a second moment keeps
    square_share: float = 0  # 1 minus that
    root_correction: float = 0
    eps: float = 0


class Rule(NamedTuple):
    name: str
    parts: tuple[str, ...]  # the names of the state, in the kernel's order
    numbers: Callable[[Settings, int], Numbers]  # of checked settings and the step, counted from 1


def check_settings(settings: Settings, names: Iterable[str]) -> None:
    for name in names:
        value = settings[name]
        if name == "betas":
            is_pair = isinstance(value, tuple | list | np.ndarray) and len(value) == 2
            for beta in value if is_pair else [math.nan]:
                if not ((type(beta) in _PLAIN or _is_number(beta)) and 0 <= beta < 1):
                    raise ArgumentError(f"betas are two numbers from 0 to below 1, got {value!r}")
        elif type(value) not in _PLAIN and not _is_number(value):
            raise DTypeError(f"{name} must be a number, got {value!r}")
        elif not value >= 0:
            raise ArgumentError(f"{name} must not be negative, got {value}")
        elif name in _DECAY_RATES and value > 1:
            raise ArgumentError(f"{name} must be between 0 and 1, got {value}")
    if settings.get("nesterov") and (not settings["momentum"] or settings["dampening"]):
        raise ArgumentError("nesterov needs a momentum and no dampening")


def _is_number(value: object) -> bool:
    return isinstance(value, (float, int, Real, np.bool_))  # Real alone is slow


def _numbers(settings: Settings, rate: float, square_decay: float = 0, **own: float) -> Numbers:
    decay, shrink = settings["weight_decay"], 1.0
    if settings.get("decoupled_weight_decay"):
        decay, shrink = 0, 1 - float(settings["lr"]) * float(decay)
    factor = -1 if settings.get("maximize") else 1
    return Numbers(
        rate, factor, decay, shrink, square_decay=square_decay, square_share=1 - square_decay, **own
    )


def _sgd(s: Settings, step: int) -> Numbers:
    """The first velocity is the gradient itself."""
    share, step = 1 - s["dampening"] if step > 1 else 1, step if s["dampening"] else 0
    return _numbers(
        s, s["lr"], momentum=s["momentum"], mean_share=share, nesterov=bool(s["nesterov"]), step=step
    )


def _adam(s: Settings, step: int) -> Numbers:
    beta1, beta2 = map(float, s["betas"])
    rate, correction = s["lr"] / (1 - beta1**step), 1 / math.sqrt(1 - beta2**step)
    return _numbers(s, rate, beta2, mean_share=1 - beta1, root_correction=correction, eps=s["eps"], step=step)


def _adagrad(s: Settings, step: int) -> Numbers:
    rate = s["lr"] / (1 + (step - 1) * s["lr_decay"])
    return _numbers(s, rate, eps=s["eps"], lr_decay=s["lr_decay"], step=step if s["lr_decay"] else 0)


def _adadelta(s: Settings, step: int) -> Numbers:
    return _numbers(s, s["lr"], s["rho"], eps=s["eps"])


def _rmsprop(s: Settings, step: int) -> Numbers:
    return _numbers(s, s["lr"], s["alpha"], momentum=s["momentum"], eps=s["eps"])


def _rmsprop_graves(s: Settings, step: int) -> Numbers:
    return _numbers(s, 1, s["alpha"], lr=s["lr"], momentum=s["momentum"], eps=s["eps"])


def _smorms3(s: Settings, step: int) -> Numbers:
    return _numbers(s, 1, lr=s["lr"], eps=s["eps"])


SGD = Rule("sgd", ("momentum_buffer",), _sgd)
ADAM = Rule("adam", ("exp_avg", "exp_avg_sq", "max_exp_avg_sq"), _adam)
ADAGRAD = Rule("adagrad", ("sum",), _adagrad)
ADADELTA = Rule("adadelta", ("square_avg", "acc_delta"), _adadelta)
RMSPROP = Rule("rmsprop", ("square_avg", "grad_avg", "momentum_buffer"), _rmsprop)
RMSPROP_GRAVES = Rule("rmsprop_graves", ("square_avg", "grad_avg", "delta"), _rmsprop_graves)
SMORMS3 = Rule("smorms3", ("square_avg", "grad_avg", "memory"), _smorms3)

RULES = SGD, ADAM, ADAGRAD, ADADELTA, RMSPROP, RMSPROP_GRAVES, SMORMS3
