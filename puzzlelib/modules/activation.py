"""Activations."""

from .. import functional as F
from ..errors import ArgumentError
from ..functional.activations import check_celu, check_gelu, check_softshrink
from ..opencl import Tensor, full
from ..opencl.shapes import as_integers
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
        return F.relu(x)


class Sigmoid(Module):
    """y = 1 / (1 + exp(−x))."""

    def forward(self, x: Tensor) -> Tensor:
        return F.sigmoid(x)


class Tanh(Module):
    """y = tanh(x)."""

    def forward(self, x: Tensor) -> Tensor:
        return F.tanh(x)


class SiLU(_InPlaceHint):
    """y = x · sigmoid(x)."""

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(x)


class LeakyReLU(_InPlaceHint):
    """y = x where it is positive, else negative_slope · x."""

    _settings = ("negative_slope",)

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope, self.inplace = negative_slope, inplace

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x, self.negative_slope)


class ELU(_InPlaceHint):
    """y = x where it is positive, else alpha · (exp(x) − 1)."""

    _settings = ("alpha",)

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha, self.inplace = alpha, inplace

    def forward(self, x: Tensor) -> Tensor:
        return F.elu(x, self.alpha)


class Hardtanh(_InPlaceHint):
    """x limited to the range from `min_val` to `max_val`."""

    _settings: tuple[str, ...] = ("min_val", "max_val")

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        if not min_val < max_val:
            raise ArgumentError(f"min_val={min_val} is not below max_val={max_val}")
        self.min_val, self.max_val, self.inplace = min_val, max_val, inplace

    def forward(self, x: Tensor) -> Tensor:
        return F.hardtanh(x, self.min_val, self.max_val)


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
        return F.softplus(x, self.beta, self.threshold)

    def extra_repr(self) -> str:
        return f"beta={self.beta}, threshold={self.threshold}"


class GELU(Module):
    """y = x · Φ(x), with Φ the normal distribution function or, with approximate="tanh", its estimate."""

    def __init__(self, approximate: str = "none") -> None:
        check_gelu(approximate)
        self.approximate = approximate

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(x, self.approximate)

    def extra_repr(self) -> str:
        return f"approximate={self.approximate!r}"


class PReLU(Module):
    """A LeakyReLU whose slope is trained: one for all, or one for each channel of (batch, channels, ...)."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25) -> None:
        self.num_parameters = count("num_parameters", num_parameters)
        self.weight = Parameter(full(num_parameters, float(init)))

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self.weight)

    def extra_repr(self) -> str:
        return f"num_parameters={self.num_parameters}"


class SELU(_InPlaceHint):
    """y = 1.0507 · ELU(1.6733)(x), which keeps a mean of 0 and a variance of 1."""

    def forward(self, x: Tensor) -> Tensor:
        return F.selu(x)


class CELU(_InPlaceHint):
    """y = x where it is positive, else alpha · (exp(x / alpha) − 1), for an `alpha` above 0."""

    _settings = ("alpha",)

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        check_celu(alpha)
        self.alpha, self.inplace = alpha, inplace

    def forward(self, x: Tensor) -> Tensor:
        return F.celu(x, self.alpha)


class Mish(_InPlaceHint):
    """y = x · tanh(softplus(x))."""

    def forward(self, x: Tensor) -> Tensor:
        return F.mish(x)


class Hardsigmoid(_InPlaceHint):
    """x / 6 + 1 / 2, limited to the range from 0 to 1."""

    def forward(self, x: Tensor) -> Tensor:
        return F.hardsigmoid(x)


class Hardswish(_InPlaceHint):
    """y = x · hardsigmoid(x)."""

    def forward(self, x: Tensor) -> Tensor:
        return F.hardswish(x)


class LogSigmoid(Module):
    """y = log sigmoid(x), which is finite for any finite x."""

    def forward(self, x: Tensor) -> Tensor:
        return F.logsigmoid(x)


class Softsign(Module):
    """y = x / (1 + |x|)."""

    def forward(self, x: Tensor) -> Tensor:
        return F.softsign(x)


class Tanhshrink(Module):
    """y = x − tanh(x)."""

    def forward(self, x: Tensor) -> Tensor:
        return F.tanhshrink(x)


class Hardshrink(Module):
    """y = 0 where |x| is at most `lambd`, else x."""

    def __init__(self, lambd: float = 0.5) -> None:
        self.lambd = lambd

    def forward(self, x: Tensor) -> Tensor:
        return F.hardshrink(x, self.lambd)

    def extra_repr(self) -> str:
        return str(self.lambd)


class Softshrink(Module):
    """x moved towards 0 by `lambd`, and no further than 0."""

    def __init__(self, lambd: float = 0.5) -> None:
        check_softshrink(lambd)
        self.lambd = lambd

    def forward(self, x: Tensor) -> Tensor:
        return F.softshrink(x, self.lambd)

    def extra_repr(self) -> str:
        return str(self.lambd)


class Threshold(_InPlaceHint):
    """y = `value` where x is at most `threshold`, else x."""

    _settings = ("threshold", "value")

    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        self.threshold, self.value, self.inplace = threshold, value, inplace

    def forward(self, x: Tensor) -> Tensor:
        return F.threshold(x, self.threshold, self.value)


class GLU(Module):
    """y = a · sigmoid(b), where a and b are the two halves of x along `dim`."""

    def __init__(self, dim: int = -1) -> None:
        (self.dim,) = as_integers([dim], "dim")

    def forward(self, x: Tensor) -> Tensor:
        return F.glu(x, self.dim)

    def extra_repr(self) -> str:
        return f"dim={self.dim}"
