"""When a product on a GPU runs on few_rows.cl, and how it is cut there.

A choice is the work-items that share a few lines of the weights, and then the length of a split of K.
"""

from typing import NamedTuple

from ...opencl import FLOAT64, DType, Target
from ...opencl.symbols import item, least, lifted
from ...opencl.tuning import Choice, Tunable
from ...opencl.watchdog import work_of
from ..launch import ceil_div, groups_to_fill, planned
from ..launch.grids import power_of_two
from .loaders import Loader
from .product import Destination, Partition, Product

NAME = "few_rows"
MOST_ROWS = 8

_PIECE_BYTES = 16
_MEMBERS = 16, 32, 64, 128, 256  # each of the 16 vectors of a segment's results needs one to store it
_FEWEST_SEGMENTS = 4  # of weights that are not K-major: a group reads 64 bytes of each of their rows
_SHORTEST_K, _FEWEST_WEIGHTS = 32, 4096  # a tile does less in a few steps, and needs no other program
_STEPS_OF_A_LAUNCH = 16  # waits for memory that take as long as the second pass of split-K
_SHORTEST_SPLIT, _LONGEST_SPLIT = 4, 2048  # in steps. A longer chain of float additions loses too much
_SPLIT_MULTIPLE = 16


class Variant(NamedTuple):
    """What is compiled in."""

    few: int  # the rows or columns, rounded up
    few_columns: bool
    k_major: bool  # the weights
    lines: int  # of a work-item's block of weights
    depth: int


def _variant(target: Target, dtype: DType, product: Product) -> Variant | None:
    """None if the kernel cannot compute the product."""
    destination = product.destination
    if not target.is_gpu or not _allowed(target) or dtype == FLOAT64:
        return None
    # Only plain matrices. The results of a convolution are channels, whose statistics may be wanted too.
    if destination != Destination(*destination[:2], bias_stride=destination.bias_stride):
        return None
    if product.m > MOST_ROWS and product.n > MOST_ROWS:
        return None
    few_columns = product.m > MOST_ROWS or (product.n <= MOST_ROWS and product.n < product.m)
    count, weights = (product.n, product.a) if few_columns else (product.m, product.b)
    if weights.name != "strided" or not (_has_two_strides(product.a) and _has_two_strides(product.b)):
        return None
    few = next(rows for rows in (1, 2, 4, MOST_ROWS) if count <= rows)
    piece = _PIECE_BYTES // dtype.itemsize
    if _strides(weights)[1] == 1:
        return Variant(few, few_columns, True, 4, piece)
    return Variant(few, few_columns, False, piece, 8 if few <= 2 else 4)  # as many loads as registers allow


def _has_two_strides(loader: Loader) -> bool:
    fields = dict(loader.layout)
    return loader.name == "strided" or (loader.name == "general" and fields["inner"] == fields["slow_extent"])


def _strides(loader: Loader) -> tuple[int, int]:
    """From one line to the next, and along K."""
    fields = dict(loader.layout)
    fast = 1 if loader.name == "strided" else fields["fast_stride"]
    return (fields["ld"], fast) if loader.k_major else (fast, fields["ld"])


def is_choice(choice: Choice) -> bool:
    """As opposed to a tile's."""
    return len(choice) == 2


def added_to(tiled: Tunable, target: Target, dtype: DType, product: Product) -> Tunable:
    """The product's tuning problem with this kernel's choices beside the tiles, where it has any."""
    if (variant := _variant(target, dtype, product)) is None:
        return tiled

    def is_valid(choice: Choice) -> bool:
        if not is_choice(choice):
            return tiled.is_valid(choice)
        members, k = choice
        return members in _allowed(target) and 0 < k < 2**31 and k % _SPLIT_MULTIPLE == 0

    own = _candidates(target, variant, product.batch, _lines(variant, product), product.k)
    first, then = (own, tiled.candidates) if _is_default(variant, product) else (tiled.candidates, own)
    return Tunable(tiled.key, [*first, *then], is_valid)


