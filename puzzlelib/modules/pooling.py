"""Pooling layers."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from .. import functional as F
from ..functional.pooling import avg_pool, check_output_size
from ..kernels.spatial.windows import Sizes, per_axis
from ..opencl import Tensor
from .arguments import unusual
from .module import Module


class _Pool(Module):
    _rank: ClassVar[int]

    def __init__(self, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, ceil_mode: bool) -> None:
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        for name, least in ("kernel_size", 1), ("stride", 1), ("padding", 0):
            per_axis(name, getattr(self, name), self._rank, least)

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class _MaxPool(_Pool):
    _function: ClassVar[Callable[..., Any]]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation, self.return_indices = dilation, return_indices

    def forward(self, x: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        return self._function(x, *window, self.return_indices)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, dilation={self.dilation}, ceil_mode={self.ceil_mode}"


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, x: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return avg_pool(self._rank, x, *window, self.count_include_pad, self.divisor_override)

    def extra_repr(self) -> str:
        return super().extra_repr() + unusual(
            self, ceil_mode=False, count_include_pad=True, divisor_override=None
        )


class _AdaptivePool(Module):
    _rank: ClassVar[int]
    _function: ClassVar[Callable[..., Any]]

    def __init__(self, output_size: int | Sequence[int | None] | None) -> None:
        self.output_size = output_size
        check_output_size(output_size, self._rank)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class _AdaptiveAvgPool(_AdaptivePool):
    def forward(self, x: Tensor) -> Any:
        return self._function(x, self.output_size)


class _AdaptiveMaxPool(_AdaptivePool):
    def __init__(self, output_size: int | Sequence[int | None] | None, return_indices: bool = False) -> None:
        super().__init__(output_size)
        self.return_indices = return_indices

    def forward(self, x: Tensor) -> Any:
        return self._function(x, self.output_size, self.return_indices)


class MaxPool2d(_MaxPool):
    """The maximum of each window of (batch, channels, height, width). `stride` defaults to `kernel_size`."""

    _rank = 2
    _function = staticmethod(F.max_pool2d)


class AvgPool2d(_AvgPool):
    """The mean of each window of (batch, channels, height, width). `stride` defaults to `kernel_size`."""

    _rank = 2


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """Averages (batch, channels, height, width) down to `output_size`. None keeps an axis as it is."""

    _rank = 2
    _function = staticmethod(F.adaptive_avg_pool2d)


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """The maxima of AdaptiveAvgPool2d's windows. `return_indices` adds their positions within each plane."""

    _rank = 2
    _function = staticmethod(F.adaptive_max_pool2d)


class MaxPool1d(_MaxPool):
    """As MaxPool2d, for (batch, channels, length)."""

    _rank = 1
    _function = staticmethod(F.max_pool1d)


class MaxPool3d(_MaxPool):
    """As MaxPool2d, for (batch, channels, depth, height, width)."""

    _rank = 3
    _function = staticmethod(F.max_pool3d)


class AvgPool1d(_AvgPool):
    """As AvgPool2d, for (batch, channels, length)."""

    _rank = 1


class AvgPool3d(_AvgPool):
    """As AvgPool2d, for (batch, channels, depth, height, width)."""

    _rank = 3


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """As AdaptiveAvgPool2d, for (batch, channels, length)."""

    _rank = 1
    _function = staticmethod(F.adaptive_avg_pool1d)


class AdaptiveAvgPool3d(_AdaptiveAvgPool):
    """As AdaptiveAvgPool2d, for (batch, channels, depth, height, width)."""

    _rank = 3
    _function = staticmethod(F.adaptive_avg_pool3d)


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """As AdaptiveMaxPool2d, for (batch, channels, length)."""

    _rank = 1
    _function = staticmethod(F.adaptive_max_pool1d)


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """As AdaptiveMaxPool2d, for (batch, channels, depth, height, width)."""

    _rank = 3
    _function = staticmethod(F.adaptive_max_pool3d)
