"""The block of sums that staging.cl keeps in a CPU's registers."""

from typing import NamedTuple

from ...opencl.target import Target
from ..launch import round_up


class Registers(NamedTuple):
    vec_size: int
    vectors: int  # of filters
    rows: int  # the most that fit beside them

    @property
    def filters(self) -> int:
        return self.vectors * self.vec_size


def registers_for(target: Target, filters: int) -> Registers:
    """In float32. Wide blocks load less for each product, unless they leave more components empty."""
    vec_size = target.vector_bytes // 4
    sums, widths = (24, (4, 3, 2, 1)) if vec_size == 16 else (12, (3, 2, 1))
    vectors = min(widths, key=lambda width: round_up(filters, width * vec_size) * (1 + 0.4 / width**2))
    return Registers(vec_size, vectors, min(12, sums // vectors))
