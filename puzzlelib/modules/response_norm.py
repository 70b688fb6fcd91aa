"""Layers that normalise each element by its neighbours."""

from typing import Any

from .. import functional as F
from ..kernels.norms.response_norm import Response
from ..opencl import Tensor
from ..ops.norms import lcn, lrn, subtract_mean
from .arguments import count
from .module import Module


class _ResponseNorm(Module):
    def __init__(self, size: int = 5, alpha: float = 1e-4, beta: float = 0.75, k: float = 2.0) -> None:
        self.size = count("size", size)
        self.alpha, self.beta, self.k = Response(alpha, beta, k).checked()

    def _response(self) -> Response:
        return Response(self.alpha, self.beta, self.k)

    def extra_repr(self) -> str:
        return f"{self.size}, alpha={self.alpha}, beta={self.beta}, k={self.k}"


class LocalResponseNorm(_ResponseNorm):
    """y = x / (k + alpha / size · Σ x²)^beta, summed over `size` channels of (batch, channels, ...).

    The window of channel c starts at c − size // 2.
    """

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__(size, alpha, beta, k)

    def forward(self, x: Tensor) -> Any:
        return F.local_response_norm(x, self.size, self.alpha, self.beta, self.k)


class MapLRN(_ResponseNorm):
    """y = x / (k + alpha / size² · Σ x²)^beta, over a square within each map of (batch, channels, H, W).

    The window of pixel i starts at i − (size − 1) // 2 along each axis, and is clipped at the edges.
    On (batch, channels, length) it is a line, and alpha is divided by `size`.
    """

    def forward(self, x: Tensor) -> Any:
        return lrn(x, self.size, self._response(), "map", None)


class LCN(_ResponseNorm):
    """Local contrast normalisation: as MapLRN, with Σ (x − m)², where m is the average of that window.

    With `include_pad`, zeros past the edges count in m, though never in the sum.
    """

    def __init__(
        self, size: int = 5, alpha: float = 1e-4, beta: float = 0.75, k: float = 2.0, include_pad: bool = True
    ) -> None:
        super().__init__(size, alpha, beta, k)
        self.include_pad = include_pad

    def forward(self, x: Tensor) -> Any:
        return lcn(x, self.size, self._response(), self.include_pad)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, include_pad={self.include_pad}"


class SubtractMean(Module):
    """y = x − the average of MapLRN's window. With `include_pad`, zeros past the edges count in it."""

    def __init__(self, size: int = 5, include_pad: bool = True) -> None:
        self.size, self.include_pad = count("size", size), include_pad

    def forward(self, x: Tensor) -> Any:
        return subtract_mean(x, self.size, self.include_pad)

    def extra_repr(self) -> str:
        return f"{self.size}, include_pad={self.include_pad}"
