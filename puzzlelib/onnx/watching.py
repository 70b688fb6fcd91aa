"""Following one call of a net, and writing down what it does with its inputs and weights."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..autograd.nested import tensors_in
from ..errors import ArgumentError, DTypeError
from ..kernels.pointwise.random import keeping_streams
from ..modules import Module
from ..modules.summary import evaluating
from ..opencl import Tensor, recording
from ..opencl.intercept import Enqueue, Interceptor
from .counts import COUNTING, count_refusal, doubled, free_the_counts
from .graph import Graph
from .reading import Unsupported
from .writers import WRITERS
from .writers.random import DRAWS


class Watched(NamedTuple):
    graph: Graph
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    counted_axes: dict[str, list[int]]  # of outputs: those whose size depends on values


class _Watcher(Interceptor):
    is_eager = True

    def __init__(self, graph: Graph, doubles: bool) -> None:
        self.graph, self.has_counts, self._doubles = graph, False, doubles
        self.problems: dict[str, None] = {}

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        graph, tensors, draws = self.graph, list(tensors_in(tuple(args))), function in DRAWS
        is_kernel = not hasattr(function, "apply")  # whose launches show what it derives from the input
        if is_kernel and not (draws and tensors and not tensors[0]._storage.is_module_state):
            return NotImplemented
        with recording.bypassing(self), recording.setting(autocast=None):  # a file has the weights' type
            result = function(*args, **kwargs) if is_kernel else function.apply(*args)
            if not (draws or any(map(graph.knows, tensors))):  # a constant
                return result
            if function in COUNTING and any(map(graph.is_derived, tensors)):
                self.has_counts = True
                result = doubled(function, args, result) if self._doubles else result
                if not next(iter(tensors_in(result))).size:
                    self.note("an example in which nothing is selected")
            outputs = list(tensors_in(result))
            try:
                if function not in WRITERS:
                    raise Unsupported(f"the operation {function.__name__.lstrip('_')}")
                defaults = getattr(function, "defaults", ())[len(args) :]
                names = WRITERS[function](graph, result, *args, *defaults, **kwargs)
            except Unsupported as error:
                self.note(str(error))
                names = ["unsupported"] * len(outputs)
        graph.derived.update(tensor._storage.serial for tensor in outputs if draws)
        for tensor, name in zip(outputs, [names] if isinstance(names, str) else names, strict=False):
            graph.bind(tensor, name)
        self._derive(tensors, outputs)
        return result

    def launch(self, runtime: Any, launch: Enqueue, arguments: Sequence[Any], writes: Sequence[Any]) -> bool:
        self._derive(arguments, writes)
        return False

    def _derive(self, arguments: Sequence[Any], writes: Sequence[Tensor]) -> None:
        if any(map(self.graph.is_derived, tensors_in(tuple(arguments)))):
            self.graph.derived.update(tensor._storage.serial for tensor in writes)

    def read(self, tensor: Tensor) -> None:
        if self.graph.is_derived(tensor):
            self.note("reading on the host a value that depends on the input")

    def draw(self, stream: Any) -> Any:
        self.note("drawing random numbers")
        return stream

    def note(self, problem: str) -> None:
        layer = recording.describe(recording.state.layers)
        self.problems[f"{layer}: {problem}" if layer else problem] = None


def _named(kind: str, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    return {kind if len(tensors) == 1 else f"{kind}_{index}": each for index, each in enumerate(tensors)}


def watch(net: Module, arguments: Sequence[Tensor]) -> Watched:
    call, has_counts = _watch(net, arguments, doubles=False)
    if has_counts:
        try:
            twice, _ = _watch(net, arguments, doubles=True)
        except ArgumentError as error:
            raise count_refusal() from error
        free_the_counts(call.graph, twice.graph)
        for name, y in call.outputs.items():
            call.counted_axes[name] = [
                axis for axis, size in enumerate(y.shape) if size != twice.outputs[name].shape[axis]
            ]
    return call


def _watch(net: Module, arguments: Sequence[Tensor], doubles: bool) -> tuple[Watched, bool]:
    """With whether a size depended on the values of the arguments."""
    graph, inputs = Graph(net._stored_tensors() | dict(net.named_buffers())), _named("input", arguments)
    for name, tensor in inputs.items():
        graph.bind(tensor, name)
        graph.derived.add(tensor._storage.serial)
    watcher = _Watcher(graph, doubles)
    with evaluating(net), keeping_streams(), recording.intercepting(watcher):
        result = net(*arguments)
    outputs = _named("output", list(tensors_in(result)))
    if not outputs:
        raise DTypeError(f"the net returned no Tensor, but a {type(result).__name__}")
    for name, tensor in outputs.items():
        try:
            graph.add("Identity", tensor)
            graph.lines[-1] = graph.lines[-1]._replace(outputs=(name,))
        except Unsupported as error:
            watcher.note(str(error))
    if watcher.problems:
        raise ArgumentError(
            "\n  ".join(["this net cannot be written in ONNX, because of", *watcher.problems])
        )
    return Watched(graph, inputs, outputs, {}), watcher.has_counts
