"""Following one call of a net, and writing down what it does with its inputs and weights."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..autograd.nested import tensors_in
from ..errors import ArgumentError, DTypeError
from ..modules import Module
from ..modules.summary import evaluating
from ..opencl import Tensor, recording
from ..opencl.intercept import Enqueue, Interceptor
from .graph import Graph
from .reading import Unsupported
from .writers import WRITERS


class Watched(NamedTuple):
    graph: Graph
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]


class _Watcher(Interceptor):
    is_eager = True

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.problems: dict[str, None] = {}

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if not hasattr(function, "apply"):  # a kernel, whose launches show what it derives from the input
            return NotImplemented
        graph, tensors = self.graph, list(tensors_in(tuple(args)))
        with recording.bypassing(self), recording.setting(autocast=None):  # a file has the weights' type
            result = function.apply(*args)
            if not any(map(graph.knows, tensors)):  # a constant
                return result
            outputs = list(tensors_in(result))
            try:
                if function not in WRITERS:
                    raise Unsupported(f"the operation {function.__name__.lstrip('_')}")
                defaults = getattr(function, "defaults", ())[len(args) :]
                names = WRITERS[function](graph, result, *args, *defaults)
            except Unsupported as error:
                self.note(str(error))
                names = ["unsupported"] * len(outputs)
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
    graph, inputs = Graph(net._stored_tensors() | dict(net.named_buffers())), _named("input", arguments)
    for name, tensor in inputs.items():
        graph.bind(tensor, name)
        graph.derived.add(tensor._storage.serial)
    watcher = _Watcher(graph)
    with evaluating(net), recording.intercepting(watcher):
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
    return Watched(graph, inputs, outputs)
