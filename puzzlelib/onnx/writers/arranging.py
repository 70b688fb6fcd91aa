"""Broadcasts, flips, rolls, triangles and diagonals."""

import functools
import string
from collections.abc import Sequence

import numpy as np

from ...opencl import Tensor
from ...ops.einsum.contraction import diagonal
from ...ops.movement import arranging
from ..graph import Graph, integers
from .declared import usual_type
from .table import WRITERS, writes
from .tensors import FOREVER

WRITERS[arranging.broadcast] = lambda g, y, x, shape: g.add("Expand", x, integers(*shape))


@writes(arranging.flipping)
def flip(g: Graph, y: Tensor, x: Tensor, axes: Sequence[int]) -> str:
    back = integers(*[-1] * len(axes))
    return g.add("Slice", x, back, back * FOREVER, integers(*axes), back) if axes else g.name_of(x)


@writes(arranging.rolling)
def roll(g: Graph, y: Tensor, x: Tensor, shifts: Sequence[int], axes: Sequence[int]) -> str:
    name = g.name_of(x)
    for shift, axis in zip(shifts, axes, strict=True):
        cut = g.add("Mod", integers(-shift), integers(max(x.shape[axis], 1)))  # as the size may be the batch
        ranges = (cut, integers(FOREVER)), (integers(0), cut)
        name = g.add("Concat", *(g.add("Slice", name, *each, integers(axis)) for each in ranges), axis=axis)
    return name


def _triangle(upper: int, g: Graph, y: Tensor, x: Tensor, k: int) -> str:
    real = usual_type(x.dtype)
    return g.narrowed(g.add("Trilu", g.cast(x, real), np.int64(k), upper=upper), y.dtype, real)


WRITERS[arranging.lower_triangle] = functools.partial(_triangle, 0)
WRITERS[arranging.upper_triangle] = functools.partial(_triangle, 1)


@writes(diagonal)
def write_diagonal(g: Graph, y: Tensor, x: Tensor, labels: str) -> str:
    letters, real = dict(zip(dict.fromkeys(labels), string.ascii_letters, strict=False)), usual_type(x.dtype)
    equation = f"{''.join(letters[each] for each in labels)}->{''.join(letters.values())}"
    return g.narrowed(g.add("Einsum", g.cast(x, real), equation=equation), y.dtype, real)
