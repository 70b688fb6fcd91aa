"""The Steps of a fused function as a graph of values."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...errors import ArgumentError
from ...opencl.dtypes import DType
from ...opencl.shapes import Shape
from ...opencl.trace import Ref, Step
from ..cores.sums import Sums

# Integers are exact in a float only up to a size, and do not wrap in one.
_EXACT_ON_BYTES = {
    "copy",
    "less",
    "less_equal",
    "equal",
    "not_equal",
    "larger",
    "smaller",
    "where",
    "is_finite",
}


class Use(NamedTuple):
    """A value in a shape that differs from its own at most in axes of size 1."""

    value: Value
    shape: Shape


@dataclass(eq=False)
class Value:
    """One result of a Step."""

    primitive: Any
    index: int  # among the primitive's outputs
    operands: list[Use | Ref | tuple[Any, DType]]  # a number comes with the type that it is packed as
    shape: Shape
    dtype: DType
    space: Shape  # the shape of the elements that its primitive goes over
    slot: int | None = None  # where it is stored, if it is
    level: int = 0  # the passes that must come before it
    arrays: frozenset[Any] = field(default_factory=frozenset)  # those in memory that it is computed from

    @property
    def is_reduced(self) -> bool:
        return bool(self.index < self.primitive.summed)


def squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


class Values:
    def __init__(self, name: str, inputs: tuple[int, ...]) -> None:
        self._name, self._inputs = name, inputs
        self._latest: dict[int, Value] = {}  # by slot
        self.all: list[Value] = []

    def add(self, step: Step) -> None:
        primitive = step.primitive
        arrays = [each for each in step.reads if isinstance(each, Ref)]
        if primitive.real.kind != "f" and not _is_exact(primitive, arrays, step.writes[0]):
            what = "+".join(primitive.expression.functions) or primitive.reducers[0]
            self._refuse(f"{what} of {arrays[0].dtype if arrays else primitive.real}", "use astype first")
        operands = [self._operand(each, primitive.real) for each in step.reads]
        for index, ref in enumerate(step.writes):
            assert ref is not None
            earlier = self._latest.get(ref.slot)
            if ref.offset or ref.strides or (earlier and math.prod(earlier.shape) != math.prod(ref.shape)):
                self._refuse("concatenation or a write into a part of a Tensor")
            space = arrays[0].shape if isinstance(primitive, Sums) else ref.shape
            self.all.append(Value(primitive, index, operands, ref.shape, ref.dtype, space))
            self._latest[ref.slot] = self.all[-1]

    def whole(self, ref: Ref) -> Value:
        value = self._latest.get(ref.slot)
        if value is None or ref.offset or math.prod(ref.shape) != math.prod(value.shape):
            self._refuse(
                "a slice of a value that it computes, or an empty Tensor", "slice the inputs instead"
            )
        assert value is not None
        return value

    def _operand(self, item: Any, real: DType) -> Use | Ref | tuple[Any, DType]:
        if not isinstance(item, Ref):
            return item, real
        if item.slot in self._inputs:
            return item
        value = self.whole(item)
        if item.strides or squeezed(item.shape) != squeezed(value.shape):
            self._refuse("reshape or indexing of a value that it computes", "apply it to the inputs instead")
        if value.dtype.kind in "iu" and not value.is_reduced and _has_floats(value):
            self._refuse(f"a cast to {value.dtype} before its end")
        return Use(value, item.shape)

    def _refuse(self, what: str, advice: str = "") -> None:
        raise ArgumentError(f"{self._name} uses {what}, which cannot be fused{advice and ': '}{advice}")


def _has_floats(value: Value) -> bool:
    return bool(value.primitive.real.kind == "f" or value.dtype.itemsize == 1)


def _is_exact(primitive: Any, arrays: list[Ref], out: Any) -> bool:
    """Whether an primitive on integers gives the same in floats."""
    functions = set(primitive.expression.functions)
    if functions == {"copy"} and out.dtype.kind in "fb":
        return True
    is_count = isinstance(primitive, Sums) and "sum" in primitive.reducers
    return all(ref.dtype.itemsize == 1 for ref in arrays) and functions <= _EXACT_ON_BYTES and not is_count
