"""Normalisation."""

from typing import Any

from ... import dispatch, kernels
from ...kernels.pointwise.elementwise import assign
from ...opencl import Tensor
from ...opencl.dispatch_cache import cached
from ...ops import statistics
from ..arguments import along, as_dtype, expect_float, wide
from ..formulas import Formula
from ..memory import Declined
from ..registry import operator


def _like(parameter: Tensor | None, x: Tensor, gradients: Any, wanted: Any) -> tuple[Tensor | None, ...]:
    """Those that are wanted, with the parameters' in the type of those."""
    dtypes = x.dtype, *[(x if parameter is None else parameter).dtype] * 2
    return tuple(
        as_dtype(each, dtype) if is_wanted else None
        for each, dtype, is_wanted in zip(gradients, dtypes, wanted, strict=False)
    )


@operator("native_batch_norm", "_native_batch_norm_legit.default", writes=(3, 4))
def batch_norm(x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, *settings: Any) -> Any:
    running = wide(mean), wide(variance)
    results = dispatch.batch_norm(x, *running, wide(weight), wide(bias), *settings)
    for narrow, updated in zip((mean, variance), running, strict=True):
        if narrow is not updated and settings[0]:
            assign(narrow, updated)
    return results


@operator("_native_batch_norm_legit.no_stats")
def batch_norm_without_running(x: Tensor, weight: Any, bias: Any, *settings: Any) -> Any:
    return batch_norm(x, weight, bias, None, None, *settings)


@operator("_native_batch_norm_legit_no_training")
def fixed_batch_norm(x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, *settings: Any) -> Any:
    return batch_norm(x, weight, bias, mean, variance, False, *settings)


@operator("native_batch_norm_backward")
def batch_norm_backward(dy: Tensor, x: Tensor, weight: Any, *rest: Any) -> Any:
    running_mean, running_var, mean, inverse_std, training, eps, wanted = rest
    if not training and (mean is None or not mean.size):
        mean, inverse_std = wide(running_mean), (wide(running_var) + eps).rsqrt()
    gradients = dispatch.batch_norm_backward(dy, x, wide(mean), wide(inverse_std), wide(weight), training)
    return _like(weight, x, gradients, wanted)


def _usual(eps: Any) -> Any:
    if eps < 0:
        raise Declined("eps is negative")
    return eps


def _kept(statistic: Tensor, shape: Any) -> Tensor:
    return statistic._view(statistic.shape + (1,) * len(shape))


def _of_rows(statistic: Tensor, shape: Any) -> Tensor:
    return wide(statistic)._view(statistic.shape[: -len(shape)])  # type: ignore[no-any-return]


@operator("native_layer_norm")
def layer_norm(x: Tensor, shape: Any, weight: Any, bias: Any, eps: float) -> Any:
    y, mean, inverse_std = _layer_norm(x, shape, wide(weight), wide(bias), _usual(eps))
    return y, _kept(mean, shape), _kept(inverse_std, shape)


@operator("native_layer_norm_backward")
def layer_norm_backward(dy: Tensor, x: Tensor, shape: Any, mean: Tensor, scale: Tensor, *rest: Any) -> Any:
    weight, bias, wanted = rest
    of_rows = _of_rows(mean, shape), _of_rows(scale, shape)
    gradients = kernels.layer_norm_backward(dy, x, *of_rows, wide(weight), wanted)
    return _like(bias if weight is None else weight, x, gradients, wanted)


@operator("_fused_rms_norm.default")
def rms_norm(x: Tensor, shape: Any, weight: Any, eps: float | None) -> Any:
    y, inverse_rms = _rms_norm(x, shape, wide(weight), eps and _usual(eps))
    return y, _kept(inverse_rms, shape)


@operator("_fused_rms_norm_backward")
def rms_norm_backward(dy: Tensor, x: Tensor, shape: Any, scale: Tensor, weight: Any, wanted: Any) -> Any:
    return _like(
        weight, x, kernels.rms_norm_backward(dy, x, _of_rows(scale, shape), wide(weight), wanted), wanted
    )


@operator("native_group_norm")
def group_norm(x: Tensor, weight: Any, bias: Any, *sizes: Any) -> Any:
    *_, groups, eps = sizes
    return kernels.group_norm(x, groups, wide(weight), wide(bias), _usual(eps))


@operator("native_group_norm_backward")
def group_norm_backward(dy: Tensor, x: Tensor, mean: Tensor, scale: Tensor, weight: Any, *rest: Any) -> Any:
    gradients = kernels.group_norm_backward(dy, x, wide(mean), wide(scale), wide(weight), rest[-1])
    return _like(weight, x, gradients, rest[-1])


_RESCALED = Formula(lambda v, g, norm: v * (g / norm))
_ACROSS = Formula(lambda dy, v, g, norm, dot: g / norm * (dy - v * (dot / (norm * norm))))
_QUOTIENT, _PRODUCT = Formula(lambda a, b: a / b), Formula(lambda a, b: a * b)


def _other_axes(v: Tensor, g: Tensor, dim: int) -> tuple[tuple[int, ...], Tensor]:
    """With g as it broadcasts."""
    axis = along(expect_float(v), dim)[1]
    shape = [size if each == axis else 1 for each, size in enumerate(v.shape)]
    return tuple(each for each in range(v.ndim) if each != axis), g.reshape(shape)


@operator("_weight_norm_interface")
def weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Any:
    axes, gains = _other_axes(v, g, dim)
    norm = statistics.norm(wide(v), 2, axes, True)
    return _RESCALED.on(v.dtype, v, gains, norm), norm._view(g.shape)


@operator("_weight_norm_interface_backward")
def weight_norm_backward(dy: Tensor, v: Tensor, g: Tensor, norm: Tensor, dim: int) -> Any:
    axes, gains = _other_axes(v, g, dim)
    norm = norm.reshape(gains.shape)
    dot = _PRODUCT.on(norm.dtype, dy, v).sum(axes, True)
    return _ACROSS.on(v.dtype, dy, v, gains, norm, dot), _QUOTIENT.on(g.dtype, dot, norm)._view(g.shape)


_layer_norm, _rms_norm = cached(kernels.layer_norm), cached(kernels.rms_norm)
