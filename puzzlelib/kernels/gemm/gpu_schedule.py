"""The rule that ranks the tiles of gpu.cl, and the splits of K."""

from ...errors import DeviceError
from ...opencl import Target, compute_dtype
from ...opencl.tuning import Choice
from ..launch import ceil_div, round_up
from ..launch.workspaces import split_k_partials
from .product import Sizes
from .tiles import Operands, Tile, tiles_of

_SPLIT_MULTIPLE = 16
_SHORTEST_SPLIT = 64
_LONGEST_SPLIT = 16_384  # a longer chain of float additions loses too much
_SHARE_OF_LOCAL = 32 << 10  # half of what AMD's compute units have
_SPLITS_PER_TILE = 3  # that are worth the tuner's time

# What the parts of a task cost, in multiply-adds.
_STAGING_COST = 16  # a word of A or B, from global to local memory
_MMA_COST = 1 / 8  # a product on a matrix instruction
_OUTPUT_COST = 32
_LAUNCH_COST = 1_600_000  # for one core: 7 µs of a fast one, and 15 of a slow one


def fits(target: Target, operands: Operands, tile: Tile) -> bool:
    has_room = tile.group <= target.max_group and tile.local_bytes(operands) <= target.local_bytes
    return has_room and _registers(operands, tile) <= (128 if tile.item_m > 8 else 64)


def is_valid(target: Target, operands: Operands, choice: Choice) -> bool:
    """A choice is a Tile's fields, and then the length of a split of K."""
    known = choice[:-1] in tiles_of(operands.matrix) and fits(target, operands, Tile(*choice[:-1]))
    return known and 0 < choice[-1] < 2**31 and choice[-1] % _SPLIT_MULTIPLE == 0


def suits(target: Target, operands: Operands, tile: Tile) -> bool:
    """Whether it leaves room for a second group on this family of GPUs, and so can be a default."""
    family, most = target.family, target.family.item_outputs
    stand_in_bytes = operands.matrix.local_bytes(tile.group) if operands.matrix else 0
    if tile.local_bytes(operands) - stand_in_bytes > _SHARE_OF_LOCAL:
        return False
    if tile.sums >= 64:
        if tile.group not in family.full_groups:
            return False
        # Narrow fetches of halves take the spare registers.
        if not operands.matrix or operands.widths == (8, 8):
            most *= 256 // tile.group
    return _registers(operands, tile) <= most


def _registers(operands: Operands, tile: Tile) -> int:
    """For the sums."""
    return tile.sums * compute_dtype(operands.dtype).itemsize // 4


def candidates(target: Target, operands: Operands, product: Sizes) -> list[Choice]:
    """The default first, then the others by estimated time."""
    k = max(product.k, 1)
    most = max(1, split_k_partials(target) // max(1, product.batch * product.m * product.n))
    counts = {min(most, ceil_div(k, _LONGEST_SPLIT))}
    while max(counts) * _SHORTEST_SPLIT < k and max(counts) < most:
        counts.add(min(most, ceil_div(3 * max(counts), 2)))
    lengths = {round_up(ceil_div(k, count), _SPLIT_MULTIPLE * operands.packed) for count in counts}

    ranked = []
    for tile in tiles_of(operands.matrix):
        if fits(target, operands, tile):
            times = sorted((_time(target, operands, product, tile, each), -each) for each in lengths)
            is_odd = not suits(target, operands, tile)
            ranked += [(time, is_odd, (*tile, -negated)) for time, negated in times[:_SPLITS_PER_TILE]]
    if not ranked:
        raise DeviceError(
            f"the gpu schedule needs groups of 64 work-items, and this device allows {target.max_group}: "
            "set PUZZLELIB_SCHEDULE=cpu"
        )
    ranked.sort(key=lambda each: each[0])
    default = min(ranked, key=lambda each: each[1])
    return [default[2], *(each[2] for each in ranked if each is not default)]


def _time(target: Target, operands: Operands, product: Sizes, tile: Tile, k_per_split: int) -> float:
    """In multiply-adds of one core."""
    splits = ceil_div(max(product.k, 1), k_per_split)
    tiles = product.batch * ceil_div(product.m, tile.m) * ceil_div(product.n, tile.n)
    area, local_reads = tile.m * tile.n, tile.group * (tile.item_m + tile.item_n)
    arithmetic = (area + local_reads) * (_MMA_COST if operands.is_mma else 1 / operands.packed)
    staging = _STAGING_COST * (tile.m + tile.n) / operands.packed
    task = (arithmetic + staging) * k_per_split + _OUTPUT_COST * area
    # Without enough work-items to hide latency, a core takes as long as it would with them. Those with many
    # sums, or with many loads in flight, hide as much as a group of 256 does.
    hiding = 256 if tile.sums >= 64 or (operands.is_mma and tile.group >= 128) else tile.group
    rounds = max(ceil_div(tiles * splits, target.compute_units), target.family.resident_items / hiding)
    if splits == 1:
        return rounds * task
    partial_bytes = 2 * 4 * product.batch * product.m * product.n * splits  # written, then read
    return rounds * task + partial_bytes * target.family.fmas_per_byte / target.compute_units + _LAUNCH_COST
