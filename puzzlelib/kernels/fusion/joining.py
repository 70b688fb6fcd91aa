"""Making one node of two that go over the same elements: element-wise ones, and reductions."""

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from ...opencl.shapes import Shape, contiguous_strides
from ...opencl.trace import Ref
from ..cores.expression import Builder, Value
from ..cores.map import Elementwise
from ..cores.map_reduce import MOST_REDUCERS, MapReduce
from ..launch.layouts import MOST_ARRAYS, Layout, merge_axes
from .graph import Graph, Limits, Node, is_joinable, refs, shape_of, size_of, strides_in
from .rounding import as_stored

_INLINED = -1  # the slot of a value on its way from a copy of its source to one reader


def large_reads(node: Node) -> set[tuple[int, int]]:
    """The arrays that it reads in full, which are what it costs."""
    size = math.prod(shape_of(node))
    return {
        (ref.slot, ref.offset) for ref in refs(node.reads) if size_of(ref) == size and not _is_broadcast(ref)
    }


def join(graph: Graph, first: Node, second: Node, position: int, kept: Sequence[Ref]) -> Node | None:
    """Both in one pass, if that can be. Of what `first` stores for each element, only `kept` still is."""
    joined = _joined(graph.limits, first, second, position, kept)
    return joined if joined and fits(graph.limits, joined) else None


def fits(limits: Limits, node: Node) -> bool:
    arrays, primitive = len([*refs(node.reads)]), node.primitive
    return (
        arrays + len(node.writes) <= MOST_ARRAYS
        and len(node.reads) - arrays <= limits.numbers
        and len(primitive.expression.calls) <= limits.calls
        and primitive.reductions <= MOST_REDUCERS
    )


