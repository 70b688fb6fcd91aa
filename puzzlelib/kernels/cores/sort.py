"""A stable radix sort of integer keys."""

from ...errors import DTypeError
from ...opencl import Target, Tensor
from ...opencl.dtypes import C_NAMES, INT32, INT64, DType
from ..launch import Launch, ceil_div, groups_to_fill, make_kernel, pack, planned, round_up
from .scan import exclusive_scan

_DIGIT_BITS = 8  # at most
_SMALLEST_BLOCK = {"gpu": 2048, "cpu": 16384}  # many keys for each count that a block adds to the scan


def sort_keys(
    keys: Tensor, limit: int | None = None, positions: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The int32 or int64 keys, flat and in ascending order as unsigned numbers, and the position of each.

    Equal keys keep their order. With a `limit`, the keys outside range(limit) count as equal and come last,
    and each byte of the limit takes one pass. `positions`, as int32, replaces the keys' own numbering.
    """
    if keys.dtype not in (INT32, INT64):
        raise DTypeError(f"keys must be int32 or int64, got {keys.dtype}")
    for count, place, counters in _plan(keys.driver.runtime.target, keys.dtype, keys.size, limit):
        counts = keys._new((counters,), INT32)
        count(keys, counts, writes=(counts,))
        results = keys._new((keys.size,)), keys._new((keys.size,), INT32)
        place(keys, positions, exclusive_scan(counts), *results, writes=results)
        keys, positions = results
    return results


@planned
def _plan(target: Target, dtype: DType, size: int, limit: int | None) -> list[tuple[Launch, Launch, int]]:
    """For each digit: what counts the keys, what places them, and the number of counters between."""
    key = f"u{C_NAMES[dtype]}"
    counting, placing = (
        make_kernel(
            target, ("cores/sort.cl",), name, INT32, vec_size=1, KEY=key, MOST_DIGITS=1 << _DIGIT_BITS
        )
        for name in ("count_digits", "place_keys")
    )
    block = max(_SMALLEST_BLOCK[target.schedule], ceil_div(size, groups_to_fill(target)))
    block = round_up(block, placing.group_size)
    blocks, largest = ceil_div(size, block), 256**dtype.itemsize - 1
    limit = largest if limit is None else min(limit, largest)
    bits = max(1, limit.bit_length())
    digit_bits = ceil_div(bits, ceil_div(bits, _DIGIT_BITS))  # fewer digits make longer runs of writes
    halves = {"limit_low": limit % 2**32, "limit_high": limit >> 32}
    passes = []
    for shift in range(0, bits, digit_bits):
        digit = pack(placing, "Pass", size=size, block=block, shift=shift, digits=1 << digit_bits, **halves)
        passes.append((Launch(counting, blocks, digit), Launch(placing, blocks, digit), blocks << digit_bits))
    return passes
