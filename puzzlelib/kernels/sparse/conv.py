"""Sparse convolution in all three passes. The weight is (filters, *taps, channels of one group)."""

import math

from ...errors import ArgumentError, DTypeError
from ...opencl import Shape, Target, Tensor
from ...opencl.dtypes import INT8, compute_dtype, is_float
from ...opencl.tuning import Tunable
from ..cores.map_reduce import add_up
from ..launch import expect_floats, expect_shape, planned, unrecorded
from ..launch.matrix import name_in_keys
from ..pointwise.elementwise import convert
from . import cpu, gpu
from .arrangement import ConvAlgo, parts_for
from .layer import Layer
from .rulebook import Rulebook


@unrecorded
def sparse_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    rules: Rulebook,
    groups: int = 1,
    algo: ConvAlgo | None = None,
) -> Tensor:
    """int8 features and weights, without a bias, give int32 sums."""
    if x.dtype != INT8 or weight.dtype != INT8:
        expect_floats(features=x, weight=weight, bias=bias)
    elif bias is not None:
        raise DTypeError("an int8 convolution takes no bias")
    expect_shape("bias", bias, weight.shape[:1])
    layer = _layer("sparse_conv", x, weight.shape, rules, groups)
    return _convolve(layer, x, weight, bias, rules, algo)


@unrecorded
def sparse_conv_backward_data(
    dy: Tensor, weight: Tensor, rules: Rulebook, groups: int = 1, algo: ConvAlgo | None = None
) -> Tensor:
    expect_floats(dy=dy, weight=weight)
    shape = (weight.shape[-1] * groups, *weight.shape[1:-1], weight.shape[0] // groups)
    layer = _layer("sparse_conv_backward_data", dy, shape, rules.inverse(), groups)
    return _convolve(layer, dy, weight, None, rules.inverse(), algo)


@unrecorded
def sparse_conv_backward_weights(
    dy: Tensor, x: Tensor, shape: Shape, rules: Rulebook, groups: int = 1
) -> Tensor:
    """Every algorithm has the same one, over the pairs of each tap."""
    expect_floats(dy=dy, features=x)
    layer = _layer("sparse_conv_backward_weights", x, shape, rules, groups)
    expect_shape("dy", dy, (rules.outputs.voxels, shape[0]))
    schedule, dweight = gpu if x.driver.runtime.target.is_gpu else cpu, x._new((layer.weights,))
    add_up(schedule.correlate(layer, dy, x, rules.neighbors()), (0,), dweight, x.dtype)
    return dweight._view(shape)


def _layer(label: str, x: Tensor, weight: Shape, rules: Rulebook, groups: int) -> Layer:
    if weight[1:-1] != rules.window.taps or weight[0] % groups:
        raise ArgumentError(
            f"a weight of shape {weight} does not fit a {rules.window.taps} window in {groups} groups"
        )
    if x.ndim == 2 and x.shape[1] != groups * weight[-1]:
        raise ArgumentError(f"expected {groups * weight[-1]} input channels, got {x.shape[1]}")
    expect_shape("features", x, (rules.inputs.voxels, groups * weight[-1]))
    return Layer(label, x.dtype, groups, math.prod(weight[1:-1]), weight[-1], weight[0] // groups)


def _convolve(
    layer: Layer, x: Tensor, weight: Tensor, bias: Tensor | None, rules: Rulebook, algo: ConvAlgo | None
) -> Tensor:
    if algo is None:
        problem = _tunable(x.driver.runtime.target, layer, rules.window.kind)
        algo = ConvAlgo((x.driver.runtime.tuning.get(problem) or problem.candidates[0])[0])
    neighbors, real = rules.neighbors(), compute_dtype(x.dtype)
    parts, result = parts_for(neighbors, algo), x.dtype if is_float(x.dtype) else real
    is_final = len(parts) == 1 and layer.taps > 1  # else sums pass through the output, which must not round
    y = x._new((rules.outputs.voxels, layer.groups * layer.filters), result if is_final else real)
    (gpu if x.driver.runtime.target.is_gpu else cpu).convolve(
        layer, x, weight, bias, parts, neighbors.is_mirrored, y
    )
    return y if y.dtype == result else convert(y, result)


@planned
def _tunable(target: Target, layer: Layer, kind: str) -> Tunable:
    """The key leaves out the number of voxels, which differs at each step."""
    candidates = [(algo.value,) for algo in (gpu if target.is_gpu else cpu).ranking(layer)]
    name = name_in_keys(target, layer.dtype, layer.label)
    key = f"{target.schedule} {name} {layer.dtype} {'x'.join(map(str, layer[2:]))} {kind} algorithm"
    return Tunable(key, candidates, candidates.__contains__)
