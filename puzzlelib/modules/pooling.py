"""Pooling layers."""

from collections.abc import Sequence
from typing import Any, ClassVar

from ..kernels.spatial.windows import Sizes, per_axis
from ..opencl import Tensor
from ..ops.spatial import adaptive_avg_pool, adaptive_max_pool, avg_pool, max_pool
from .arguments import over_batch, unusual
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
        return over_batch(max_pool, self._rank, x, *window, self.return_indices)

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
        return over_batch(avg_pool, self._rank, x, *window, self.count_include_pad, self.divisor_override)

    def extra_repr(self) -> str:
        return super().extra_repr() + unusual(
            self, ceil_mode=False, count_include_pad=True, divisor_override=None
        )


class _AdaptivePool(Module):
    _rank: ClassVar[int]

    def __init__(self, output_size: int | Sequence[int | None] | None) -> None:
        self.output_size = output_size
        per_axis("output_size", [1 if size is None else size for size in self._sizes()], self._rank)

    def _sizes(self) -> list[int | None]:
        sizes = list(self.output_size) if isinstance(self.output_size, Sequence) else [self.output_size]
        return sizes * self._rank if len(sizes) == 1 else sizes

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class _AdaptiveAvgPool(_AdaptivePool):
    def forward(self, x: Tensor) -> Any:
        return over_batch(adaptive_avg_pool, self._rank, x, self._sizes())


class _AdaptiveMaxPool(_AdaptivePool):
    def __init__(self, output_size: int | Sequence[int | None] | None, return_indices: bool = False) -> None:
        super().__init__(output_size)
        self.return_indices = return_indices

    def forward(self, x: Tensor) -> Any:
        return over_batch(adaptive_max_pool, self._rank, x, self._sizes(), self.return_indices)


class MaxPool2d(_MaxPool):
    """The maximum of each window of (batch, channels, height, width). `stride` defaults to `kernel_size`."""

    _rank = 2


class AvgPool2d(_AvgPool):
    """The mean of each window of (batch, channels, height, width). `stride` defaults to `kernel_size`."""

    _rank = 2


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """Averages (batch, channels, height, width) down to `output_size`. None keeps an axis as it is."""

    _rank = 2


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """The maxima of AdaptiveAvgPool2d's windows. `return_indices` adds their positions within each plane."""

    _rank = 2


class MaxPool1d(_MaxPool):
    """As MaxPool2d, for (batch, channels, length)."""

    _rank = 1


class MaxPool3d(_MaxPool):
    """As MaxPool2d, for (batch, channels, depth, height, width)."""

    _rank = 3


class AvgPool1d(_AvgPool):
    """As AvgPool2d, for (batch, channels, length)."""

    _rank = 1


class AvgPool3d(_AvgPool):
    """As AvgPool2d, for (batch, channels, depth, height, width)."""

    _rank = 3


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """As AdaptiveAvgPool2d, for (batch, channels, length)."""

    _rank = 1


class AdaptiveAvgPool3d(_AdaptiveAvgPool):
    """As AdaptiveAvgPool2d, for (batch, channels, depth, height, width)."""

    _rank = 3


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """As AdaptiveMaxPool2d, for (batch, channels, length)."""

    _rank = 1


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """As AdaptiveMaxPool2d, for (batch, channels, depth, height, width)."""

    _rank = 3
