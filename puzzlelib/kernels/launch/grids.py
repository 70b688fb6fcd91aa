"""The sizes of vectors, work-groups and launches."""

from ...opencl import DType, Target, compute_dtype

COALESCED_SLOTS = 16  # the fewest neighbouring work-items that should read one stretch of memory


def group_size(target: Target) -> int:
    return target.max_group if target.is_gpu else 1


def groups_to_fill(target: Target) -> int:
    """Enough full groups to hide the latency of memory on a GPU, or to balance the load on a CPU."""
    return 2 * target.compute_units * target.family.resident_items // 256


def vec_size_for(target: Target, dtype: DType, *, on_gpu: int) -> int:
    return on_gpu if target.is_gpu else target.vector_bytes // compute_dtype(dtype).itemsize


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def power_of_two(count: int) -> int:
    """The smallest that is at least `count`."""
    return 1 << max(count - 1, 0).bit_length()


def evenly(extent: int, most: int) -> int:
    """The size of the fewest equal parts that have at most that size."""
    return max(1, ceil_div(extent, max(1, ceil_div(extent, most))))
