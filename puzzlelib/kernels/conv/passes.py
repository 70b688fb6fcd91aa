"""The three passes of a convolution.

Images are (batch, channels, *sizes) and weights (out channels, channels / groups, *kernel), as in PyTorch.
`padding` is a number, one for each axis, or a (before, after) pair for each axis.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from ...opencl.dispatch_cache import cached
from ...opencl.shapes import ShapeLike, as_shape
from ...opencl.tensor import Tensor
from ..gemm.epilogue import Epilogue, Multiply
from ..launch import expect_floats, expect_shape, unrecorded
from ..launch.primitive import perform
from ..spatial.windows import Padding, Sizes, hashable
from .choice import algorithm_for
from .problem import Pass, Problem, problem_of

Geometry: TypeAlias = tuple[Sizes, Padding, Sizes]  # stride, padding and dilation


class Convolution(NamedTuple):
    problem: Problem

    def launch(self, x: Tensor, weight: Tensor, y: Tensor, epilogue: Epilogue) -> None:
        algorithm_for(self.problem, "conv", x).forward(self.problem, x, weight, y, epilogue)


class ConvolutionGradient(NamedTuple):
    """The Primitive that reads (dy, weight) and writes dx, or reads (dy, x) and writes dweight."""

    problem: Problem
    which: Pass

    def run(self, reads: Sequence[Tensor], writes: Sequence[Tensor]) -> None:
        algorithm = algorithm_for(self.problem, self.which, reads[0])
        backward = (
            algorithm.backward_data if self.which == "conv_backward_data" else algorithm.backward_weights
        )
        backward(self.problem, *reads, *writes)


@unrecorded
@cached
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate `x` with `weight`, and add a bias for each output channel."""
    problem = check_forward(x, weight, bias, (stride, padding, dilation), groups)
    y = x._new(problem.output_shape)
    perform(Multiply(Convolution(problem)), (x, weight, bias, None), (y, None, None, None))
    return y


@unrecorded
@cached
def conv_backward_data(
    dy: Tensor,
    weight: Tensor,
    input_shape: ShapeLike,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """The gradient of `conv` with respect to an `x` of `input_shape`."""
    problem = check_backward_data(dy, weight, input_shape, (stride, padding, dilation), groups)
    dx = dy._new(as_shape(input_shape))
    perform(ConvolutionGradient(problem, "conv_backward_data"), (dy, weight), (dx,))
    return dx


@unrecorded
@cached
def conv_backward_weights(
    dy: Tensor,
    x: Tensor,
    weight_shape: ShapeLike,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """The gradient of `conv` with respect to a weight of `weight_shape`."""
    problem = check_backward_weights(dy, x, weight_shape, (stride, padding, dilation), groups)
    dweight = dy._new(as_shape(weight_shape))
    perform(ConvolutionGradient(problem, "conv_backward_weights"), (dy, x), (dweight,))
    return dweight


def check_forward(x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry, groups: int) -> Problem:
    expect_floats(x=x, weight=weight, bias=bias)
    problem = problem_of(x.shape, weight.shape, hashable(geometry), groups)
    expect_shape("bias", bias, weight.shape[:1])
    return problem


def check_backward_data(
    dy: Tensor, weight: Tensor, shape: ShapeLike, geometry: Geometry, groups: int
) -> Problem:
    expect_floats(dy=dy, weight=weight)
    problem = problem_of(as_shape(shape), weight.shape, hashable(geometry), groups)
    expect_shape("dy", dy, problem.output_shape)
    return problem


def check_backward_weights(
    dy: Tensor, x: Tensor, shape: ShapeLike, geometry: Geometry, groups: int
) -> Problem:
    expect_floats(dy=dy, x=x)
    problem = problem_of(x.shape, as_shape(shape), hashable(geometry), groups)
    expect_shape("dy", dy, problem.output_shape)
    return problem
