"""The three passes of a convolution.

Images are (batch, channels, *sizes) and weights (out channels, channels / groups, *kernel), as in PyTorch.
`padding` is a number, one for each axis, or a (before, after) pair for each axis.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ...opencl.shapes import ShapeLike, as_shape
from ...opencl.tensor import Tensor
from ..epilogue import Epilogue, Multiply
from ..launch import expect_floats, expect_shape, unrecorded
from ..operation import perform
from ..windows import Padding, Sizes, hashable
from .choice import algorithm_for
from .problem import Pass, Problem, problem_of


class Convolution(NamedTuple):
    problem: Problem

    def launch(self, x: Tensor, weight: Tensor, y: Tensor, epilogue: Epilogue) -> None:
        algorithm_for(self.problem, "conv", x).forward(self.problem, x, weight, y, epilogue)


class _Gradient(NamedTuple):
    problem: Problem
    which: Pass

    def run(self, reads: Sequence[Tensor], writes: Sequence[Tensor]) -> None:
        algorithm = algorithm_for(self.problem, self.which, reads[0])
        backward = (
            algorithm.backward_data if self.which == "conv_backward_data" else algorithm.backward_weights
        )
        backward(self.problem, *reads, *writes)


@unrecorded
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
    expect_floats(x=x, weight=weight, bias=bias)
    problem = problem_of(x.shape, weight.shape, hashable((stride, padding, dilation)), groups)
    expect_shape("bias", bias, weight.shape[:1])
    y = x._new(problem.output_shape)
    perform(Multiply(Convolution(problem)), (x, weight, bias, None), (y, None, None, None))
    return y


@unrecorded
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
    expect_floats(dy=dy, weight=weight)
    input_shape = as_shape(input_shape)
    problem = problem_of(input_shape, weight.shape, hashable((stride, padding, dilation)), groups)
    expect_shape("dy", dy, problem.output_shape)
    dx = dy._new(input_shape)
    perform(_Gradient(problem, "conv_backward_data"), (dy, weight), (dx,))
    return dx


@unrecorded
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
    expect_floats(dy=dy, x=x)
    weight_shape = as_shape(weight_shape)
    problem = problem_of(x.shape, weight_shape, hashable((stride, padding, dilation)), groups)
    expect_shape("dy", dy, problem.output_shape)
    dweight = dy._new(weight_shape)
    perform(_Gradient(problem, "conv_backward_weights"), (dy, x), (dweight,))
    return dweight
