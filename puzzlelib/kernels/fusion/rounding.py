"""The one rule for rounding half and bfloat16, which docs/compiling.md states.

It is applied before anything is joined, by giving the values that are not rounded a wider type. A joined
kernel then only has to keep to each value's type, so no value depends on what was fused or recomputed.
"""

from ...opencl.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, DType, is_float
from ...opencl.trace import Ref
from ..cores.expression import Builder, Value
from ..cores.map import Elementwise
from ..cores.map_reduce import MapReduce
from .graph import Graph, Node, changed, is_joinable, refs, size_of

_ROUNDINGS = {FLOAT16: "to_half", BFLOAT16: "to_bfloat16", FLOAT32: "to_single", BOOL: "to_bool"}


def widen_intermediates(graph: Graph) -> None:
    for source in graph.nodes(Elementwise, MapReduce, reverse=True):
        real = source.primitive.real
        for ref in source.writes:
            if (
                is_float(ref.dtype)
                and ref.dtype.itemsize < real.itemsize
                and not _is_rounded(graph, source, ref)
            ):
                _widen(graph, source, ref, real)


def _is_rounded(graph: Graph, source: Node, value: Ref) -> bool:
    readers, expression = graph.readers(value), source.primitive.expression
    return (
        # Someone outside the fused kernels sees it.
        graph.liveness[value.slot].alive
        or any(not is_joinable(node) or node.position in graph.in_backward for node in (source, *readers))
        # It is a cast, or the result of a function that was fused before.
        or expression.functions == ["copy"]
        or len(expression.calls) > 1
        # It is not one value on its way: no one reads it, or it is written in parts or read as another type.
        or not readers
        or any(graph.source(value, reader, type(source.primitive)) is None for reader in readers)
        or any(
            ref.dtype != value.dtype for node in readers for ref in refs(node.reads) if ref.slot == value.slot
        )
        or any(_has_rounded_extreme(graph, reader) for reader in readers)
    )


def _has_rounded_extreme(graph: Graph, node: Node) -> bool:
    """If it is used again, `x == x.max()` must hold for some element."""
    reducers = node.primitive.reducers if isinstance(node.primitive, MapReduce) else ()
    return any(
        reducer in ("maximum", "minimum") and ref.dtype != node.primitive.real and graph.readers(ref)
        for reducer, ref in zip(reducers, node.writes, strict=False)
    )


def _widen(graph: Graph, source: Node, value: Ref, real: DType) -> None:
    slot = value.slot
    graph.widened.add(slot)
    graph.liveness[slot] = graph.liveness[slot]._replace(nbytes=size_of(value) * real.itemsize)
    source.writes = changed(source.writes, slot, dtype=real)
    for reader in graph.readers(value):
        if "is_finite" in reader.primitive.expression.functions:  # it must see what would overflow
            _round_on_reading(reader, value)
        reader.reads = changed(reader.reads, slot, dtype=real)


def _round_on_reading(reader: Node, value: Ref) -> None:
    builder, primitive = Builder(), reader.primitive
    operands = [builder.operand(index) for index in range(len(reader.reads))]
    arguments = [
        as_stored(builder, operand, value.dtype, primitive.real)
        if isinstance(read, Ref) and read.slot == value.slot
        else operand
        for operand, read in zip(operands, reader.reads, strict=True)
    ]
    expression, _ = builder.finish(builder.inline(primitive.expression, arguments), keep=operands)
    reader.primitive = primitive._replace(expression=expression)


def as_stored(builder: Builder, value: Value, dtype: DType, real: DType) -> Value:
    """What a reader of `value` would have loaded, had it been stored as `dtype`."""
    if dtype == real or dtype not in _ROUNDINGS:
        return value
    return builder.call("pointwise/elementwise.cl", _ROUNDINGS[dtype], value)
