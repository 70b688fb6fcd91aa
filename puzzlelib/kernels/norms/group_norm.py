"""Group and instance normalisation of (batch, channels, ...) Tensors."""

import math
from collections.abc import Sequence

from ...errors import ArgumentError
from ...opencl.shapes import as_integers
from ...opencl.tensor import Tensor
from ..launch import expect_tensor, unrecorded
from ..reducing import reductions
from .normalize import expect_channels, expect_per_channel, expect_running, update_running
from .row_norm import Gradients, Grouping, check_backward, check_needs, row_norm, row_norm_backward


@unrecorded
def group_norm(
    x: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> tuple[Tensor, Tensor, Tensor]:
    """`x` normalised within each sample's groups of channels, with their mean and 1 / sqrt(variance + eps).

    The statistics are (batch, num_groups), and the parameters (channels,). For a half `x`, both are float32.
    """
    expect_channels(x)
    y, mean, inverse_std, _ = row_norm(x, _in_groups(x, num_groups), weight, bias, eps)
    assert mean is not None
    return y, mean, inverse_std


@unrecorded
def group_norm_backward(
    dy: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse_std: Tensor,
    weight: Tensor | None = None,
    needs: Sequence[bool] = (True, True, True),
) -> Gradients:
    """The gradients of `group_norm` with respect to x, weight and bias: None where `needs` is false."""
    expect_channels(x)
    expect_tensor("mean", mean)
    if mean.ndim != 2:
        raise ArgumentError(f"mean must have shape (batch, groups), got {mean.shape}")
    grouping = _in_groups(x, mean.shape[1])
    return row_norm_backward(dy, x, grouping, mean, inverse_std, weight, check_needs(needs, 3))


@unrecorded
def instance_norm(
    x: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> tuple[Tensor, Tensor, Tensor]:
    """As `group_norm`, with a group for each channel.

    The running statistics, if given, move in place towards the batch's average. To normalise by them,
    call `batch_norm`.
    """
    grouping = check_instances(x, running_mean, running_var, weight, bias)
    y, mean, inverse_std, variance = row_norm(
        x, grouping, weight, bias, eps, with_variance=running_mean is not None
    )
    assert mean is not None
    if running_mean is not None and running_var is not None and variance is not None and x.size:
        averages = reductions.mean(mean, 0), reductions.mean(variance, 0)
        update_running(running_mean, running_var, *averages, momentum, grouping.row_length)
    return y, mean, inverse_std


@unrecorded
def instance_norm_backward(
    dy: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse_std: Tensor,
    weight: Tensor | None = None,
    needs: Sequence[bool] = (True, True, True),
) -> Gradients:
    """The gradients of `instance_norm` with respect to x, weight and bias: None where `needs` is false."""
    grouping = check_instances_backward(dy, x, mean, inverse_std, weight, needs)
    return row_norm_backward(dy, x, grouping, mean, inverse_std, weight, needs)


def check_instances(
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
) -> Grouping:
    grouping = _by_channel(x)
    expect_running(x, x.shape[1:2], running_mean, running_var)
    if grouping.row_length == 1:
        raise ArgumentError(f"a variance needs more than one value in each map, got shape {x.shape}")
    expect_per_channel(x, grouping.parameters, weight=weight, bias=bias)
    return grouping


def check_instances_backward(
    dy: Tensor, x: Tensor, mean: Tensor, inverse_std: Tensor, weight: Tensor | None, needs: Sequence[bool]
) -> Grouping:
    expect_tensor("mean", mean)
    check_needs(needs, 3)
    grouping = _by_channel(x)
    check_backward(dy, x, grouping, mean, inverse_std, weight)
    return grouping


def _in_groups(x: Tensor, num_groups: int) -> Grouping:
    (groups,), channels = as_integers([num_groups], "num_groups"), x.shape[1]
    if groups < 1 or channels % groups:
        raise ArgumentError(f"the {channels} channels of x {x.shape} do not divide into {groups} groups")
    return _grouping(x, groups, channels // groups)


def _by_channel(x: Tensor) -> Grouping:
    expect_channels(x, least_axes=3)
    return _grouping(x, x.shape[1], 1)


def _grouping(x: Tensor, groups: int, per_group: int) -> Grouping:
    shape = x.shape[0], groups, per_group, math.prod(x.shape[2:])
    return Grouping(shape, statistics=shape[:2], parameters=x.shape[1:2])
