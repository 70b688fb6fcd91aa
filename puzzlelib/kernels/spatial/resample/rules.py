"""The host's side of rules.cl: how the outputs of a resampling lie among its inputs."""

import math
from typing import Literal, NamedTuple

from ....opencl import Kernel, Shape
from ...launch import ceil_div, pack


class Rule(NamedTuple):
    """Unless the kind is adaptive, output o of an axis lies at (o + before) * its scale + after."""

    kind: Literal["nearest", "linear", "cubic", "adaptive"]
    scales: tuple[float, ...] = ()
    before: float = 0
    after: float = 0
    maximum: bool = False  # of each window, instead of its mean

    @property
    def taps(self) -> int:
        """The inputs that an output interpolates between, along an axis."""
        return {"linear": 2, "cubic": 4}.get(self.kind, 1)

    def window(self, source: Shape, result: Shape, backward: bool) -> Shape:
        """Roughly the pixels along each axis that are read for one that is written, innermost first."""
        return tuple(
            min(read, self.taps * (ceil_div(read, written) if backward or self.kind == "adaptive" else 1))
            for read, written in zip(innermost_first(source), innermost_first(result), strict=True)
        )

    def packed(self, kernel: Kernel, source: Shape, result: Shape) -> tuple[bytes, bytes]:
        """The Grid and the Rule of rules.cl."""
        scales = (*self.scales[::-1], 1, 1, 1)[:3]
        grid = pack(kernel, "Grid", self, scale=scales, inverse=[1 / each if each else 0 for each in scales])
        sizes = {"from": innermost_first(source), "to": innermost_first(result)}
        pixels = {"from_pixels": math.prod(source[2:]), "to_pixels": math.prod(result[2:])}
        return grid, pack(
            kernel, "Rule", rank=len(source) - 2, planes=math.prod(source[:2]), **sizes, **pixels
        )


def innermost_first(shape: Shape) -> Shape:
    """The spatial sizes as kernels see them: always three."""
    return (*shape[:1:-1], 1, 1)[:3]
