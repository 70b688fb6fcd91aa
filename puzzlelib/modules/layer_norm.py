"""Layers that normalise each sample over its last axes."""

from typing import Any

from .. import functional as F
from ..errors import ArgumentError
from ..opencl import Tensor, ones, zeros
from ..opencl.shapes import ShapeLike, as_shape
from .module import Module
from .parameter import Parameter


class _OverLastAxes(Module):
    _stays_wide = True

    def __init__(self, normalized_shape: ShapeLike, eps: float | None, elementwise_affine: bool) -> None:
        self.normalized_shape = as_shape(normalized_shape)
        if not self.normalized_shape or not (eps or 0) >= 0:
            raise ArgumentError(
                f"expected at least one axis and eps of 0 or more, got {normalized_shape} and {eps}"
            )
        self.eps: Any = eps  # only RMSNorm's may be None
        self.elementwise_affine = elementwise_affine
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
        return F.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)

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
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)
