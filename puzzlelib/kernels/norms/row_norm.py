"""Normalisation in which neighbours in memory share their statistics: layer, RMS, group and instance norm.

The input is seen as (samples, groups, channels of a group, pixels). The last two axes are a row, which has
its own statistics, and the middle two have the parameters. Short rows take one launch of row_norm.cl. Long
ones go through the reduction core, which splits them over the device.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from ...errors import ArgumentError
from ...opencl import DType, Shape, Target, Tensor, compute_dtype
from ..cores.map import Map
from ..cores.rows import longest_row, plan_rows
from ..launch import Launch, expect_floats, expect_shape, expect_tensor, pack, planned
from ..reducing.reductions import total
from .normalize import FILE, expect_per_channel, expect_wide, standardize, statistics, two_sums, viewed

Gradients: TypeAlias = tuple[Tensor | None, Tensor | None, Tensor | None]  # of x, the weight and the bias
# dy, x, mean, inverse_std and weight, in the order of normalize_rows_backward.
_Saved: TypeAlias = tuple[Tensor, Tensor, Tensor | None, Tensor, Tensor | None]

_ROWS_FILE = "norms/row_norm.cl"
_ROW, _SHARING_A_PARAMETER = (2, 3), (0, 3)


class Grouping(NamedTuple):
    shape: Shape  # of the input, with the four axes above
    statistics: Shape  # as the caller sees them
    parameters: Shape

    @property
    def row_length(self) -> int:
        return math.prod(self.shape[2:])

    @property
    def per_row(self) -> Shape:
        return (*self.shape[:2], 1, 1)

    @property
    def per_channel(self) -> Shape:
        return (1, *self.shape[1:3], 1)


class Normalized(NamedTuple):
    y: Tensor
    mean: Tensor | None
    inverse_std: Tensor
    variance: Tensor | None


def row_norm(
    x: Tensor,
    grouping: Grouping,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    *,
    centered: bool = True,
    with_variance: bool = False,
) -> Normalized:
    expect_per_channel(x, grouping.parameters, weight=weight, bias=bias)
    if not eps >= 0:
        raise ArgumentError(f"eps must be 0 or more, got {eps}")
    target, shape, real = x.driver.runtime.target, grouping.statistics, compute_dtype(x.dtype)
    if grouping.row_length > longest_row(target):
        rows, column = x._view(grouping.shape), grouping.per_channel
        found = statistics(rows, _ROW, eps, centered)
        y = standardize(rows, found, viewed(weight, column), viewed(bias, column))._view(x.shape)
        return Normalized(
            y, found.mean._view(shape), found.inverse_std._view(shape), found.variance._view(shape)
        )

    mean, variance = (x._new(shape, real) if wanted else None for wanted in (centered, with_variance))
    result = Normalized(x._new(), mean, x._new(shape, real), variance)
    is_affine = weight is not None or bias is not None
    launch, channels = _plan(target, "normalize_rows", x.dtype, grouping, is_affine)
    launch(x, weight, bias, *result, real.type(eps), channels, writes=_present(result))
    if not grouping.row_length:
        for each in _present(result[1:]):
            each.fill(math.nan)
    return result


def row_norm_backward(
    dy: Tensor,
    x: Tensor,
    grouping: Grouping,
    mean: Tensor | None,
    inverse_std: Tensor,
    weight: Tensor | None,
    needs: Sequence[bool],
) -> Gradients:
    """`mean` is None if the rows were not centred."""
    check_backward(dy, x, grouping, mean, inverse_std, weight)
    if not any(needs):
        return None, None, None
    # One launch can sum the parameters' gradients only if each belongs to one column.
    by_column = grouping.shape[1] == grouping.shape[3] == 1
    short = grouping.row_length <= longest_row(x.driver.runtime.target)
    method = _in_one_pass if short and (by_column or not any(needs[1:])) else _in_two_passes
    dx, dweight, dbias = method((dy, x, mean, inverse_std, weight), grouping, needs)
    return viewed(dx, x.shape), viewed(dweight, grouping.parameters), viewed(dbias, grouping.parameters)


def check_backward(
    dy: Tensor, x: Tensor, grouping: Grouping, mean: Tensor | None, inverse_std: Tensor, weight: Tensor | None
) -> None:
    expect_floats(dy=dy, x=x)
    expect_shape("dy", dy, x.shape)
    expect_tensor("inverse_std", inverse_std)
    expect_wide(x, grouping.statistics, "that many rows", mean=mean, inverse_std=inverse_std)
    expect_per_channel(x, grouping.parameters, weight=weight)


def check_needs(needs: Sequence[bool], count: int) -> tuple[bool, ...]:
    if not isinstance(needs, Sequence) or len(needs) != count:
        raise ArgumentError(f"needs must have one bool for each of the {count} gradients, got {needs!r}")
    return tuple(needs)


def _in_one_pass(saved: _Saved, grouping: Grouping, needs: Sequence[bool]) -> Gradients:
    _, x, _, inverse_std, weight = saved
    target = x.driver.runtime.target
    launch, channels = _plan(target, "normalize_rows_backward", x.dtype, grouping, weight is not None)
    dx = x._new() if needs[0] else None
    partials = [
        inverse_std._new((launch.groups, grouping.row_length)) if each else None for each in needs[1:]
    ]
    launch(*saved, dx, *partials, channels, writes=_present((dx, *partials)))
    dweight, dbias = (None if each is None else total(each, 0) for each in partials)
    return dx, dweight, dbias


def _in_two_passes(saved: _Saved, grouping: Grouping, needs: Sequence[bool]) -> Gradients:
    dy, x, mean, inverse_std, weight = saved
    center = inverse_std._new(grouping.per_row).fill(0) if mean is None else mean._view(grouping.per_row)
    inputs = dy._view(grouping.shape), x._view(grouping.shape), center, inverse_std._view(grouping.per_row)
    # Each plane's sums serve both the parameters and the rows. With one pixel they would be as large as x.
    planes = two_sums("gradient_terms", inputs, (3,)) if grouping.shape[3] != 1 else None

    dx = dweight = dbias = None
    if any(needs[1:]):
        if planes:
            dweight, dbias = (total(each, _SHARING_A_PARAMETER) for each in planes)
        else:
            dweight, dbias = two_sums("gradient_terms", inputs, _SHARING_A_PARAMETER)
    if needs[0]:
        column = grouping.per_channel
        gain = inverse_std._new(column).fill(1) if weight is None else weight._view(column)
        operation = "weighted_terms" if planes else "weighted_gradient_terms"
        along_value, through_mean = two_sums(
            operation, (*(planes or inputs), gain), _ROW, grouping.row_length
        )
        dx = x._new(grouping.shape)
        Map(FILE, "row_norm_backward")(
            (*inputs, gain, along_value, center if mean is None else through_mean), dx
        )
    return dx, dweight if needs[1] else None, dbias if needs[2] else None


@planned
def _plan(
    target: Target, function: str, dtype: DType, grouping: Grouping, affine: bool
) -> tuple[Launch, bytes]:
    """The launch, and its Channels."""
    samples, groups, per_group, pixels = grouping.shape
    period = max(groups, 1) if affine else 1
    launch = plan_rows(target, _ROWS_FILE, function, dtype, samples * groups, grouping.row_length, period)
    return launch, pack(launch.kernel, "Channels", groups=period, pixels=pixels, per_group=per_group)


def _present(tensors: Sequence[Tensor | None]) -> tuple[Tensor, ...]:
    return tuple(each for each in tensors if each is not None)
