"""The host's side of rules.cl: how the outputs of a resampling lie among its inputs."""

import enum
import math
from typing import NamedTuple

import numpy as np

from ....opencl.dtypes import DType
from ....opencl.shapes import Shape
from ...launch import ceil_div, divisor, pack_in_order


class Kind(enum.IntEnum):
    NEAREST = 0
    LINEAR = 1
    ADAPTIVE = 2


class Rule(NamedTuple):
    """Unless the kind is ADAPTIVE, output o of an axis lies at (o + before) * its scale + after."""

    kind: Kind
    scales: tuple[float, ...] = ()
    before: float = 0
    after: float = 0
    maximum: bool = False  # of each window, instead of its mean

    def window(self, source: Shape, result: Shape, backward: bool) -> Shape:
        """Roughly the pixels along each axis that are read for one that is written, innermost first."""
        spread = 2 if self.kind == Kind.LINEAR else 1
        return tuple(
            min(read, spread * (ceil_div(read, written) if backward or self.kind == Kind.ADAPTIVE else 1))
            for read, written in zip(innermost_first(source), innermost_first(result), strict=True)
        )

    def packed_grid(self, real: DType) -> bytes:
        scales = (*self.scales[::-1], 1, 1, 1)[:3]
        inverses = (1 / scale if scale else 0 for scale in scales)
        return np.array([*scales, *inverses, self.before, self.after], real).tobytes()

    def packed(self, source: Shape, result: Shape) -> bytes:
        sizes = (map(divisor, innermost_first(shape)) for shape in (source, result))
        counts = math.prod(source[:2]), math.prod(source[2:]), math.prod(result[2:])
        return pack_in_order(sizes, len(source) - 2, counts)


def innermost_first(shape: Shape) -> Shape:
    """The spatial sizes as kernels see them: always three."""
    return (*shape[:1:-1], 1, 1)[:3]
