"""What is done to each result of a product goes into its epilogue: an activation, a residual, a mask."""

from ...kernels.cores.expression import Builder, Value
from ...kernels.cores.map import Elementwise
from ...kernels.gemm.epilogue import Multiply
from ...opencl.dtypes import compute_dtype
from ...opencl.runtime import Dynamic
from ...opencl.trace import Ref
from ..graph import Graph, Node, refs, size_of
from ..joining import as_stored, is_joinable

_MOST_CALLS = 6  # a GPU's tile has a copy of the tail for each of its vectors


def append_tails(graph: Graph) -> None:
    for reader in graph.nodes(Elementwise):
        for ref in reader.reads:
            product = graph.source(ref, reader, Multiply)
            if product and _can_follow(graph, product, reader):
                graph.replace([product, reader], _with_tail(graph, product, reader))
                break


def _can_follow(graph: Graph, product: Node, reader: Node) -> bool:
    """An epilogue has one output and at most one other input, both laid out as its sums are."""
    sums, (expression, real) = product.writes[0], reader.primitive
    is_plain = product.primitive.epilogue_op is None and not any(product.writes[1:])
    is_short = is_joinable(reader) and len(expression.calls) <= _MOST_CALLS and len(reader.writes) == 1
    arrays = set(refs((*reader.reads, *reader.writes)))
    alike = all(
        (size_of(each), each.dtype, each.strides) == (size_of(sums), sums.dtype, None) for each in arrays
    )
    out, sides = reader.writes[0], {each[:2] for each in refs(reader.reads) if each.slot != sums.slot}
    return (
        is_plain
        and is_short
        and alike
        and real == compute_dtype(sums.dtype)
        and len(sides) <= 1
        and all(each.slot != out.slot for each in refs((*product.reads, *reader.reads)))
        and graph.can_move(product, reader.position)
    )


def _with_tail(graph: Graph, product: Node, reader: Node) -> Node:
    sums, builder = product.writes[0], Builder()
    side = next((each for each in refs(reader.reads) if each.slot != sums.slot), None)
    leading = [builder.operand("sums"), *([builder.operand("side")] if side else [])]
    stored = as_stored(builder, leading[0], sums.dtype, reader.primitive.real)
    assert stored

    def value_of(read: Ref | Dynamic | bytes) -> Value:
        if isinstance(read, Ref):
            return stored if read.slot == sums.slot else leading[1]
        return builder.operand(read)

    outputs = builder.inline(reader.primitive.expression, list(map(value_of, reader.reads)))
    epilogue_op, operands = builder.finish(outputs, keep=leading)
    reads = *product.reads[:3], side, *operands[len(leading) :]
    writes = reader.writes[0]._replace(shape=sums.shape), sums if graph.is_needed(sums, reader) else None
    return Node(
        product.primitive._replace(epilogue_op=epilogue_op), reads, (*writes, None, None), reader.position
    )
