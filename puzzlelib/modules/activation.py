"""Activations."""

from ..errors import ArgumentError
from ..opencl import Tensor, full
from ..ops.pointwise.functions import (
    elu,
    gelu,
    hardtanh,
    leaky_relu,
    prelu,
    relu,
    sigmoid,
    silu,
    softplus,
    tanh,
    tanh_gelu,
)
from .arguments import count
from .module import Module
from .parameter import Parameter


class _InPlaceHint(Module):
    """`inplace` is accepted as a hint: use the result, and do not count on x changing."""

    _settings: tuple[str, ...] = ()

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def extra_repr(self) -> str:
        names = self._settings + ("inplace",) * bool(self.inplace)
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


class ReLU(_InPlaceHint):
    """y = max(x, 0). `inplace` is a hint: use the result, and do not count on x changing."""

    def forward(self, x: Tensor) -> Tensor:
        return relu(x)


class Sigmoid(Module):
    """y = 1 / (1 + exp(−x))."""

    def forward(self, x: Tensor) -> Tensor:
        return sigmoid(x)


class Tanh(Module):
    """y = tanh(x)."""

    def forward(self, x: Tensor) -> Tensor:
        return tanh(x)


class SiLU(_InPlaceHint):
    """y = x · sigmoid(x)."""

    def forward(self, x: Tensor) -> Tensor:
        return silu(x)


class LeakyReLU(_InPlaceHint):
    """y = x where it is positive, else negative_slope · x."""

    _settings = ("negative_slope",)

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope, self.inplace = negative_slope, inplace

    def forward(self, x: Tensor) -> Tensor:
        return leaky_relu(x, self.negative_slope)


class ELU(_InPlaceHint):
    """y = x where it is positive, else alpha · (exp(x) − 1)."""

    _settings = ("alpha",)

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha, self.inplace = alpha, inplace

    def forward(self, x: Tensor) -> Tensor:
        return elu(x, self.alpha)


class Hardtanh(_InPlaceHint):
    """x limited to the range from `min_val` to `max_val`."""

    _settings: tuple[str, ...] = ("min_val", "max_val")

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        if not min_val < max_val:
            raise ArgumentError(f"min_val={min_val} is not below max_val={max_val}")
        self.min_val, self.max_val, self.inplace = min_val, max_val, inplace

    def forward(self, x: Tensor) -> Tensor:
        return hardtanh(x, self.min_val, self.max_val)


class ReLU6(Hardtanh):
    """x limited to the range from 0 to 6."""

    _settings = ()

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(0.0, 6.0, inplace)


class Softplus(Module):
    """y = log(1 + exp(beta · x)) / beta, and x itself where beta · x is above `threshold`."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self.beta, self.threshold = beta, threshold

    def forward(self, x: Tensor) -> Tensor:
        return softplus(x, self.beta, self.threshold)

    def extra_repr(self) -> str:
        return f"beta={self.beta}, threshold={self.threshold}"


class GELU(Module):
    """y = x · Φ(x), with Φ the normal distribution function or, with approximate="tanh", its estimate."""

    def __init__(self, approximate: str = "none") -> None:
        if approximate not in ("none", "tanh"):
            raise ArgumentError(f"approximate is 'none' or 'tanh', got {approximate!r}")
        self.approximate = approximate

    def forward(self, x: Tensor) -> Tensor:
        return tanh_gelu(x) if self.approximate == "tanh" else gelu(x)

    def extra_repr(self) -> str:
        return f"approximate={self.approximate!r}"


class PReLU(Module):
    """A LeakyReLU whose slope is trained: one for all, or one for each channel of (batch, channels, ...)."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25) -> None:
        self.num_parameters = count("num_parameters", num_parameters)
        self.weight = Parameter(full(num_parameters, float(init)))

    def forward(self, x: Tensor) -> Tensor:
        return prelu(x, self.weight)

    def extra_repr(self) -> str:
        return f"num_parameters={self.num_parameters}"
