"""Fully connected layers."""

from typing import Any

from ..autograd import Context, Function
from ..autograd.arithmetic import as_matrix
from ..errors import ArgumentError
from ..kernels import matmul
from ..kernels.launch import expect_floats
from ..opencl import Tensor
from .arguments import count
from .module import Module
from .parameter import uniform_parameter


class Affine(Function):
    _half_from = 0

    @staticmethod
    def forward(ctx: Context, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        expect_floats(x=x, weight=weight, bias=bias)
        if x.shape[-1:] != weight.shape[1:]:
            raise ArgumentError(f"expected {weight.shape[1]} features in the last axis, got shape {x.shape}")
        rows = as_matrix(x)
        ctx.save_for_backward(rows if ctx.needs_input_grad[1] else None, weight)
        return matmul(rows, weight, transpose_b=True, bias=bias)._view(x.shape[:-1] + weight.shape[:1])

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), wanted, rows = ctx.saved_tensors, ctx.needs_input_grad, as_matrix(dy)
        return (
            matmul(rows, weight)._view(dy.shape[:-1] + weight.shape[1:]) if wanted[0] else None,
            matmul(rows, x, transpose_a=True) if wanted[1] else None,
            rows.sum(0) if wanted[2] else None,
        )


class Linear(Module):
    """y = x @ weight.T + bias: (..., in_features) → (..., out_features)."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features = count("in_features", in_features, least=0)
        self.out_features = count("out_features", out_features, least=0)
        self.weight = uniform_parameter((out_features, in_features), fan_in=in_features)
        self.bias = uniform_parameter((out_features,), fan_in=in_features) if bias else None

    def forward(self, x: Tensor) -> Any:
        return Affine.apply(x, self.weight, self.bias)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"
        )
