"""What AOTAutograd's graphs need before they run on our kernels."""

import operator
from typing import Any

import torch
from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import optimization_hint

from .. import device

aten = torch.ops.aten

_BY_STRIDES = aten.as_strided.default, aten.as_strided_copy.default, aten.as_strided_scatter.default


def _batch_norm_backward(dy: Any, x: Any, weight: Any, mean: Any, variance: Any, *rest: Any) -> Any:
    """In training it reads no running statistics, so the forward pass need not keep a copy."""
    if not rest[2] or mean is None:
        return NotImplemented
    return aten.native_batch_norm_backward(dy, x, weight, None, None, *rest)


DECOMPOSITIONS = {aten.native_batch_norm_backward.default: _batch_norm_backward}


def _save_random_state(op: Any, *args: Any, **kwargs: Any) -> Any:
    return torch.cat([device.get_rng_state(), torch.get_rng_state()]), op(*args, **kwargs)


def _with_random_state(state: torch.Tensor, op: Any, *args: Any, **kwargs: Any) -> Any:
    size = len(device.get_rng_state())
    with torch.random.fork_rng([0], device_type=device.NAME):
        device.set_rng_state(state[:size])
        torch.set_rng_state(state[size:].clone())
        return op(*args, **kwargs)


# For checkpoints. PyTorch's know only its own devices.
_REPEATING_DRAWS = {run_and_save_rng_state: _save_random_state, run_with_rng_state: _with_random_state}


def rewritten(module: GraphModule) -> GraphModule:
    graph = module.graph
    _update_statistics_in_place(graph)
    _count_batches_in_place(graph)
    _allow_other_strides(graph)
    for theirs, ours in _REPEATING_DRAWS.items():
        for node in graph.find_nodes(op="call_function", target=theirs):
            node.target = ours
    module.recompile()
    return module


def _update_statistics_in_place(graph: Graph) -> None:
    """AOTAutograd copies a batch norm's running statistics, updates the copies, and copies those back."""
    for norm in graph.find_nodes(op="call_function", target=aten._native_batch_norm_legit_functional.default):
        updated = {each.args[1]: each for each in norm.users if each.args[1] >= 3}
        copies = [_only_copy_into(norm.args[index], updated.get(index), norm) for index in (3, 4)]
        if all(copies):
            for node in *copies, *updated.values():
                graph.erase_node(node)
            norm.target = aten._native_batch_norm_legit.default


def _count_batches_in_place(graph: Graph) -> None:
    """Straight after the next norm, where the kernel of its statistics takes that over."""
    count = None
    for node in list(graph.nodes):
        if node.target is aten.add.Tensor and node.args[1:] == (1,) and not node.kwargs:
            copy = _only_copy_into(node.args[0], node, node)
            count = (node, copy) if copy and node.meta["val"].dtype == torch.int64 else count
        elif node.target is aten._native_batch_norm_legit.default and count:
            (addition, copy), count = count, None
            graph.erase_node(copy)
            addition.target = aten.add_.Tensor
            node.append(addition)


def _only_copy_into(buffer: Node, value: Node | None, reader: Node) -> Node | None:
    if value is None or len(value.users) != 1:
        return None
    (copy,) = value.users
    is_alone = copy.target is aten.copy_.default and not copy.users and set(buffer.users) == {reader, copy}
    return copy if is_alone and copy.args[:2] == (buffer, value) else None


def _allow_other_strides(graph: Graph) -> None:
    """The graph was traced with PyTorch's strides, and some of our kernels give others."""
    # AOTAutograd makes a result that is a view anew, from its base.
    results = [each for each in graph.output_node().all_input_nodes if _is_reshaped(each)]
    read_by_strides = [node.args[0] for node in graph.nodes if node.target in _BY_STRIDES]
    for base in dict.fromkeys(_views_up_to_base(each)[-1] for each in (*results, *read_by_strides)):
        if base.op != "placeholder":
            _restore_strides(graph, base)
    for node in graph.nodes:
        node.target = _RESHAPING.get(node.target, node.target)


def _reshaped_as_new(x: torch.Tensor, shape: Any) -> Any:
    """Autograd lets nothing write into a result that it knows to be a view."""
    return aten._unsafe_view(x.reshape(shape), shape)


_RESHAPING = {aten.view.default: aten.reshape.default, aten._unsafe_view.default: _reshaped_as_new}


def _is_reshaped(node: Node) -> bool:
    return any(each.target is aten.view.default for each in _views_up_to_base(node))


def _views_up_to_base(node: Node) -> list[Node]:
    return [node, *_views_up_to_base(node.args[0])] if _is_view(node) else [node]


def _is_view(node: Node) -> bool:
    source = node.args[0] if node.target is operator.getitem else node
    return bool(getattr(source.target, "is_view", False))


def _restore_strides(graph: Graph, node: Node) -> None:
    strides = [optimization_hint(each) for each in node.meta["val"].stride()]
    order = sorted(range(len(strides)), key=lambda axis: -strides[axis])
    with graph.inserting_after(node):
        restored = graph.call_function(_laid_out, (node, order))
    restored.meta["val"] = node.meta["val"]
    node.replace_all_uses_with(restored, lambda user: user is not restored)


def _laid_out(x: torch.Tensor, order: list[int]) -> torch.Tensor:
    return x.permute(order).contiguous().permute([order.index(axis) for axis in range(len(order))])
