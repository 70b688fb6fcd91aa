"""The special functions that initialisers and distributions use."""

import math
from typing import Any

from ..elementwise import pointwise
from ..formulas import Formula, Term, call, larger, smaller, where
from ..memory import Declined

_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6  # B(2), B(4) and so on
_SHIFT = 10  # from there on, the series with those is exact in float64


def _quantile(share: Term) -> Term:
    found = call("normal_quantile", share, file="pointwise/normal_quantile.cl")
    return where(share == 0, -math.inf, where(share == 1, math.inf, found))


def _erfinv(x: Term) -> Term:
    """1 − |x| loses the digits of a small x, and a step of Newton's brings them back."""
    size, slope = abs(x), math.sqrt(math.pi) / 2
    y = where(size < 1e-4, size * slope, _quantile((1 - size) / 2) * -math.sqrt(0.5))
    refined = y - (call("erf", y) - size) * slope * call("exp", y * y)
    return call("copysign", where(size < 0.5, refined, y), x)


def _series(coefficients: Any, x: Term) -> Any:
    """The first goes with x."""
    total = coefficients[-1] * x
    for each in coefficients[-2::-1]:
        total = (total + each) * x
    return total


def _turn(x: Term) -> Term:
    """πx, less whole multiples of π."""
    return math.pi * (x - call("rint", x))


def _digamma(x: Term) -> Term:
    start = where(x < 0, 1 - x, x)
    z, steps = start + _SHIFT, sum(1 / (start + step) for step in range(1, _SHIFT)) + 1 / start
    terms = [each / (2 * index + 2) for index, each in enumerate(_BERNOULLI)]
    y = call("log", z) - 0.5 / z - _series(terms, 1 / (z * z)) - steps
    return where(x < 0, where(_turn(x) == 0, math.nan, y - math.pi / call("tan", _turn(x))), y)


def _trigamma(x: Term) -> Term:
    start = where(x < 0, 1 - x, x)
    z, steps = start + _SHIFT, sum(1 / ((start + step) * (start + step)) for step in range(_SHIFT))
    y, sine = (1 + 0.5 / z + _series(_BERNOULLI, 1 / (z * z))) / z + steps, call("sin", _turn(x))
    return where(x < 0, math.pi**2 / (sine * sine) - y, y)


_POLYGAMMAS = {0: Formula(_digamma, "float"), 1: Formula(_trigamma, "float")}


@pointwise("polygamma")
def polygamma(order: int, x: Any) -> Any:
    if order not in _POLYGAMMAS:
        raise Declined("only the orders 0 and 1")
    return _POLYGAMMAS[order](x)


def _logit(x: Term) -> Term:
    return call("log", x / (1 - x))


_LOGIT = Formula(_logit, "float")
_CLAMPED_LOGIT = Formula(
    lambda x, eps=0: _logit(where(x < eps, eps, smaller(x, larger(1 - eps, 0)))), "float"
)
_LOGIT_BACKWARD = Formula(
    lambda dy, x, eps=0, outside=0: where((x < eps) | (x > 1 - eps), outside, dy / (x * (1 - x))),
    "only float",
)


@pointwise("logit")
def logit(x: Any, eps: float | None = None) -> Any:
    return _LOGIT(x) if eps is None or eps < 0 else _CLAMPED_LOGIT(x, eps)


@pointwise("logit_backward")
def logit_backward(dy: Any, x: Any, eps: float | None = None) -> Any:
    return _LOGIT_BACKWARD(dy, x, *((0, math.nan) if eps is None or eps < 0 else (eps, 0)))


pointwise("digamma")(_POLYGAMMAS[0])
pointwise("erfinv")(Formula(_erfinv, "float"))
pointwise("special_ndtri")(Formula(_quantile, "float"))
