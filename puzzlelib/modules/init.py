"""Initial values, with the names and arguments of torch.nn.init.

Each function writes in place, records nothing, and returns the Tensor that it was given. Random numbers
follow `puzzlelib.manual_seed`, so a `generator` is refused.
"""

import math
from numbers import Real

from .. import kernels
from ..errors import ArgumentError, DTypeError
from ..functional.arguments import count, refuse
from ..kernels.launch import expect_floats, expect_tensor, one_of
from ..kernels.pointwise.elementwise import assign
from ..opencl import Tensor, View, compute_dtype
from ..opencl.shapes import contiguous_strides
from ..ops.pointwise.functions import hardtanh
from ..ops.pointwise.normal_quantile import normal_quantile

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_LINEAR = "linear", *(f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in "123"), "sigmoid"
_GAINS = dict.fromkeys(_LINEAR, 1.0) | {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}
_STEP = 2.0**-24  # between uniform draws
_LEAST_SHARE = 1e-30  # of the normal distribution, so that a step of it is still a normal float32
# Cholesky QR fails on an ill-conditioned matrix. A pass with a shift cannot, and lifts the small singular
# values a hundredfold. The two plain passes then reach the precision of the arithmetic.
_SHIFTS = (1e-4,) * 4 + (0.0,) * 2


