"""The checks that follow from the records in ops/ that have a NumPy reference."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ....autograd import Context
from ....opencl import Tensor
from ....opencl.dtypes import FLOAT32, NARROW_FLOATS
from ....ops.pointwise.record import Pointwise
from ....ops.record import records
from ...record import Case, Check, normal, uniform

_STEP = 1e-6  # of central differences, in float64


def _checks(op: Pointwise, reference: Callable[..., Any]) -> Iterator[Check]:
    (low, high), count = op.domain, len(op.operands)
    settings = op.defaults[count:]

    def check(name: str, run: Any, expected: Any, upstream: int, **others: Any) -> Check:
        def case(*shape: int) -> Case:
            return Case(*[normal(*shape)] * upstream, *[uniform(*shape, low=low, high=high)] * count)

        samples = [case(7, 151), case(0, 3)]
        if count > 1 and not upstream:  # the first operand is broadcast
            samples.append(Case(uniform(151, low=low, high=high), *samples[0].args[1:]))
        return Check(name, run, expected, samples, lambda n: case(n, n, 56, 56), **others)

    def gradients(dy: Tensor, *operands: Tensor) -> Any:
        ctx = Context()
        ctx.needs_input_grad = (True,) * count
        op.forward(ctx, *operands)
        assert op.backward is not None
        return tuple(each for each in op.backward(ctx, dy) if each is not None)

    def differences(dy: Any, *operands: Any) -> Any:
        def at(index: int, step: float) -> Any:
            return reference(*operands[:index], operands[index] + step, *operands[index + 1 :], *settings)

        return tuple(dy * np.subtract(at(i, _STEP), at(i, -_STEP)) / (2 * _STEP) for i in op.differentiable)

    yield check(op.name, op, lambda *operands: reference(*operands, *settings), 0)
    if op.backward:  # differences are too coarse to judge float64
        yield check(f"{op.name}_backward", gradients, differences, 1, dtypes=(FLOAT32, *NARROW_FLOATS))


CHECKS = [
    check
    for op in records()
    if isinstance(op, Pointwise) and op.reference
    for check in _checks(op, op.reference)
]
