"""Looking up the rows of a table."""

from ...errors import ArgumentError
from ...opencl.shapes import as_shape
from ...opencl.tensor import Tensor
from ..launch import expect_floats, unrecorded
from .gather import take, take_backward
from .indices import Indices, ignoring, on_device


@unrecorded
def embed(weight: Tensor, indices: Indices, *, ignore_index: int | None = None) -> Tensor:
    """The rows of `weight` that integer `indices` name, as (*indices.shape, width).

    `ignore_index` gives zeros. Any other index that names no row raises OutOfRangeError: at once in a host
    array, and at the next wait for the device in a Tensor.
    """
    expect_floats(weight=weight)
    if weight.ndim != 2:
        raise ArgumentError(f"weight must be (rows, width), got shape {weight.shape}")
    rule = ignoring(weight.shape[0], ignore_index)
    return take(weight, 0, on_device(indices, rule, weight.driver), rule)


@unrecorded
def embed_backward(
    dy: Tensor, indices: Indices, num_embeddings: int, *, ignore_index: int | None = None
) -> Tensor:
    """The gradient of `embed` for a weight of `num_embeddings` rows. `ignore_index` adds to no row."""
    expect_floats(dy=dy)
    (rows,) = as_shape([num_embeddings])
    rule = ignoring(rows, ignore_index)
    indices = on_device(indices, rule, dy.driver)
    if dy.ndim == 0 or dy.shape[:-1] != indices.shape:
        raise ArgumentError(f"dy must have the indices' shape {indices.shape} and a width, got {dy.shape}")
    return take_backward(dy, 0, indices, rule, (rows, dy.shape[-1]))
