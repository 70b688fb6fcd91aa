"""Attention's masks, as the numbers that are added to the scores."""

from ...errors import DTypeError
from ...opencl import BOOL, DType, Tensor, is_float
from ..cores.map import Map
from ..launch import expect_tensor
from ..pointwise.elementwise import convert, elementwise
from ..pointwise.ranges import arange


def expect_mask(name: str, mask: Tensor) -> None:
    expect_tensor(name, mask)
    if mask.dtype != BOOL and not is_float(mask.dtype):
        raise DTypeError(f"{name} must be a bool or float Tensor, got {mask.dtype}: use astype(bool)")


def additive(mask: Tensor, real: DType) -> Tensor:
    if mask.dtype != BOOL:
        return mask if mask.dtype == real else convert(mask, real)
    numbers = mask._new(dtype=real)
    Map("attention/masks.cl", "hide")((mask,), numbers)
    return numbers


def causal_mask(scores: Tensor) -> Tensor:
    """(queries, keys), and True at the keys after each query."""
    queries, keys = (arange(size, driver=scores.driver) for size in scores.shape[-2:])
    return elementwise("less", queries._view((queries.size, 1)), keys)
