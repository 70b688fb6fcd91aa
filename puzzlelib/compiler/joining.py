"""Making one node of two that go over the same elements: element-wise ones, and sums."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

from ..kernels.cores.expression import Builder, Value
from ..kernels.cores.map import Elementwise
from ..kernels.cores.sums import MOST_SUMS, Sums
from ..kernels.launch.layouts import MOST_ARRAYS, USUAL_AXES, Layout, merge_axes
from ..opencl.dtypes import BFLOAT16, BOOL, FLOAT16, DType
from ..opencl.shapes import Shape, contiguous_strides
from ..opencl.trace import Ref
from .graph import Node, refs, size_of

# More would not fit in a kernel's arguments or a GPU's registers, or take long to build.
_MOST_NUMBERS, _MOST_CALLS = 16, 32


def is_joinable(node: Node) -> bool:
    primitive = node.primitive
    is_float = isinstance(primitive, Elementwise | Sums) and primitive.real.kind == "f"
    return is_float and primitive.expression.is_joinable and math.prod(shape_of(node)) > 0


def shape_of(node: Node) -> Shape:
    """Of the elements that it goes over."""
    return next(refs(node.reads if isinstance(node.primitive, Sums) else node.writes)).shape


def large_reads(node: Node) -> set[tuple[int, int]]:
    """The arrays that it reads in full, which are what it costs."""
    size = math.prod(shape_of(node))
    return {
        (ref.slot, ref.offset) for ref in refs(node.reads) if size_of(ref) == size and not _is_broadcast(ref)
    }


def as_stored(builder: Builder, value: Value, dtype: DType, real: DType) -> Value | None:
    """What a reader of `value` would have loaded."""
    if rounding := {FLOAT16: "to_half", BFLOAT16: "to_bfloat16", BOOL: "to_bool"}.get(dtype):
        return builder.call("pointwise/elementwise.cl", rounding, value)
    return value if dtype == real else None


def join(first: Node, second: Node, position: int, kept: Sequence[Ref]) -> Node | None:
    """Both in one pass, if that can be. Of what `first` stores for each element, only `kept` still is."""
    if not (is_joinable(first) and is_joinable(second) and first.primitive.real == second.primitive.real):
        return None
    real, shape = second.primitive.real, _common_shape(first, second)
    if shape is None:
        return None
    builder, sums = Builder(), []
    stored: dict[Ref, Value] = {}
    reducers: list[str] = []
    spans: set[tuple[tuple[int, ...], int | None]] = set()
    sources: dict[Ref, Value | None] = {}  # what `first` has written, as `second` would read it
    for node in first, second:
        primitive, own = node.primitive, shape_of(node)
        reads = [_restrided(each, own, shape) if isinstance(each, Ref) else each for each in node.reads]
        if node is second and any(_clashes(ref, first.writes, sources) for ref in refs(reads)):
            return None
        arguments: list[Any] = [sources[each] if each in sources else builder.operand(each) for each in reads]
        values, count = builder.inline(primitive.expression, arguments), primitive.summed
        if isinstance(primitive, Sums):
            sums += list(zip(node.writes[:count], values, strict=False))
            reducers += primitive.reducers
            spans.add((_axes_in(primitive.axes, own, shape), primitive.divisor))
        for ref, value in zip(node.writes[count:], values[count:], strict=True):
            placed = _restrided(ref, own, shape)
            sources[placed] = as_stored(builder, value, ref.dtype, real)
            if node is second or ref in kept:
                stored[placed] = value

    expression, reads = builder.finish([value for _, value in (*sums, *stored.items())])
    arrays, totals = [*refs(reads), *stored], [ref for ref, _ in sums]
    fits = len(arrays) + len(totals) <= MOST_ARRAYS and len(reads) - len([*refs(reads)]) <= _MOST_NUMBERS
    if not fits or len(expression.calls) > _MOST_CALLS or len(sums) > MOST_SUMS or len(spans) > 1:
        return None
    if _races(arrays, stored, totals) or (sums and not any(refs(reads))):
        return None
    joined = Sums(expression, real, tuple(reducers), *spans.pop()) if sums else Elementwise(expression, real)
    return Node(joined, tuple(reads), (*totals, *stored), position)


def _is_broadcast(ref: Ref) -> bool:
    return any(size > 1 and not step for size, step in zip(ref.shape, ref.strides or (), strict=False))


def _clashes(read: Ref, writes: Sequence[Ref], sources: dict[Ref, Value | None]) -> bool:
    """Whether it needs something of these writes other than its own element."""
    return sources.get(read) is None and any(read.slot == write.slot for write in writes)


def _races(arrays: Sequence[Ref], stored: dict[Ref, Value], totals: Sequence[Ref]) -> bool:
    """Whether one work-item could write what another reads or writes."""
    slots = [ref.slot for ref in (*arrays, *totals)]
    in_another_order = any(ref.slot == other.slot and ref != other for ref in stored for other in arrays)
    return in_another_order or any(slots.count(ref.slot) > 1 for ref in totals)


def _strides_in(ref: Ref, shape: Shape) -> tuple[int, ...]:
    return Layout(ref.dtype, ref.shape, ref.strides).strides_in(shape)


def _cuts(node: Node) -> set[int]:
    """The numbers of elements after which some array's stride changes, or whether the axis is summed."""
    shape, count = shape_of(node), node.primitive.summed
    strides = [_strides_in(ref, shape) for ref in refs((*node.reads, *node.writes[count:]))]
    if count:
        kept = tuple(1 if axis in node.primitive.axes else size for axis, size in enumerate(shape))
        strides.append(Layout(node.primitive.real, kept, None).strides_in(shape))
    return set(itertools.accumulate((axis.size for axis in merge_axes(shape, strides)), operator.mul))


def _common_shape(first: Node, second: Node) -> Shape | None:
    """One in which the arrays of both have strides."""
    if math.prod(shape_of(first)) != math.prod(shape_of(second)):
        return None
    cuts = list(itertools.pairwise(sorted({1, *_cuts(first), *_cuts(second)}, reverse=True)))
    if len(cuts) > USUAL_AXES or any(outer % inner for outer, inner in cuts):
        return None
    return tuple(outer // inner for outer, inner in cuts) or (1,)


def _axis_at(step: int, shape: Shape) -> int:
    """The outermost axis that moves when `step` elements are passed."""
    pitches = contiguous_strides(shape)
    return next((axis for axis, size in enumerate(shape) if size > 1 and pitches[axis] <= step), -1)


def _restrided(ref: Ref, old: Shape, new: Shape) -> Ref:
    """The same elements in the same order, broadcast to `old` and seen in the shape `new`."""
    if new == (1,):
        return ref._replace(shape=new, strides=None)
    strides, pitches = _strides_in(ref, old), contiguous_strides(old)

    def offset(index: int) -> int:
        return sum(
            index // pitch % size * step for size, pitch, step in zip(old, pitches, strides, strict=True)
        )

    steps = tuple(map(offset, contiguous_strides(new)))
    return ref._replace(shape=new, strides=None if steps == contiguous_strides(new) else steps)


def _axes_in(axes: tuple[int, ...], old: Shape, new: Shape) -> tuple[int, ...]:
    return tuple(axis for axis, step in enumerate(contiguous_strides(new)) if _axis_at(step, old) in axes)
