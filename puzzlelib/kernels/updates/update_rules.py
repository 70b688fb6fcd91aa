"""Each optimizer's settings, checked and turned into the numbers that its rule in updates.cl takes."""

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...errors import ArgumentError, DTypeError

Settings: TypeAlias = Mapping[str, Any]
Numbers: TypeAlias = tuple[float, ...]

NUMBERS = 10
_DECAY_RATES = "alpha", "rho"


class Rule(NamedTuple):
    name: str
    parts: tuple[str, ...]  # the names of the state, in the kernel's order
    numbers: Callable[[Settings, int], Numbers]  # of checked settings and the step, counted from 1


def check_settings(settings: Settings, names: Iterable[str]) -> None:
    for name in names:
        value = settings[name]
        if name == "betas":
            pair = isinstance(value, tuple | list | np.ndarray) and len(value) == 2
            if not pair or not all(_is_number(beta) and 0 <= beta < 1 for beta in value):
                raise ArgumentError(f"betas are two numbers from 0 to below 1, got {value!r}")
        elif not _is_number(value):
            raise DTypeError(f"{name} must be a number, got {value!r}")
        elif not value >= 0:
            raise ArgumentError(f"{name} must not be negative, got {value}")
        elif name in _DECAY_RATES and value > 1:
            raise ArgumentError(f"{name} must be between 0 and 1, got {value}")
    if settings.get("nesterov") and (not settings["momentum"] or settings["dampening"]):
        raise ArgumentError("nesterov needs a momentum and no dampening")


def _is_number(value: object) -> bool:
    return isinstance(value, (float, int, Real, np.bool_))  # Real alone is slow


def _numbers(settings: Settings, rate: float, *own: float, step: int = 0) -> Numbers:
    """The rate, the gradient's factor, both kinds of weight decay, the rule's own, and last the step."""
    decay, shrink = settings["weight_decay"], 1.0
    if settings.get("decoupled_weight_decay"):
        decay, shrink = 0, 1 - float(settings["lr"]) * float(decay)
    numbers = rate, -1 if settings.get("maximize") else 1, decay, shrink, *own
    return numbers + (0,) * (NUMBERS - 1 - len(numbers)) + (step,)


def _sgd(s: Settings, step: int) -> Numbers:
    """The first velocity is the gradient itself."""
    own = s["momentum"], 1 - s["dampening"] if step > 1 else 1, bool(s["nesterov"])
    return _numbers(s, s["lr"], *own, step=step if s["dampening"] else 0)  # without, its table stays the same


def _adam(s: Settings, step: int) -> Numbers:
    beta1, beta2 = map(float, s["betas"])
    rate, root_correction = s["lr"] / (1 - beta1**step), 1 / math.sqrt(1 - beta2**step)
    return _numbers(s, rate, 1 - beta1, beta2, 1 - beta2, root_correction, s["eps"], step=step)


def _adagrad(s: Settings, step: int) -> Numbers:
    rate = s["lr"] / (1 + (step - 1) * s["lr_decay"])
    return _numbers(s, rate, s["eps"], s["lr_decay"], step=step if s["lr_decay"] else 0)


def _adadelta(s: Settings, step: int) -> Numbers:
    return _numbers(s, s["lr"], s["rho"], 1 - s["rho"], s["eps"])


def _rmsprop(s: Settings, step: int) -> Numbers:
    return _numbers(s, s["lr"], s["alpha"], 1 - s["alpha"], s["momentum"], s["eps"])


def _rmsprop_graves(s: Settings, step: int) -> Numbers:
    return _numbers(s, 1, s["lr"], s["alpha"], 1 - s["alpha"], s["momentum"], s["eps"])


def _smorms3(s: Settings, step: int) -> Numbers:
    return _numbers(s, 1, s["lr"], s["eps"])


SGD = Rule("sgd", ("momentum_buffer",), _sgd)
ADAM = Rule("adam", ("exp_avg", "exp_avg_sq", "max_exp_avg_sq"), _adam)
ADAGRAD = Rule("adagrad", ("sum",), _adagrad)
ADADELTA = Rule("adadelta", ("square_avg", "acc_delta"), _adadelta)
RMSPROP = Rule("rmsprop", ("square_avg", "grad_avg", "momentum_buffer"), _rmsprop)
RMSPROP_GRAVES = Rule("rmsprop_graves", ("square_avg", "grad_avg", "delta"), _rmsprop_graves)
SMORMS3 = Rule("smorms3", ("square_avg", "grad_avg", "memory"), _smorms3)

RULES = SGD, ADAM, ADAGRAD, ADADELTA, RMSPROP, RMSPROP_GRAVES, SMORMS3
