"""Running sums, products and extremes along any axis."""

import math

from ...opencl import INT64, DType, Target, Tensor, compute_dtype, is_float
from ...opencl.dispatch_cache import cached
from ...opencl.shapes import Shape
from ..launch import (
    COALESCED_SLOTS,
    Launch,
    ceil_div,
    groups_to_fill,
    make_kernel,
    pack,
    planned,
    round_up,
)
from ..launch.grids import power_of_two
from ..pointwise.elementwise import convert

_RUN = {"gpu": 4, "cpu": 256}  # the elements that a work-item scans by itself
_FEWEST_TILES = 4  # of a block. Less does not pay for a second launch
_WITH_PAIRS = "cumprod_backward", "logcumsumexp"  # whose state is two numbers
_CPU_VECTOR, _CPU_STEPS = 8, 4096  # the second of a group


@cached
def cumsum(x: Tensor, axis: int, reverse: bool = False) -> Tensor:
    """Integers and bool give int64."""
    return _scan("cumsum", axis, reverse, _as_result(x))


@cached
def cumprod(x: Tensor, axis: int) -> Tensor:
    return _scan("cumprod", axis, False, _as_result(x))


@cached
def cumprod_backward(dy: Tensor, x: Tensor, y: Tensor, axis: int) -> Tensor:
    return _scan("cumprod_backward", axis, True, dy, x, y)


@cached
def cummax(x: Tensor, axis: int) -> Tensor:
    """NaN stays from where it comes. Integers and bool give int64."""
    return _scan("cummax", axis, False, _as_result(x))


@cached
def cummin(x: Tensor, axis: int) -> Tensor:
    return _scan("cummin", axis, False, _as_result(x))


@cached
def logcumsumexp(x: Tensor, axis: int) -> Tensor:
    """log(cumsum(exp(x))) of floats, without overflow."""
    return _scan("logcumsumexp", axis, False, x)


def _as_result(x: Tensor) -> Tensor:
    return x if is_float(x.dtype) or x.dtype == INT64 else convert(x, INT64)


def _scan(
    kind: str,
    axis: int,
    reverse: bool,
    terms: Tensor,
    factors: Tensor | None = None,
    products: Tensor | None = None,
) -> Tensor:
    shape = math.prod(terms.shape[:axis]), terms.shape[axis], math.prod(terms.shape[axis + 1 :])
    launch, states = _plan(terms.driver.runtime.target, terms.dtype, kind, shape, reverse)
    y, totals = terms._new(), None
    if states:
        totals = terms._new((states, 1 + (kind in _WITH_PAIRS)), compute_dtype(terms.dtype))
        launch(terms, factors, products, totals, None, writes=(totals,))
    launch(terms, factors, products, totals, y, writes=(y,))
    return y


@planned
def _plan(target: Target, dtype: DType, kind: str, shape: Shape, reverse: bool) -> tuple[Launch, int]:
    """With the number of the blocks' totals, if lines are cut into blocks."""
    (outer, size, inner), run, is_backward = shape, _RUN[target.schedule], kind == "cumprod_backward"
    vec_size = _CPU_VECTOR if not target.is_gpu and (inner > 1 or kind in _WITH_PAIRS) else 1
    kernel = make_kernel(
        target,
        ("cores/cumulative.cl",),
        "scan_lines",
        dtype,
        vec_size=vec_size,
        label=kind,
        READS_AHEAD=False,
        RUN=run,
        MULTIPLIES=kind == "cumprod",
        EXTREME={"cummax": 1, "cummin": -1}.get(kind, 0),
        ADDS_EXPONENTIALS=kind == "logcumsumexp",
        BACKWARD=is_backward,
    )
    per_outer = ceil_div(inner, vec_size)
    lines = outer * per_outer if size else 0
    members, spacing, per_group, block = 1, 1, ceil_div(_CPU_STEPS, max(size, 1)), max(size, 1)
    if target.is_gpu and lines:
        members, spacing = _share(target, lines, ceil_div(size, run), inner)
        per_group, tile = target.max_group // members, members * run
        most_blocks = max(1, groups_to_fill(target) // ceil_div(lines, per_group))
        block = round_up(max(ceil_div(size, most_blocks), _FEWEST_TILES * tile), tile)
    blocks = ceil_div(size, block)
    sizes = {"lines": lines, "size": size, "inner": inner, "per_outer": per_outer, "per_group": per_group}
    sizes |= {"member_bits": members.bit_length() - 1, "spacing_bits": spacing.bit_length() - 1}
    parameters = pack(kernel, "Lines", reversed=reverse, block=block, blocks=blocks, **sizes)
    return Launch(kernel, ceil_div(lines, per_group) * blocks, parameters), lines * blocks * (blocks > 1)


def _share(target: Target, lines: int, runs: int, inner: int) -> tuple[int, int]:
    """The work-items of a line, and their distance. Neighbours in a group read neighbours in memory."""
    group = target.max_group
    spacing = min(power_of_two(inner), COALESCED_SLOTS, group)
    members = min(group // spacing, power_of_two(runs))
    if spacing < COALESCED_SLOTS:
        return members, spacing
    members = min(members, power_of_two(ceil_div(groups_to_fill(target) * group, lines)))
    return members, group // members
