"""Whole quotients and their remainders: `//` and `%`, and the pair that rounds towards zero."""

from functools import partial
from typing import Any

from ...kernels.pointwise.elementwise import elementwise
from .record import Pointwise

_FLAT = {
    "a": lambda dy, a_shape: dy._new(a_shape).fill(0),
    "b": lambda dy, b_shape: dy._new(b_shape).fill(0),
}


def _pair(divide: str, remainder: str, **facts: Any) -> tuple[Pointwise, Pointwise]:
    facts |= {"dtype_rule": "promoted", "create_graph": "operations"}
    quotient = Pointwise(divide, partial(elementwise, divide), _FLAT, **facts)
    derivatives: Any = {"a": lambda dy: dy, "b": lambda dy, a, b: -dy * quotient(a, b)}
    return quotient, Pointwise(remainder, partial(elementwise, remainder), derivatives, **facts)


floor_divide, mod = _pair("floor_divide", "mod")
trunc_divide, trunc_mod = _pair("trunc_divide", "trunc_mod", in_json=False)
