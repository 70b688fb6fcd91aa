"""The weights of channels-last convolutions in the order that each pass takes, and their gradients in the
user's. One launch serves many layers, and also does the casts of mixed precision."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...kernels.conv.weight_order import transposition_of
from ...kernels.cores.map import Elementwise
from ...kernels.fusion.graph import Graph, Liveness, Node, is_call, refs, size_of
from ...kernels.launch.workspaces import waiting_sum_bytes
from ...kernels.movement.transposes import JOBS, Transposes
from ...opencl import FLOAT32, DType, Shape, Target, Tensor
from ...opencl.trace import Ref
from ..net_graph import NetGraph
from .layers import convolution_of


class _Job(NamedTuple):
    source: Ref  # as the stack of matrices
    result: Ref
    position: int  # of the convolution


def with_weights_in_order(graph: NetGraph, target: Target) -> list[Node]:
    copies: list[_Job] = []
    gradients: dict[int, _Job] = {}  # by position
    casts: set[Node] = set()
    for node in graph.nodes():
        found = convolution_of(node)
        if found is None or (stack := transposition_of(*found)) is None:
            continue
        reads, writes = node.reads, node.writes
        if found[1] != "conv_backward_weights":
            source, cast = _before_cast(graph, reads[1], node)
            if cast or 1 not in stack[1:]:
                casts.update(filter(None, [cast]))
                copy = _copy_of(graph, source._replace(shape=stack), reads[1], node.position, copies)
                reads = reads[0], copy, *reads[2:]
        elif 1 not in stack[1:]:
            writes = (_new_like(graph, writes[0]),)
            gradients[node.position] = _Job(writes[0]._replace(shape=stack), node.writes[0], node.position)
        graph.replace([node], Node(node.primitive, reads, writes, node.position))
    sources = {job.source.slot for job in copies}
    graph.remove(*(c for c in casts if not graph.is_needed(c.writes[0]) and c.writes[0].slot not in sources))
    return list(_with_gradients(_with_copies(graph, copies, gradients), gradients, target))


def _before_cast(graph: Graph, weight: Ref, reader: Node) -> tuple[Ref, Node | None]:
    """The float32 weights of which these are a copy, and the node that rounds them."""
    cast = graph.source(weight, reader, Elementwise)
    if cast and is_call(cast, "copy") and len(cast.writes) == 1 and graph.can_repeat(cast, reader.position):
        for source in refs(cast.reads):
            if (source.dtype, source.strides, size_of(source)) == (FLOAT32, None, size_of(weight)):
                return source, cast
    return weight, None


def _copy_of(graph: NetGraph, source: Ref, like: Ref, position: int, jobs: list[_Job]) -> Ref:
    """Inference keeps it from call to call. A layer that runs twice has one."""
    if graph.can_prepare_from(source):
        (slot,) = graph.prepare(_transposed, (source, like.dtype), 1)
        return Ref(slot, 0, like.shape, like.dtype)
    for job in jobs if graph.is_constant(source) else ():
        if (job.source, job.result.dtype) == (source, like.dtype):
            return job.result
    jobs.append(_Job(source, _new_like(graph, like), position))
    return jobs[-1].result


def _transposed(source: Tensor, dtype: DType) -> Sequence[Tensor]:
    result = source._new(_turned(source.shape), dtype)
    Transposes(dtype).run((source,), (result,))
    return (result,)


def _turned(stack: Shape) -> Shape:
    return stack[0], stack[2], stack[1]


def _new_like(graph: Graph, ref: Ref) -> Ref:
    return Ref(
        graph.add_slot(Liveness(True, False, size_of(ref) * ref.dtype.itemsize)), 0, ref.shape, ref.dtype
    )


def _with_copies(graph: Graph, jobs: list[_Job], gradients: dict[int, _Job]) -> Iterator[Node]:
    """When a copy is due, the next ones whose sources are ready share its launch."""
    written_at = {job.result.slot: position for position, job in gradients.items()}  # by no node of the graph

    def is_ready(job: _Job, position: int) -> bool:
        writes = *(each.position for each in graph.writers(job.source)), written_at.get(job.source.slot, -1)
        return not any(position <= each < job.position for each in writes)

    for node in graph.nodes():
        if jobs and jobs[0].position == node.position:
            ready = [job for job in jobs if is_ready(job, node.position)]
            yield _take_batch(jobs, ready, node.position)
        yield node


def _with_gradients(nodes: Iterable[Node], jobs: dict[int, _Job], target: Target) -> Iterator[Node]:
    """Gradients wait until one is needed, as column sums do."""
    waiting: list[_Job] = []
    for node in nodes:
        used = {ref.slot for ref in refs((*node.reads, *node.writes))}
        job = None if isinstance(node.primitive, Transposes) else jobs.get(node.position)
        used.update([job.result.slot] if job else [])
        while any(each.result.slot in used for each in waiting):
            yield _take_batch(waiting, waiting, waiting[-1].position)
        yield node
        waiting += [job] if job else []
        nbytes = sum(size_of(each.source) * each.source.dtype.itemsize for each in waiting)
        if len(waiting) >= JOBS or nbytes > waiting_sum_bytes(target):
            yield _take_batch(waiting, waiting, node.position)
    while waiting:
        yield _take_batch(waiting, waiting, waiting[-1].position)


def _take_batch(jobs: list[_Job], ready: list[_Job], position: int) -> Node:
    """The first that is ready, and others of its type."""
    dtype = ready[0].result.dtype
    batch = [job for job in ready if job.result.dtype == dtype][:JOBS]
    taken = {job.position for job in batch}
    jobs[:] = [job for job in jobs if job.position not in taken]
    results = tuple(job.result._replace(shape=_turned(job.source.shape)) for job in batch)
    return Node(Transposes(dtype), tuple(job.source for job in batch), results, position)