def _memory_of(tensor: Tensor, generator: None = None) -> Tensor:
    """What a write goes to, outside the record."""
    refuse("call puzzlelib.manual_seed", generator=generator)
    expect_tensor("tensor", tensor)
    storage = tensor._storage
    copied = None if storage.is_module_state else storage.lazy_copy
    if copied and copied.source.tensor._storage.is_module_state:
        raise ArgumentError(
            "this Tensor is a copy of a part of a Parameter, which would stay as it is: only reshape and "
            "slices of the first axis share memory. Fill a new Tensor, and assign it under no_grad()"
        )
    return tensor.detach()


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps the variance through an activation. `param` is the slope of "leaky_relu"."""
    if one_of("nonlinearity", nonlinearity, [*_GAINS, "leaky_relu"]) != "leaky_relu":
        return _GAINS[nonlinearity]
    if isinstance(param, bool) or not isinstance(param, Real | None):
        raise DTypeError(f"the slope of leaky_relu must be a number, got {param!r}")
    return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))


def constant_(tensor: Tensor, val: float) -> Tensor:
    """`val` everywhere."""
    _memory_of(tensor).fill(val)
    return tensor


def zeros_(tensor: Tensor) -> Tensor:
    """0 everywhere."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """1 everywhere."""
    return constant_(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    """A matrix with 1 on its diagonal, and 0 elsewhere."""
    matrix = _memory_of(tensor)
    if matrix.ndim != 2:
        raise ArgumentError(f"expected a matrix, got shape {matrix.shape}")
    assign(View(matrix.fill(0), (min(matrix.shape),), (matrix.shape[1] + 1,)), 1)
    return tensor


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """The weight of a convolution that passes on as many channels of each group as it can."""
    weight, groups = _memory_of(tensor), count("groups", groups)
    if not 3 <= weight.ndim <= 5 or weight.shape[0] % groups:
        raise ArgumentError(
            f"expected (a multiple of {groups} filters, channels) and 1 to 3 more axes, got {weight.shape}"
        )
    if weight.fill(0).size:
        filters, channels = weight.shape[0] // groups, weight.shape[1]
        of_filter, of_channel, *of_taps = contiguous_strides(weight.shape)
        center = sum(size // 2 * stride for size, stride in zip(weight.shape[2:], of_taps, strict=True))
        shape, strides = (groups, min(filters, channels)), (filters * of_filter, of_filter + of_channel)
        assign(View(weight._view((0,), center), shape, strides), 1)
    return tensor


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: None = None) -> Tensor:
    """Uniform between `a` and `b`."""
    kernels.fill_uniform(_floats_of(tensor, generator), a, b)
    return tensor


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: None = None) -> Tensor:
    """Normally distributed."""
    kernels.fill_normal(_floats_of(tensor, generator), mean, std)
    return tensor


def _floats_of(tensor: Tensor, generator: None) -> Tensor:
    expect_floats(tensor=tensor)
    return _memory_of(tensor, generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: None = None,
) -> Tensor:
    """Normally distributed, given that it lies between `a` and `b`. Those are values, not deviations."""
    memory = _floats_of(tensor, generator)
    if not (std > 0 and a < b):
        raise ArgumentError(f"expected std above 0 and a below b, got {std=}, {a=} and {b=}")
    # Shares near 0 have more digits than those near 1, so a range above the mean is mirrored.
    scale = -std if a + b > 2 * mean else std
    low, high = sorted(math.erfc((mean - limit) / scale / math.sqrt(2)) / 2 for limit in (a, b))
    if not high > _LEAST_SHARE:
        raise ArgumentError(f"the range from {a} to {b} is too far from {mean=}, with {std=}")
    shares = kernels.fill_uniform(memory._new(dtype=compute_dtype(memory.dtype)), low, high)
    inside = hardtanh(shares, (high - low) * _STEP / 2, 1 - _STEP)  # 0 and 1 have no finite quantile
    assign(memory, hardtanh(normal_quantile(inside) * scale + mean, a, b))
    return tensor


def _fans(tensor: Tensor) -> tuple[int, int]:
    """The inputs of each output, and the outputs of each input. An empty Tensor has at least one of each."""
    expect_tensor("tensor", tensor)
    if tensor.ndim < 2:
        raise ArgumentError(f"a fan needs a weight of (outputs, inputs, ...), got shape {tensor.shape}")
    taps = math.prod(tensor.shape[2:])
    return max(tensor.shape[1] * taps, 1), max(tensor.shape[0] * taps, 1)


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: None = None) -> Tensor:
    """Uniform within ±gain · sqrt(6 / (fan_in + fan_out)), as Glorot and Bengio (2010) have it."""
    bound = gain * math.sqrt(6 / sum(_fans(tensor)))
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: None = None) -> Tensor:
    """Normal, with a deviation of gain · sqrt(2 / (fan_in + fan_out))."""
    return normal_(tensor, 0.0, gain * math.sqrt(2 / sum(_fans(tensor))), generator)


def _kaiming_std(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    fan = _fans(tensor)[one_of("mode", mode, ("fan_in", "fan_out")) == "fan_out"]
    return calculate_gain(nonlinearity, slope) / math.sqrt(fan)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: None = None,
) -> Tensor:
    """Uniform within ±gain · sqrt(3 / fan), as He et al. (2015) have it. `a` is the slope of "leaky_relu"."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: None = None,
) -> Tensor:
    """Normal, with a deviation of gain / sqrt(fan). `mode` is "fan_in" or "fan_out"."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: None = None) -> Tensor:
    """`gain` times orthonormal rows or, if there are fewer of those, columns. Later axes count as one."""
    memory = _floats_of(tensor, generator)
    if memory.ndim < 2:
        raise ArgumentError(f"expected two or more axes, got shape {memory.shape}")
    if memory.size:
        shape = memory.shape[0], math.prod(memory.shape[1:])
        rows = _orthonormal_rows(memory._new((min(shape), max(shape)), compute_dtype(memory.dtype))) * gain
        assign(memory._view(shape), rows if rows.shape == shape else rows.T)
    return tensor


def _orthonormal_rows(rows: Tensor) -> Tensor:
    """The Q of a normal matrix. Each factor has a positive diagonal, so all Q are equally likely."""
    kernels.fill_normal(rows, std=1 / sum(map(math.sqrt, rows.shape)))  # for a norm of about 1
    identity = eye_(rows._new((rows.shape[0],) * 2))
    for shift in _SHIFTS:
        gram = kernels.matmul(rows, rows, transpose_b=True) + identity * shift
        rows = kernels.solve_triangular(kernels.cholesky(gram), rows, upper=False)
    return rows
