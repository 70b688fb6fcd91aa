"""Normalisation by means and variances, and by neighbours.

Beside a half or bfloat16 input the kernels take float32 parameters, so 16-bit ones are converted.
"""

from typing import Any

from ..autograd.precision import at_least_float32
from ..errors import ArgumentError
from ..kernels.launch import expect_tensor
from ..kernels.norms.response_norm import Response
from ..opencl import Tensor
from ..opencl.dtypes import NARROW_FLOATS
from ..opencl.shapes import ShapeLike, as_shape
from ..ops import norms
from .arguments import count


def _wide(*parameters: Any) -> list[Any]:
    return [at_least_float32(each) if isinstance(each, Tensor) else each for each in parameters]


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """(x − mean) / sqrt(variance + eps) · weight + bias, for each channel of (batch, channels, ...).

    With `training` the statistics are the batch's, and the running ones, if given, move towards them by
    `momentum`, in place. Beside a 16-bit input, the running statistics are float32.
    """
    if momentum is None:
        raise ArgumentError("momentum must be a number: only the layers count batches for an average")
    if isinstance(input, Tensor) and input.dtype in NARROW_FLOATS:
        weight, bias = _wide(weight, bias)
    return norms.batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps)


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """As `batch_norm`, with statistics for each map of each sample if `use_input_stats` is set."""
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    if isinstance(input, Tensor) and input.dtype in NARROW_FLOATS:
        weight, bias = _wide(weight, bias)
    return norms.instance_norm(input, weight, bias, (running_mean, running_var), momentum, eps)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each sample's groups of channels. The parameters are those of each channel."""
    expect_tensor("the input", input)
    if input.ndim >= 2 and input.shape[0] == 1 and input.size == num_groups:  # as PyTorch, only at batch 1
        raise ArgumentError(f"a variance needs more than one value in each group, got shape {input.shape}")
    if input.dtype in NARROW_FLOATS:
        weight, bias = _wide(weight, bias)
    return norms.group_norm(input, weight, bias, num_groups, eps)


def layer_norm(
    input: Tensor,
    normalized_shape: ShapeLike,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """(x − mean) / sqrt(variance + eps) · weight + bias, over the trailing `normalized_shape`."""
    if isinstance(input, Tensor) and input.dtype in NARROW_FLOATS:
        weight, bias = _wide(weight, bias)
    shape = normalized_shape if type(normalized_shape) is tuple else as_shape(normalized_shape)
    return norms.layer_norm(input, weight, bias, shape, eps)


def rms_norm(
    input: Tensor, normalized_shape: ShapeLike, weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """x / sqrt(mean(x²) + eps) · weight, over the trailing `normalized_shape`.

    `eps` is by default the precision of the arithmetic: float32's, unless the input is float64.
    """
    if isinstance(input, Tensor) and input.dtype in NARROW_FLOATS:
        (weight,) = _wide(weight)
    shape = normalized_shape if type(normalized_shape) is tuple else as_shape(normalized_shape)
    return norms.rms_norm(input, weight, shape, eps)


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """x / (k + alpha / size · Σ x²)^beta, summed over `size` channels of (batch, channels, ...)."""
    expect_tensor("the input", input)
    if input.ndim < 3:
        raise ArgumentError(f"expected (batch, channels) and at least one more axis, got shape {input.shape}")
    size = count("size", size)
    return norms.lrn(input, size, Response(alpha, beta, k).checked(), "cross", size // 2)
