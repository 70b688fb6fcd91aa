"""Fully connected layers."""

from typing import Any

from .. import functional as F
from ..opencl import Tensor
from .arguments import count
from .module import Module
from .parameter import uniform_parameter


class Linear(Module):
    """y = x @ weight.T + bias: (..., in_features) → (..., out_features)."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features = count("in_features", in_features, least=0)
        self.out_features = count("out_features", out_features, least=0)
        self.weight = uniform_parameter((out_features, in_features), fan_in=in_features)
        self.bias = uniform_parameter((out_features,), fan_in=in_features) if bias else None

    def forward(self, x: Tensor) -> Any:
        return F.linear(x, self.weight, self.bias)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"
        )
