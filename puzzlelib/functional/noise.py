"""Dropout."""

from ..kernels.pointwise.random import check_probability
from ..opencl import Tensor
from ..ops.pointwise import regularizers


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """With `training`, zeroes each element with probability `p` and scales the rest by 1 / (1 − p)."""
    if training and p:
        return regularizers.dropout(input, p)
    check_probability(p)
    return input


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """As `dropout`, for whole maps of a (batch, channels, ...) input."""
    if training and p:
        return regularizers.dropout2d(input, p)
    check_probability(p)
    return input
