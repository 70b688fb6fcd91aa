"""Many small fully connected layers side by side."""

from typing import Any

from ..errors import ArgumentError
from ..kernels.launch import expect_floats, one_of
from ..opencl import Tensor
from ..ops.gemm import group_linear
from .arguments import count, unusual
from .module import Module
from .parameter import uniform_parameter


class GroupLinear(Module):
    """y[:, g] = x[:, g] @ weight[g] + bias[g]: (batch, groups, in_features) → (batch, groups, out_features).

    With batch_dim=1 the groups come first. With inmode="one" all groups read an input of one group, and with
    wmode="one" they share their parameters. The weight is (groups or 1, in_features, out_features).
    """

    def __init__(
        self,
        groups: int,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        inmode: str = "full",
        wmode: str = "full",
        batch_dim: int = 0,
    ) -> None:
        self.groups = count("groups", groups)
        self.in_features = count("in_features", in_features)
        self.out_features = count("out_features", out_features)
        self.inmode = one_of("inmode", inmode, ("full", "one"))
        self.wmode = one_of("wmode", wmode, ("full", "one"))
        self.batch_dim = one_of("batch_dim", batch_dim, (0, 1))
        if inmode == wmode == "one" and groups > 1:
            raise ArgumentError("with one input and one weight all groups would be equal: use Linear")
        own = 1 if wmode == "one" else self.groups
        self.weight = uniform_parameter((own, self.in_features, self.out_features), fan_in=in_features)
        self.bias = uniform_parameter((own, self.out_features), fan_in=in_features) if bias else None

    def forward(self, x: Tensor) -> Any:
        expect_floats(x=x)
        expected: list[Any] = [1 if self.inmode == "one" else self.groups, self.in_features]
        if x.ndim != 3 or [x.shape[1 - self.batch_dim], x.shape[2]] != expected:
            expected.insert(self.batch_dim, "batch")
            raise ArgumentError(f"expected a ({', '.join(map(str, expected))}) input, got shape {x.shape}")
        return group_linear(x, self.weight, self.bias, ("bgp", "gbp")[self.batch_dim])

    def extra_repr(self) -> str:
        text = f"{self.groups}, {self.in_features}, {self.out_features}, bias={self.bias is not None}"
        return text + unusual(self, inmode="full", wmode="full", batch_dim=0)
