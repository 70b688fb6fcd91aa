"""Cutting a graph of values into passes over memory, each of which is one generated expression."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ...opencl.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, DType
from ...opencl.shapes import Shape, pad_shape
from ...opencl.trace import Ref, Step
from ..cores import expression
from ..cores.map import Elementwise
from ..cores.sums import MOST_SUMS, Sums
from ..launch import planned
from ..launch.layouts import MOST_ARRAYS, Layout
from .values import Use, Value, Values

_ROUNDINGS = {FLOAT16: "to_half", BFLOAT16: "to_bfloat16", FLOAT32: "to_single", BOOL: "to_bool"}

# For each axis of a value, the axis of the pass that it runs along. None is for size 1.
Axes: TypeAlias = tuple[int | None, ...]


class Operand(NamedTuple):
    slot: int
    offset: int
    shape: Shape
    strides: tuple[int, ...]


class Pass(NamedTuple):
    primitive: Elementwise | Sums
    reads: tuple[Any, ...]  # Operands, and numbers with their types
    sums: tuple[int, ...]  # slots
    stored: tuple[Operand, ...]


@planned
def passes_for(
    name: str, steps: tuple[Step, ...], inputs: tuple[int, ...], results: tuple[Ref, ...]
) -> tuple[tuple[Pass, ...], list[tuple[int, Shape, DType]], list[int]]:
    """With the buffers that they write, and the slot of each result."""
    graph = Values(name, inputs)
    for step in steps:
        graph.add(step)
    outputs = [graph.whole(ref) for ref in results]
    values = _needed(graph.all, outputs)
    boundaries = {value for value in values if value.is_reduced}  # those that readers load
    for value in values:
        _find_arrays(value, boundaries)
    stored = [value for value in values if value in boundaries or value in outputs]
    for slot, value in enumerate(stored, start=max(inputs, default=0) + 1):
        value.slot = slot

    reals = {value.primitive.real for value in values}
    real = FLOAT64 if FLOAT64 in reals else FLOAT32
    passes = tuple(_PassMaker(group, boundaries, real).make() for group in _groups(stored))
    slots: dict[Value, Any] = {value: value.slot for value in stored}
    kept_wide = {
        each: real for each in stored if each.dtype == FLOAT16 and each not in outputs and each.is_reduced
    }
    buffers = [(slots[each], each.shape, kept_wide.get(each, each.dtype)) for each in stored]
    return passes, buffers, [slots[y] for y in outputs]


def _sources(value: Value) -> list[Value]:
    return [each.value for each in value.operands if isinstance(each, Use)]


def _needed(values: list[Value], outputs: list[Value]) -> list[Value]:
    needed = set(outputs)
    for value in reversed(values):
        if value in needed:
            needed.update(_sources(value))
    return [value for value in values if value in needed]


def _find_arrays(value: Value, boundaries: set[Value]) -> None:
    """A kernel takes only so many, so beyond that its largest source is stored first."""
    while True:
        inlined = [each for each in _sources(value) if each not in boundaries]
        loaded = [each for each in _sources(value) if each in boundaries]
        own = [each for each in value.operands if isinstance(each, Ref)]
        value.arrays = frozenset([*own, *loaded]).union(*(each.arrays for each in inlined))
        value.level = max([0, *(each.level for each in inlined), *(each.level + 1 for each in loaded)])
        if len(value.arrays) < MOST_ARRAYS or not inlined:
            return
        boundaries.add(max(inlined, key=lambda each: len(each.arrays)))


def _groups(stored: list[Value]) -> list[list[Value]]:
    """Reductions over the same axes share a pass, which also stores what has their level and shape."""
    groups: dict[Hashable, list[list[Value]]] = defaultdict(list)
    for value in sorted(stored, key=lambda each: not each.is_reduced):
        alike = groups[value.level, value.space]
        group = next((each for each in alike if _takes(each, value)), None)
        if group is None:
            alike.append(group := [])
        group.append(value)
    return sorted((each for alike in groups.values() for each in alike), key=lambda each: each[0].level)


def _takes(group: list[Value], value: Value) -> bool:
    arrays = value.arrays.union(*(each.arrays for each in group))
    if len(arrays) + len(group) >= MOST_ARRAYS:
        return False
    return not value.is_reduced or (len(group) < MOST_SUMS and _span(group[0]) == _span(value))


def _span(reduced: Value) -> tuple[tuple[int, ...], int | None]:
    return reduced.primitive.axes, reduced.primitive.divisor


class _PassMaker:
    def __init__(self, group: list[Value], boundaries: set[Value], real: DType) -> None:
        self._group, self._boundaries, self._real, self._space = group, boundaries, real, group[0].space
        self._builder = expression.Builder()
        self._made: dict[tuple[Value, Axes], expression.Value] = {}

    def make(self) -> Pass:
        axes = tuple(None if size == 1 else axis for axis, size in enumerate(self._space))
        reduced = [value for value in self._group if value.is_reduced]
        joined, reads = self._builder.finish([self._compute(value, axes) for value in self._group])
        stored = tuple(
            self._operand(each.slot, 0, each.shape, None, axes) for each in self._group[len(reduced) :]
        )
        if not reduced:
            return Pass(Elementwise(joined, self._real), tuple(reads), (), stored)
        reducers = tuple(each.primitive.reducers[each.index] for each in reduced)
        primitive = Sums(joined, self._real, reducers, *_span(reduced[0]))
        return Pass(primitive, tuple(reads), tuple(each.slot or 0 for each in reduced), stored)

    def _compute(self, value: Value, axes: Axes) -> expression.Value:
        """Of a reduction, its terms."""
        if (value, axes) not in self._made:
            is_tested = value.primitive.expression.functions == ["is_finite"]
            arguments = [self._argument(each, axes, is_tested) for each in value.operands]
            self._made[value, axes] = self._builder.inline(value.primitive.expression, arguments)[value.index]
        return self._made[value, axes]

    def _argument(self, operand: Any, axes: Axes, is_tested: bool) -> expression.Value:
        if isinstance(operand, Ref):
            return self._builder.operand(self._operand(*operand[:3], operand.strides, axes))
        if not isinstance(operand, Use):
            return self._builder.operand(operand)
        value, shape = operand
        if value in self._boundaries:
            result = self._builder.operand(self._operand(value.slot, 0, shape, None, axes))
        else:
            moving = (axis for axis, size in zip(axes, pad_shape(shape, len(axes)), strict=True) if size != 1)
            result = self._compute(value, tuple(None if size == 1 else next(moving) for size in value.shape))
        # Other values keep the precision that they were computed in.
        rounds = is_tested or value.primitive.expression.functions == ["copy"]
        if rounds and value.dtype != self._real and value.dtype in _ROUNDINGS:
            return self._builder.call("pointwise/elementwise.cl", _ROUNDINGS[value.dtype], result)
        return result

    def _operand(
        self, slot: Any, offset: int, shape: Shape, own: Sequence[int] | None, axes: Axes
    ) -> Operand:
        strides = [0] * len(self._space)
        layout = Layout(self._real, shape, None if own is None else tuple(own))
        for axis, stride in zip(axes, layout.strides_in((0,) * len(axes)), strict=True):
            if axis is not None:
                strides[axis] = stride
        return Operand(slot, offset, self._space, tuple(strides))
