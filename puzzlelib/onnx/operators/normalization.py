"""Normalisation."""

from collections.abc import Sequence
from typing import Any, Literal

from ...kernels.norms.response_norm import Response
from ...opencl import FLOAT32, Tensor
from ...opencl.shapes import resolve_axis
from ...ops.norms import batch_norm, group_norm, instance_norm, layer_norm, lrn, rms_norm
from ...ops.public import where
from .node import Node, Run, operator, plain, refuse_if, root, widened

# The inputs that are statistics: stored, and not trained.
STATISTICS = {"BatchNormalization": (3, 4)}


def _moments(x: Tensor, axes: tuple[int, ...], keepdims: bool) -> tuple[Tensor, Tensor]:
    return x.mean(axes, keepdims), ((x - x.mean(axes, True)) ** 2).mean(axes, keepdims)


@operator("BatchNormalization")
def batch_normalization(node: Node) -> Run:
    eps, momentum, trains = node.get("epsilon", 1e-5), node.get("momentum", 0.9), node.get("training_mode", 0)
    node.get("spatial", 1, among=[1])
    refuse_if(not trains and any(node.outputs[1:]), "outputs for training without training_mode")
    node.dtypes, node.is_composite = [node.inputs[0], *node.inputs[3:]], bool(trains)

    def run(x: Tensor, *parameters: Tensor) -> Any:
        weight, bias, mean, variance = map(widened, parameters)  # as our norms have them beside half inputs
        if not trains:
            return batch_norm(x, weight, bias, mean.detach(), variance.detach(), False, 0.0, eps)
        news = _moments(x.detach(), (0, *range(2, x.ndim)), False)
        running = (
            old * momentum + new * (1 - momentum) for old, new in zip(parameters[2:], news, strict=True)
        )
        return batch_norm(x, weight, bias, None, None, True, 0.0, eps), *running

    return run


@plain("InstanceNormalization")
def instance_normalization(x: Tensor, weight: Tensor, bias: Tensor, epsilon: float = 1e-5) -> Tensor:
    return instance_norm(x, weight, bias, (None, None), 0.0, epsilon)


@operator("GroupNormalization")
def group_normalization(node: Node) -> Run:
    refuse_if(node.opset < 21, "a scale for each group, as before opset 21")
    eps, groups = node.get("epsilon", 1e-5), node.get("num_groups")
    node.get("stash_type", 1, among=[1])
    return lambda x, *parameters: group_norm(x, *parameters, groups, eps)


@operator("LayerNormalization")
def layer_normalization(node: Node) -> Run:
    eps, axis = node.get("epsilon", 1e-5), node.get("axis", -1)
    node.get("stash_type", 1, among=[1])
    node.dtypes = [node.inputs[0], FLOAT32, FLOAT32]

    def run(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
        first = resolve_axis(axis, x.shape)
        if all(each is None or each.shape == x.shape[first:] for each in (weight, bias)):
            y = layer_norm(x, weight, bias, x.shape[first:], eps)
        else:
            y = layer_norm(x, None, None, x.shape[first:], eps) * weight + (0 if bias is None else bias)
        if not any(node.outputs[1:]):
            return y
        mean, variance = _moments(x.astype("float32"), tuple(range(first, x.ndim)), True)
        return y, mean, (variance + eps).rsqrt()

    return run


@operator("RMSNormalization")
def rms_normalization(node: Node) -> Run:
    eps, axis = node.get("epsilon", 1e-5), node.get("axis", -1)
    node.get("stash_type", 1, among=[1])
    node.dtypes = [node.inputs[1]]
    return lambda x, weight: rms_norm(x, None, x.shape[resolve_axis(axis, x.shape) :], eps) * weight


@plain("LRN")
def read_lrn(x: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Tensor:
    return lrn(x, size, Response(alpha, beta, bias), "cross", None)


@plain("LpNormalization")
def lp_normalization(x: Tensor, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    powers = (abs(x) if p == 1 else x * x).sum(axis, keepdims=True)
    powers = where(powers == 0, 1, powers)
    return x / (powers if p == 1 else powers.sqrt())


@plain("MeanVarianceNormalization")
def mean_variance_normalization(x: Tensor, axes: Sequence[int] = (0, 2, 3)) -> Tensor:
    mean, variance = _moments(x, tuple(axes), True)
    return (x - mean) / (root(variance) + 1e-9)
