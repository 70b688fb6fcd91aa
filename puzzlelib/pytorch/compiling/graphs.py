"""Running one of AOTAutograd's graphs as a plan."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule, Node

from ...compiler.lazy import lazily
from ...compiler.replayer import Replayer
from ...kernels.pointwise.random import Stream
from ...opencl import Shape, Tensor, View, default_driver
from ...opencl.recording import setting
from ...opencl.unwinding import restoring
from ..device import NAME
from ..fallback import tensors_in
from ..memory import THEIR_DTYPES, place_of, theirs
from ..streams import as_tensor, is_stream, stream_in
from .rewriting import rewritten

_VARIANTS_KEPT = 32
_PURE = "aten", "prims", "puzzlelib", "torchvision"  # namespaces. A user's operator may do anything


def _values(node: Node) -> list[torch.Tensor]:
    return list(tensors_in([node.meta.get("val")]))


def _can_trace(nodes: Sequence[Node]) -> bool:
    """A trace takes a buffer to have one type, and one that kernels know."""
    on_device = [x for node in nodes for x in _values(node) if x.device.type == NAME]
    return (
        bool(on_device)
        and all(x.dtype in THEIR_DTYPES.values() for x in on_device)
        and not any(node.target is torch.ops.aten.view.dtype for node in nodes)
    )


def _can_replay(nodes: Sequence[Node]) -> bool:
    """A replay skips the host's work, so that must be the same at each call, and have no effect."""
    ends = {*nodes[-1].all_input_nodes, *(node for node in nodes if node.op == "placeholder")}

    def varies(node: Node) -> bool:
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        is_foreign = any(x.device.type != NAME and not is_stream(x) for x in _values(node))
        return is_foreign and (is_random or node in ends)

    return all(getattr(node.target, "namespace", "aten") in _PURE and not varies(node) for node in nodes)


class CompiledGraph:
    """`is_inference` allows the plan to keep folded and reordered weights."""

    def __init__(self, module: GraphModule, example_inputs: list[Any], is_inference: bool = False) -> None:
        self._boxed_call = True  # so that AOTAutograd passes one list
        nodes = list(module.graph.nodes)
        self._traces, self._replays = _can_trace(nodes), _can_replay(nodes)
        self._module, self._is_inference = module, is_inference
        if self._traces:
            self._module = module = rewritten(module)
        # A node that is given twice is one object, since autograd writes into a gradient that seems unshared.
        inputs, outputs = module.graph.find_nodes(op="placeholder"), module.graph.output_node().args[0]
        places = {id(node): place for place, node in enumerate(inputs)}
        new: list[int] = []
        for index, each in enumerate(outputs):
            if id(each) not in places:
                places[id(each)] = len(inputs) + len(new)
                new.append(index)
        self._places = [places[id(each)] for each in outputs]  # among the arguments and the new results
        self._variant = functools.lru_cache(_VARIANTS_KEPT)(functools.partial(_Variant, module, new))

    @restoring
    def __call__(self, args: list[Any]) -> Any:
        if not self._traces:
            return self._module(*args)
        with setting(enabled=not self._is_inference):
            if not self._replays:
                with lazily(default_driver()):
                    return self._module(*args)
            forms, values = _taken_apart(args)
            known = [*args, *self._variant(forms)(values, args)]
        return [known[place] for place in self._places]


class _Layout(NamedTuple):
    dtype: Any
    shape: Shape
    strides: Shape | None


def _taken_apart(items: Sequence[Any]) -> tuple[tuple[Any, ...], list[Any]]:
    """The forms, which a replay counts on, and the Tensors and streams, which may be others at each call."""
    forms: list[Any] = []
    values: list[Any] = []
    for each in items:
        if not isinstance(each, torch.Tensor):
            forms.append((type(each), each))
        elif each.is_cpu:
            forms.append(Stream)
            values.append(list(stream_in(each)))  # the numbers of a list may become symbolic
        else:
            place = place_of(each)
            tensor, shape, strides = place if isinstance(place, View) else (place, place.shape, None)
            forms.append(_Layout(tensor.dtype, shape, strides))
            values.append(tensor)
    return tuple(forms), values


def _put_together(forms: Sequence[Any], values: Sequence[Any], others: Sequence[Any] = ()) -> Iterator[Any]:
    """What shares memory, among these or with the `others`, does so for PyTorch too."""
    given = iter(values)
    owners = {(x.untyped_storage().ours, x.dtype): x for x in tensors_in(others) if not x.is_cpu}
    for form in forms:
        if form is Stream:
            yield as_tensor(Stream(*next(given)))
        elif type(form) is _Layout:
            tensor: Tensor = next(given)
            place = tensor if form.strides is None else View(tensor, form.shape, form.strides)
            memory = tensor._storage, THEIR_DTYPES[tensor.dtype]
            owners[memory] = result = theirs(place, owners.get(memory))
            yield result
        else:
            yield form[1]


class _Variant:
    """The graph for one set of sizes and strides. PyTorch's C++ could not compute with symbolic ones."""

    def __init__(self, module: GraphModule, new: list[int], forms: tuple[Any, ...]) -> None:
        self._module, self._new, self._forms = module, new, forms
        self._replayer, self._result_forms = Replayer(None), ()

    def __call__(self, values: list[Any], args: list[Any]) -> Iterator[Any]:
        results = self._replayer.call(self._replayer.state_of([]), default_driver(), self._run, [values])
        return _put_together(self._result_forms, results, args)

    def _run(self, values: list[Any]) -> list[Any]:
        results = self._module(*_put_together(self._forms, values))
        self._result_forms, values = _taken_apart([results[index] for index in self._new])
        return values
