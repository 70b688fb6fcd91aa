"""Batch, instance and group normalisation: the layers with a weight and a bias for each channel."""

from typing import Any, ClassVar

import numpy as np

from .. import functional as F
from ..errors import ArgumentError
from ..functional.arguments import over_batch
from ..kernels.launch import expect_tensor
from ..opencl import Tensor, ones, zeros
from .arguments import count
from .module import Module
from .parameter import Parameter


class _WithRunningStatistics(Module):
    _stays_wide = True
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        bias: bool = True,
    ) -> None:
        self.num_features = count("num_features", num_features)
        if not eps >= 0 or not 0 <= (momentum or 0) <= 1:
            raise ArgumentError(
                f"expected eps of 0 or more and momentum from 0 to 1, got {eps} and {momentum}"
            )
        self.eps, self.momentum = eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self.weight = Parameter(ones(num_features)) if affine else None
        self.bias = Parameter(zeros(num_features)) if affine and bias else None
        self.register_buffer("running_mean", zeros(num_features) if track_running_stats else None)
        self.register_buffer("running_var", ones(num_features) if track_running_stats else None)
        self.register_buffer("num_batches_tracked", np.int64(0) if track_running_stats else None)

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}, "
            f"bias={self.bias is not None}, track_running_stats={self.track_running_stats}"
        )


class _BatchNorm(_WithRunningStatistics):
    _ndims: ClassVar[tuple[int, ...]]

    def forward(self, x: Tensor) -> Any:
        expect_tensor("the input", x)
        if x.ndim not in self._ndims or x.shape[1] != self.num_features:
            axes = " or ".join(map(str, self._ndims))
            raise ArgumentError(
                f"expected {axes} axes with {self.num_features} channels, got shape {x.shape}"
            )
        batches = self.num_batches_tracked if self.training and self.track_running_stats else None
        running = (None, None) if self.training and batches is None else (self.running_mean, self.running_var)
        momentum: float | Tensor = self.momentum or 0.0
        if self.momentum is None and batches is not None:
            momentum = 1 / (batches + 1)
        from_batch = self.training or self.running_mean is None
        y = F.batch_norm(x, *running, self.weight, self.bias, from_batch, momentum, self.eps)
        if batches is not None:
            batches += 1
        return y


class BatchNorm2d(_BatchNorm):
    """y = (x − mean) / sqrt(variance + eps) · weight + bias, for each channel of (batch, channels, H, W).

    Training uses the batch's statistics, and moves the running ones towards them by `momentum`; with None
    they are the average over all batches. Eval mode uses the running ones.
    """

    _ndims = (4,)


class BatchNorm1d(_BatchNorm):
    """As BatchNorm2d, for (batch, channels) or (batch, channels, length)."""

    _ndims = (2, 3)


class BatchNorm3d(_BatchNorm):
    """As BatchNorm2d, for (batch, channels, depth, height, width)."""

    _ndims = (5,)


class _InstanceNorm(_WithRunningStatistics):
    _rank: ClassVar[int]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, bias=bias)

    def forward(self, x: Tensor) -> Any:
        from_input = self.training or not self.track_running_stats
        tensors = self.running_mean, self.running_var, self.weight, self.bias
        return over_batch(
            F.instance_norm, self._rank, x, *tensors, from_input, self.momentum or 0.0, self.eps
        )


class InstanceNorm2d(_InstanceNorm):
    """y = (x − mean) / sqrt(variance + eps) · weight + bias, for each map of ([batch,] channels, H, W).

    With `track_running_stats`, training moves the running statistics towards the batch's average by
    `momentum` (not at all with None), and eval mode uses them.
    """

    _rank = 2


class InstanceNorm1d(_InstanceNorm):
    """As InstanceNorm2d, for ([batch,] channels, length)."""

    _rank = 1


class InstanceNorm3d(_InstanceNorm):
    """As InstanceNorm2d, for ([batch,] channels, depth, height, width)."""

    _rank = 3


class GroupNorm(Module):
    """y = (x − mean) / sqrt(variance + eps) · weight + bias, on (batch, channels, ...).

    Each sample has statistics for each of its groups of channels. The parameters are those of each channel.
    """

    _stays_wide = True

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True, *, bias: bool = True
    ) -> None:
        self.num_groups = count("num_groups", num_groups)
        self.num_channels = count("num_channels", num_channels)
        if num_channels % num_groups:
            raise ArgumentError(f"{num_channels} channels do not divide into {num_groups} groups")
        if not eps >= 0:
            raise ArgumentError(f"eps must be 0 or more, got {eps}")
        self.eps, self.affine = eps, affine
        self.weight = Parameter(ones(num_channels)) if affine else None
        self.bias = Parameter(zeros(num_channels)) if affine and bias else None

    def forward(self, x: Tensor) -> Any:
        return F.group_norm(x, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return (
            f"{self.num_groups}, {self.num_channels}, eps={self.eps}, affine={self.affine}, "
            f"bias={self.bias is not None}"
        )
