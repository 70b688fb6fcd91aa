"""What `fuse` does not take, by name."""

from typing import Any

from ...errors import ArgumentError
from ...opencl.dtypes import BOOL, is_float
from ...opencl.trace import Ref
from ..cores.map import Elementwise
from ..cores.map_reduce import MapReduce
from ..gemm.epilogue import Multiply
from .graph import Graph, Node, refs

# Integers are exact in a float only up to a size, and do not wrap in one.
_COMPARISONS = {"less", "less_equal", "equal", "not_equal", "is_finite"}
_EXACT_ON_BYTES = {"copy", "larger", "smaller", "where", *_COMPARISONS}

IN_PLACE = "writes in place", "return the new value"


def refusal(name: str, what: str, advice: str = "") -> ArgumentError:
    return ArgumentError(f"{name} {what}, which cannot be fused{advice and ': '}{advice}")


def expect_joinable(name: str, primitive: Any) -> None:
    if isinstance(primitive, Elementwise | MapReduce):
        if primitive.expression.is_joinable:
            return
        what = primitive.expression.functions[0]
    elif isinstance(primitive, Multiply):
        what = "matmul" if hasattr(primitive.multiplication, "product") else "conv"
    else:
        what = type(primitive).__module__.rpartition(".")[2]
    raise refusal(name, f"uses {what}")


def expect_fusible(name: str, graph: Graph, results: tuple[Ref, ...]) -> None:
    """Each value must be written and read as a whole, and be right when it is computed in floats."""
    sources: dict[int, Node] = {}  # by slot

    def expect_whole(ref: Ref) -> None:
        if ref.strides is not None:
            raise refusal(name, "uses indexing of a value that it computes", "apply it to the inputs instead")
        if ref.slot not in sources or not _is_all(graph, ref):
            what = "uses a slice of a value that it computes, or an empty Tensor"
            raise refusal(name, what, "slice the inputs instead")

    for node in graph.nodes():
        expect_joinable(name, node.primitive)
        if not all(graph.liveness[ref.slot].fresh for ref in node.writes):
            raise refusal(name, *IN_PLACE)
    for node in graph.nodes():
        primitive, arrays = node.primitive, list(refs(node.reads))
        if primitive.real.kind != "f" and not _is_exact(node):
            what = "+".join(primitive.expression.functions) or primitive.reducers[0]
            raise refusal(
                name, f"uses {what} of {arrays[0].dtype if arrays else primitive.real}", "use astype first"
            )
        for ref in arrays:
            if graph.liveness[ref.slot].fresh:
                expect_whole(ref)
                if _is_cast_to_integers(sources[ref.slot], ref):
                    raise refusal(name, f"uses a cast to {ref.dtype} before its end")
        for ref in node.writes:
            if not _is_all(graph, ref):
                raise refusal(name, "uses concatenation or a write into a part of a Tensor")
            sources[ref.slot] = node
    for ref in results:
        expect_whole(ref)


def _is_all(graph: Graph, ref: Ref) -> bool:
    return graph.is_whole(ref) or graph.liveness[ref.slot].nbytes == 0


def _is_cast_to_integers(source: Node, value: Ref) -> bool:
    may_wrap = source.primitive.real.kind == "f" or value.dtype.itemsize == 1
    return value.dtype.kind in "iu" and may_wrap and not source.primitive.reductions


def _is_exact(node: Node) -> bool:
    """Whether a primitive on integers gives the same in floats."""
    primitive, dtype = node.primitive, node.writes[0].dtype
    functions = set(primitive.expression.functions)
    if functions == {"copy"} and (is_float(dtype) or dtype == BOOL):
        return True
    is_count = isinstance(primitive, MapReduce) and "sum" in primitive.reducers
    on_bytes = all(ref.dtype.itemsize == 1 for ref in refs(node.reads))
    return on_bytes and functions <= _EXACT_ON_BYTES and not is_count
