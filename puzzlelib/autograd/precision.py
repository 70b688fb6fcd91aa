"""Mixed precision: layers that multiply take half copies of their float32 arguments."""

from collections.abc import Sequence
from typing import Any

from ..kernels.pointwise.elementwise import convert
from ..opencl.dtypes import FLOAT16, FLOAT32
from ..opencl.recording import setting, state
from ..opencl.tensor import Tensor


def in_half() -> setting:
    return setting(halves={})


def scaled_backward(loss: Tensor, scale: Tensor) -> None:
    with setting(loss_scale=scale):
        loss.backward(scale._view(loss.shape))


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
