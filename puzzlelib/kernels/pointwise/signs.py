"""Element-wise steps: signs, and samples of binary units. Operands broadcast."""

from ...opencl.tensor import Tensor
from ..launch import expect_floats, unrecorded
from .elementwise import elementwise
from .functions import float_function


@unrecorded
def add_sign(x: Tensor, of: Tensor, factor: float = 1.0) -> Tensor:
    """x + factor · sign(of): a gradient with that of an L1 penalty."""
    expect_floats(x=x, of=of)
    return float_function("add_sign", x, of, factor)


@unrecorded
def mul_sign(x: Tensor, of: Tensor) -> Tensor:
    """x · sign(of), where the sign of 0 is 0."""
    expect_floats(x=x, of=of)
    return elementwise("absolute_backward", x, of)


@unrecorded
def sample_sigmoid(x: Tensor, uniform: Tensor) -> Tensor:
    """1 where `uniform` is below sigmoid(x), else 0: the binary units of a restricted Boltzmann machine."""
    expect_floats(x=x, uniform=uniform)
    return float_function("sample_sigmoid", x, uniform)
