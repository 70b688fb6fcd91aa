"""Mixed precision: layers that multiply take half copies of their float32 arguments."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..kernels.elementwise import convert
from ..opencl.dtypes import FLOAT16, FLOAT32
from ..opencl.recording import state
from ..opencl.tensor import Tensor


@contextmanager
def in_half() -> Iterator[None]:
    before, state.halves = state.halves, {}
    try:
        yield
    finally:
        state.halves = before


def scaled_backward(loss: Tensor, scale: Tensor) -> None:
    before, state.loss_scale = state.loss_scale, scale
    try:
        loss.backward(scale._view(loss.shape))
    finally:
        state.loss_scale = before


def narrowed(arguments: Sequence[Any], first: int) -> tuple[list[Any], list[Any]]:
    """The arguments with those from `first` on in half, and for each the Tensor that gets its gradient.

    A Parameter gets that of its copy as it is, in half.
    """
    halves, owners = list(arguments), list(arguments)
    for index, each in enumerate(arguments):
        if index >= first and isinstance(each, Tensor) and each.dtype == FLOAT32:
            if each._is_leaf:
                halves[index] = _copy_of(each)
            else:
                halves[index] = owners[index] = each.astype(FLOAT16)
    return halves, owners


def _copy_of(parameter: Tensor) -> Tensor:
    """One for all uses."""
    copies, version = state.halves, parameter._storage.version
    assert copies is not None
    if copies.get(parameter, (None,))[0] != version:
        copies[parameter] = version, convert(parameter, FLOAT16)
    half: Tensor = copies[parameter][1]
    return half
