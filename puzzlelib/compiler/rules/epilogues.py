"""What is done to each result of a product goes into its epilogue: an activation, a residual, a mask."""

from ...kernels.cores.expression import Builder, Value
from ...kernels.cores.map import Elementwise
from ...kernels.fusion.graph import Graph, Node, is_joinable, refs, size_of
from ...kernels.fusion.rounding import as_stored
from ...kernels.gemm.epilogue import Multiply
from ...opencl.dtypes import compute_dtype
from ...opencl.runtime import Dynamic
from ...opencl.trace import Ref

_MOST_CALLS = 6  # a GPU's tile has a copy of the epilogue operation for each of its vectors


def append_epilogue_ops(graph: Graph) -> None:
    for reader in graph.nodes(Elementwise):
        for ref in reader.reads:
            product = graph.source(ref, reader, Multiply)
            if product and _can_follow(graph, product, reader):
                graph.replace([product, reader], _with_epilogue_op(graph, product, reader))
                break


def _can_follow(graph: Graph, product: Node, reader: Node) -> bool:
    """An epilogue has one output and at most one other input, both laid out as the product's result is."""
    result, (expression, real) = product.writes[0], reader.primitive
    is_plain = product.primitive.epilogue_op is None and not any(product.writes[1:])
    is_short = is_joinable(reader) and len(expression.calls) <= _MOST_CALLS and len(reader.writes) == 1
    arrays = set(refs((*reader.reads, *reader.writes)))
    alike = all(
        (size_of(each), each.dtype, each.strides) == (size_of(result), result.dtype, None) for each in arrays
    )
    out, sides = reader.writes[0], {each[:2] for each in refs(reader.reads) if each.slot != result.slot}
    return (
        is_plain
        and is_short
        and alike
        and real == compute_dtype(result.dtype)
        and len(sides) <= 1
        and all(each.slot != out.slot for each in refs((*product.reads, *reader.reads)))
        and graph.can_move(product, reader.position)
    )


def _with_epilogue_op(graph: Graph, product: Node, reader: Node) -> Node:
    result, builder = product.writes[0], Builder()
    side = next((each for each in refs(reader.reads) if each.slot != result.slot), None)
    leading = [builder.operand("result"), *([builder.operand("side")] if side else [])]
    stored = as_stored(builder, leading[0], result.dtype, reader.primitive.real)

    def value_of(read: Ref | Dynamic | bytes) -> Value:
        if isinstance(read, Ref):
            return stored if read.slot == result.slot else leading[1]
        return builder.operand(read)

    outputs = builder.inline(reader.primitive.expression, list(map(value_of, reader.reads)))
    epilogue_op, operands = builder.finish(outputs, keep=leading)
    reads = *product.reads[:3], side, *operands[len(leading) :]
    writes = (
        reader.writes[0]._replace(shape=result.shape),
        result if graph.is_needed(result, reader) else None,
    )
    return Node(
        product.primitive._replace(epilogue_op=epilogue_op), reads, (*writes, None, None), reader.position
    )
