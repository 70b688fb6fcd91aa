"""The checks that follow from the records in ops/ that have a NumPy reference."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ....opencl import Shape, Tensor
from ....opencl.dtypes import FLOAT32, NARROW_FLOATS
from ....ops.pointwise.record import Pointwise
from ....ops.record import records
from ...record import Array, Case, Check, normal, uniform

_STEP = 1e-6  # of central differences, in float64
_SAMPLES = (7, 151), (0, 3)
_BFLOAT16_BITS = 8


def _checks(op: Pointwise) -> Iterator[Check]:
    (low, high), count = op.domain, len(op.operands)

    def reference(*operands: Any) -> Any:
        assert op.reference
        return op.reference(*operands, *op.defaults[count:])

    def case(*shape: int) -> Case:
        return Case(*[uniform(*shape, low=low, high=high)] * count)

    samples = [case(*shape) for shape in _SAMPLES]
    if count > 1:  # the first operand is broadcast
        samples.append(Case(uniform(151, low=low, high=high), *samples[0].args[1:]))
    yield Check(op.name, op, reference, samples, lambda n: case(n, n, 56, 56))
    for index in op.differentiable:
        yield _derivative_check(op, reference, index)


def _derivative_check(op: Pointwise, reference: Callable[..., Any], index: int) -> Check:
    """It runs one derivative and no forward pass, so that its bytes and its time are that kernel's own.

    A case is dy, the operands, and y if the derivative takes that. An operand that only the reference reads
    is a single row, and so adds next to nothing to the bytes that the kernel needs.
    """
    (low, high), count, (derivative, places) = op.domain, len(op.operands), op._derivatives[index]
    assert not op._extras, f"{op.name} has extras, which no reference gives: write its check records"
    takes_y = len(op.defaults) in places

    def case(*shape: int) -> Case:
        shapes = [shape if place in places else shape[-1:] for place in range(count)]
        if not takes_y:
            return Case(normal(*shape), *(uniform(*each, low=low, high=high) for each in shapes))
        rows = _exact_rows(count, shape[-1], low, high)
        return Case(normal(*shape), *map(_repeated, rows, shapes), _repeated(reference(*rows), shape))

    def run(dy: Tensor, *tensors: Tensor) -> Any:
        values = *tensors[:count], *op.defaults[count:], tensors[-1], *[dy.shape] * count
        return derivative(dy, *(values[place] for place in places))

    def differences(dy: Any, *arrays: Any) -> Any:
        def at(step: float) -> Any:
            return reference(*arrays[:index], arrays[index] + step, *arrays[index + 1 : count])

        return dy * np.subtract(at(_STEP), at(-_STEP)) / (2 * _STEP)

    name = f"{op.name}_backward" + (f"_{op.operands[index]}" if len(op.differentiable) > 1 else "")
    samples, dtypes = [case(*shape) for shape in _SAMPLES], (FLOAT32, *NARROW_FLOATS)
    # Differences are too coarse to judge float64.
    return Check(name, run, differences, samples, lambda n: case(n, n, 56, 56), dtypes=dtypes)


def _exact_rows(count: int, length: int, low: float, high: float) -> Any:
    """Operands that no dtype rounds, so that y stays theirs. Odd multiples miss kinks at round numbers."""
    step = 2.0 ** (math.ceil(math.log2(max(-low, high))) - _BFLOAT16_BITS)
    drawn = np.random.default_rng(0).uniform(low + step, high - step, (count, length))
    return (2 * np.floor(drawn / (2 * step)) + 1) * step


def _repeated(row: Any, shape: Shape) -> Array:
    return Array(shape, lambda random: np.broadcast_to(row, shape))


CHECKS = [check for op in records() if isinstance(op, Pointwise) and op.reference for check in _checks(op)]
