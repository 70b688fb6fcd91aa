"""Layers that normalise each sample over its last axes."""

from typing import Any

from ..autograd import Context, Function
from ..errors import ArgumentError
from ..kernels.norms.layer_norm import layer_norm, layer_norm_backward, rms_norm, rms_norm_backward
from ..opencl import Tensor, ones, zeros
from ..opencl.shapes import Shape, ShapeLike, as_shape
from .module import Module
from .parameter import Parameter


class NormalizeRows(Function):
    @staticmethod
    def forward(
        ctx: Context, x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Shape, eps: float
    ) -> Tensor:
        y, mean, inverse_std = layer_norm(x, shape, weight, bias, eps)
        ctx.save_for_backward(x, mean, inverse_std, weight if ctx.needs_input_grad[0] else None)
        return y

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, mean, inverse_std, weight = ctx.saved_tensors
        return layer_norm_backward(dy, x, mean, inverse_std, weight, ctx.needs_input_grad[:3])


class ScaleRows(Function):
    @staticmethod
    def forward(ctx: Context, x: Tensor, weight: Tensor | None, shape: Shape, eps: float | None) -> Tensor:
        y, inverse_rms = rms_norm(x, shape, weight, eps)
        ctx.save_for_backward(x, inverse_rms, weight if ctx.needs_input_grad[0] else None)
        return y

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, inverse_rms, weight = ctx.saved_tensors
        return rms_norm_backward(dy, x, inverse_rms, weight, ctx.needs_input_grad[:2])


class _OverLastAxes(Module):
    _stays_wide = True

    def __init__(self, normalized_shape: ShapeLike, eps: float | None, elementwise_affine: bool) -> None:
        self.normalized_shape = as_shape(normalized_shape)
        if not self.normalized_shape or not (eps or 0) >= 0:
            raise ArgumentError(
                f"expected at least one axis and eps of 0 or more, got {normalized_shape} and {eps}"
            )
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self.weight = Parameter(ones(self.normalized_shape)) if elementwise_affine else None

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, eps={self.eps}, elementwise_affine={self.elementwise_affine}"


class LayerNorm(_OverLastAxes):
    """y = (x − mean) / sqrt(variance + eps) · weight + bias, over the trailing `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: ShapeLike,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine)
        self.bias = Parameter(zeros(self.normalized_shape)) if elementwise_affine and bias else None

    def forward(self, x: Tensor) -> Any:
        return NormalizeRows.apply(x, self.weight, self.bias, self.normalized_shape, self.eps)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bias={self.bias is not None}"


class RMSNorm(_OverLastAxes):
    """y = x / sqrt(mean(x²) + eps) · weight, over the trailing `normalized_shape`.

    `eps` is by default the precision of the arithmetic: float32's, unless the input is float64.
    """

    def __init__(
        self, normalized_shape: ShapeLike, eps: float | None = None, elementwise_affine: bool = True
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine)

    def forward(self, x: Tensor) -> Any:
        return ScaleRows.apply(x, self.weight, self.normalized_shape, self.eps)