def inline(limits: Limits, source: Node, reader: Node, read: Ref) -> Node | None:
    """`reader`, which computes `read` as `source` does, also where it is broadcast. It may not fit."""
    shape = shape_of(reader)
    cuts = set(itertools.accumulate(reversed(shape), operator.mul))
    for size, step, pitch in zip(shape, strides_in(read, shape), contiguous_strides(shape), strict=True):
        within = [cut for cut in _cuts(source) if step < cut < step * size]
        if any(cut % step for cut in within):
            return None
        cuts.update(cut // step * pitch for cut in within)
    if (finer := _shape_between(cuts)) is None:
        return None

    value = _restrided(read, shape, finer)._replace(slot=_INLINED)
    own, steps = shape_of(source), strides_in(value, finer)
    reads = (_restrided(each, own, finer, steps) if isinstance(each, Ref) else each for each in source.reads)
    expression, real = source.primitive
    output = expression.outputs[[each.slot for each in source.writes].index(read.slot)]
    copy = Node(Elementwise(expression._replace(outputs=(output,)), real), tuple(reads), (value,), 0)
    renamed = tuple(read._replace(slot=_INLINED) if each == read else each for each in reader.reads)
    return _joined(limits, copy, Node(reader.primitive, renamed, reader.writes, 0), reader.position, kept=())


def split_axes(node: Node, parts: Iterable[tuple[int, int]]) -> Node | None:
    """The same map or reduction in a finer shape, in which each of its arrays has its own strides.

    `parts` has pairs of an axis and a number of its positions, after which a new axis must begin.
    """
    own, count = shape_of(node), node.primitive.reductions
    pitches = contiguous_strides(own)
    cuts = {*itertools.accumulate(reversed(own), operator.mul), *(pitches[axis] * at for axis, at in parts)}
    if (shape := _shape_between(cuts)) is None:
        return None
    reads, stored = (
        tuple(_restrided(each, own, shape) if isinstance(each, Ref) else each for each in items)
        for items in (node.reads, node.writes[count:])
    )
    primitive = node.primitive
    if count:
        primitive = primitive._replace(axes=_axes_in(primitive.axes, own, shape))
    return Node(primitive, reads, (*node.writes[:count], *stored), node.position)


def before_broadcast(ref: Ref) -> Ref:
    """With size 1 in the place of each stride of 0."""
    if ref.strides is None:
        return ref
    shape = tuple(size if step else 1 for size, step in zip(ref.shape, ref.strides, strict=True))
    compact = ref._replace(shape=shape, strides=None)
    return compact if strides_in(compact, shape) == strides_in(ref, shape) else ref


def _joined(limits: Limits, first: Node, second: Node, position: int, kept: Sequence[Ref]) -> Node | None:
    if not (is_joinable(first) and is_joinable(second) and first.primitive.real == second.primitive.real):
        return None
    real, shape = second.primitive.real, _common_shape(first, second)
    if shape is None or len(shape) > limits.axes:
        return None
    builder, reduced = Builder(), []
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
        values, count = builder.inline(primitive.expression, arguments), primitive.reductions
        if isinstance(primitive, MapReduce):
            reduced += list(zip(node.writes[:count], values, strict=False))
            reducers += primitive.reducers
            spans.add((_axes_in(primitive.axes, own, shape), primitive.divisor))
        for ref, value in zip(node.writes[count:], values[count:], strict=True):
            placed = _restrided(ref, own, shape)
            can_pass = limits.integers or ref.dtype.kind not in "iu"
            sources[placed] = as_stored(builder, value, ref.dtype, real) if can_pass else None
            if node is second or ref in kept:
                stored[placed] = value

    expression, reads = builder.finish([value for _, value in (*reduced, *stored.items())])
    arrays, totals = [*refs(reads), *stored], [ref for ref, _ in reduced]
    if len(spans) > 1 or _races(arrays, stored, totals) or (totals and not any(refs(reads))):
        return None
    if not totals:
        return Node(Elementwise(expression, real), tuple(reads), tuple(stored), position)
    joined = MapReduce(expression, real, tuple(reducers), *spans.pop())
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


def _cuts(node: Node) -> set[int]:
    """The numbers of elements after which some array's stride changes, or whether the axis is reduced."""
    shape, count = shape_of(node), node.primitive.reductions
    strides = [strides_in(ref, shape) for ref in refs((*node.reads, *node.writes[count:]))]
    if count:
        kept = tuple(1 if axis in node.primitive.axes else size for axis, size in enumerate(shape))
        strides.append(Layout(node.primitive.real, kept, None).strides_in(shape))
    return set(itertools.accumulate((axis.size for axis in merge_axes(shape, strides)), operator.mul))


def _common_shape(first: Node, second: Node) -> Shape | None:
    """One in which the arrays of both have strides."""
    if math.prod(shape_of(first)) != math.prod(shape_of(second)):
        return None
    return _shape_between(_cuts(first) | _cuts(second))


def _shape_between(cuts: set[int]) -> Shape | None:
    ordered = itertools.pairwise(sorted({1, *cuts}, reverse=True))
    pairs = [(outer, inner) for outer, inner in ordered if outer != inner]  # a set keeps a Symbol apart
    if any(outer % inner for outer, inner in pairs):
        return None
    return tuple(outer // inner for outer, inner in pairs) or (1,)


def _axis_at(step: int, shape: Shape) -> int:
    """The outermost axis that moves when `step` elements are passed."""
    pitches = contiguous_strides(shape)
    return next((axis for axis, size in enumerate(shape) if size > 1 and pitches[axis] <= step), -1)


def _restrided(ref: Ref, old: Shape, new: Shape, steps: Sequence[int] | None = None) -> Ref:
    """It is broadcast to `old` and seen in the shape `new`, whose axes pass `steps` of those elements.

    By default they stay in their order.
    """
    if new == (1,):
        return ref._replace(shape=new, strides=None)
    strides, pitches = strides_in(ref, old), contiguous_strides(old)

    def offset(index: int) -> int:
        return sum(
            index // pitch % size * step for size, pitch, step in zip(old, pitches, strides, strict=True)
        )

    in_order = contiguous_strides(new)
    moved = tuple(map(offset, steps or in_order))
    return ref._replace(shape=new, strides=None if moved == in_order else moved)


def _axes_in(axes: tuple[int, ...], old: Shape, new: Shape) -> tuple[int, ...]:
    return tuple(axis for axis, step in enumerate(contiguous_strides(new)) if _axis_at(step, old) in axes)
