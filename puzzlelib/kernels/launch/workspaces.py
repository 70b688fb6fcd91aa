"""How much scratch memory a launcher takes at once, and the rounds into which that cuts its work.

Each use has a base size, which suits a CPU's caches or a small card. A GPU with memory to spare takes more,
and so fewer launches. The sizes decide the order of additions, so they never depend on what is free.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ...opencl import Target
from .grids import ceil_div, power_of_two

_MIB = 1 << 20
_SMALL_CARD = 4096 * _MIB  # has nothing to spare
_SPARE_SHARE, _LARGEST_SHARE, _WAVEFRONT_SHARE, _WAITING_SHARE = 32, 8, 16, 256  # of the memory
_BYTES_PER_CORE = 4 * _MIB  # keep it busy for much longer than a launch takes
_LEAST_CACHED_PER_CORE = _MIB  # a cache with less holds no round that fills the device
_LARGEST = 1024 * _MIB  # every driver allows such a buffer on a card that can spare it


def winograd_round_bytes(target: Target) -> int:
    """Of transformed data on the GPU schedule."""
    return _round_bytes(target, 128 * _MIB)


def deformable_chunk_bytes(target: Target) -> int:
    """Of samples, with their corners."""
    return _round_bytes(target, (20 if target.is_gpu else 10) * _MIB)


def deformable_image_bytes(target: Target) -> int:
    """Of an image's channels-last copy and its gradient together, or of a slice of that gradient."""
    return _round_bytes(target, 32 * _MIB)


def unfolded_patches(target: Target) -> int:
    """The elements that K-FAC unfolds at once."""
    return _round_bytes(target, 64 * _MIB) // 4


def split_k_partials(target: Target) -> int:
    """In elements. Little memory does not lessen it, as fewer splits round worse and make longer groups."""
    return max(256 * _MIB, _spare_bytes(target)) // 4


def sparse_partials(target: Target) -> int:
    """The same for the splits of a sparse convolution's weight gradient."""
    return max((64 if target.is_gpu else 16) * _MIB, _spare_bytes(target)) // 4


def wavefront_bytes(target: Target) -> int:
    """Of one buffer for all the recurrent layers that run at once."""
    return _coarse_memory(target) // _WAVEFRONT_SHARE


def waiting_sum_bytes(target: Target) -> int:
    """What the column sums that wait for a common launch may keep from other uses."""
    return _coarse_memory(target) // _WAITING_SHARE


def _round_bytes(target: Target, base: int) -> int:
    size, memory = max(base, _spare_bytes(target)), _coarse_memory(target)
    return min(size, memory // _LARGEST_SHARE) if memory else size


def _spare_bytes(target: Target) -> int:
    """What a GPU both can use and can afford. Who limits the pool has said that memory is short."""
    memory, cores = _coarse_memory(target), target.compute_units
    if not target.is_gpu or target.memory_limit or memory <= _SMALL_CARD:
        return 0
    cache = max(target.cache_bytes, cores * target.family.cache_per_core)
    useful = cores * _BYTES_PER_CORE
    if cache >= cores * _LEAST_CACHED_PER_CORE:
        useful = min(useful, cache)
    return min(useful, memory // _SPARE_SHARE, _LARGEST)


def _coarse_memory(target: Target) -> int:
    """A power of two, or 0 if unknown. Cards report a bit less than they have, and PoCL varies."""
    memory = min(filter(None, (target.memory_bytes, target.memory_limit)), default=0)
    return power_of_two(memory + memory // 8 + 1) // 2


class Span(NamedTuple):
    """The share of one round."""

    first: int
    length: int


def spans(extent: int, step: int) -> Iterator[Span]:
    return (Span(i * step, min(step, extent - i * step)) for i in range(ceil_div(extent, step)))
