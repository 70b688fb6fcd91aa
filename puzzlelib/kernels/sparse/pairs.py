"""A rulebook in spconv's form."""

from collections.abc import Sequence

from ...errors import ArgumentError, DTypeError
from ...opencl import INT32, Tensor, View
from ...opencl.shapes import Shape, as_integers
from ..launch import expect_tensor
from ..pointwise.elementwise import assign, elementwise
from ..reducing.reductions import total
from ..spatial.windows import Sizes
from .arrangement import ConvAlgo, pairs_of
from .rulebook import rulebook_for, window_of
from .sites import sites_at


def grid_of(indices: Tensor, spatial_shape: Sequence[int], batch_size: int) -> Shape:
    expect_tensor("indices", indices)
    grid = *as_integers([batch_size], "batch_size"), *as_integers(spatial_shape, "spatial_shape")
    if not 2 <= len(grid) <= 5 or min(grid) < 1:
        raise ArgumentError(
            f"expected a batch_size and 1 to 4 sizes, all above 0, got {batch_size} and {spatial_shape}"
        )
    if indices.ndim != 2 or indices.shape[1] != len(grid):
        columns = ", ".join(["batch", *"wzyx"[1 - len(grid) :]])
        raise ArgumentError(
            f"indices must have a row of ({columns}) for each voxel, got shape {indices.shape}"
        )
    return grid


def as_algo(algo: object) -> ConvAlgo | None:
    if algo is not None and not isinstance(algo, ConvAlgo):
        raise DTypeError(f"algo is None or one of {', '.join(map(str, ConvAlgo))}, got {algo!r}")
    return algo


def get_indice_pairs(
    indices: Tensor,
    batch_size: int,
    spatial_shape: Sequence[int],
    algo: ConvAlgo | None,
    ksize: Sizes,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    out_padding: Sizes = 0,
    subm: bool = False,
    transpose: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """The output's indices, the pairs, and the number of pairs of each tap. They are the same for any `algo`.

    Tap t leads from input row pairs[0, t, i] to output row pairs[1, t, i], and −1 follows the last pair.
    """
    as_algo(algo)
    if subm and transpose:
        raise ArgumentError("a convolution cannot be both subm and transpose")
    grid, kind = grid_of(indices, spatial_shape, batch_size), "transposed" if transpose else "regular"
    window = window_of(
        "submanifold" if subm else kind, len(grid) - 1, ksize, stride, padding, dilation, out_padding
    )
    rules = rulebook_for(sites_at(indices, grid), window)
    neighbors = rules.inverse().neighbors()  # which has a column for each input
    found = pairs_of(neighbors)
    (_, taps, count), pairs = found.shape, found._new()
    last = (taps - 1) * count * neighbors.is_mirrored
    strides = -taps * count, -count if neighbors.is_mirrored else count, 1
    assign(pairs, View(found._view((0,), taps * count + last), found.shape, strides))
    return (
        rules.outputs.indices,
        pairs,
        total(elementwise("less", -1, pairs._view((taps, count))), 1, dtype=INT32),
    )