def symbolic_default(target: Target, dtype: DType, product: Product) -> Choice | None:
    """The first candidate, as formulas of the sizes."""
    variant = _variant(target, dtype, product)
    if variant is None or not _is_default(variant, product):
        return None
    best = item(lifted(_candidates, target, variant, product.batch, _lines(variant, product), product.k), 0)
    return item(best, 0), item(best, 1)


def _is_default(variant: Variant, product: Product) -> bool:
    return product.k >= _SHORTEST_K and _lines(variant, product) * product.k >= _FEWEST_WEIGHTS


def _allowed(target: Target) -> list[int]:
    return [members for members in _MEMBERS if members <= target.max_group]


def _lines(variant: Variant, product: Product) -> int:
    return product.m if variant.few_columns else product.n


@planned
def _candidates(target: Target, variant: Variant, batch: int, lines: int, k: int) -> list[Choice]:
    group, k = target.max_group, max(k, 1)
    allowed = _allowed(target)
    segments, steps = max(1, ceil_div(lines, variant.lines)), ceil_div(k, variant.depth)

    def groups(members: int) -> int:
        return max(batch, 1) * ceil_div(segments, group // members)

    # More members read less of each row at once, or have more sums to add up. So: as few as fill the device.
    wanted = groups_to_fill(target) // (2 if variant.few > 2 or not variant.k_major else 1)
    most = group if variant.k_major else group // min(_FEWEST_SEGMENTS, power_of_two(segments))
    useful = [members for members in allowed if members <= min(most, power_of_two(steps))] or allowed[:1]
    full = (each for each in useful if groups(each) >= wanted and group // each <= power_of_two(segments))
    best = next(full, useful[-1])

    def choices(members: int) -> list[Choice]:
        own_steps = ceil_div(steps, members)
        fewest = ceil_div(own_steps, _LONGEST_SPLIT)
        filling = max(fewest, min(ceil_div(wanted, groups(members)), own_steps // _SHORTEST_SPLIT))
        is_starved = 2 * groups(members) <= target.compute_units and own_steps > _STEPS_OF_A_LAUNCH
        counts = (filling, fewest) if is_starved else (fewest, filling)
        return [(members, ceil_div(own_steps, count) * members * variant.depth) for count in counts]

    nearest_first = sorted(allowed, key=lambda members: max(members // best, best // members))
    return list(dict.fromkeys(choice for members in nearest_first[:3] for choice in choices(members)))


class Schedule(NamedTuple):
    product: Product  # with the kernel's own loaders
    cut: Partition
    definitions: dict[str, int]
    work: int  # of a group


def schedule(target: Target, dtype: DType, product: Product, choice: Choice) -> Schedule:
    variant = _variant(target, dtype, product)
    assert variant is not None
    few, few_columns, k_major, lines, depth = variant
    tile, k_per_split = target.max_group // choice[0] * lines, choice[1]
    a, b = _loader(product.a, product.m), _loader(product.b, product.n)
    a, b = a._replace(k_major=few_columns and k_major), b._replace(k_major=k_major and not few_columns)
    k = least(k_per_split, product.k)
    return Schedule(
        product._replace(a=a, b=b),
        Partition(tile, few, k_per_split) if few_columns else Partition(few, tile, k_per_split),
        {"FEW": few, "FEW_COLUMNS": few_columns, "LINES": lines, "DEPTH": depth},
        work_of(few * tile * k, (few + tile) * k + few * tile, dtype),
    )


def _loader(loader: Loader, lines: int) -> Loader:
    line_stride, k_stride = _strides(loader)
    # The stride of a single line means nothing, and must not spoil its alignment.
    layout = ("line_stride", line_stride * least(lines - 1, 1)), ("k_stride", k_stride)
    return Loader(NAME, loader.k_major, layout, loader.batch_strides)
