"""Mixed precision: layers that multiply take 16-bit copies of their float32 arguments."""

from collections.abc import Sequence
from typing import Any

from ..kernels.pointwise.elementwise import convert
from ..opencl import FLOAT16, FLOAT32, DType, Tensor
from ..opencl.recording import setting


def in_half(dtype: DType = FLOAT16) -> setting:
    return setting(autocast=Autocast(dtype))


def scaled_backward(loss: Tensor, scale: Tensor) -> None:
    with setting(loss_scale=scale):
        loss.backward(scale._view(loss.shape))


class Autocast:
    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype
        self._copies: dict[Tensor, tuple[int, Tensor]] = {}  # of Parameters, with the version that was copied

    def narrowed(self, arguments: Sequence[Any], first: int) -> tuple[list[Any], list[Any]]:
        """The arguments with those from `first` on in `dtype`, and the Tensor that gets each one's gradient.

        A Parameter gets that of its copy as it is, in `dtype`.
        """
        narrow, owners = list(arguments), list(arguments)
        for index, each in enumerate(arguments):
            if index >= first and isinstance(each, Tensor) and each.dtype == FLOAT32:
                if each._is_leaf:
                    narrow[index] = self._copy_of(each)
                else:
                    narrow[index] = owners[index] = each.astype(self.dtype)
        return narrow, owners

    def _copy_of(self, parameter: Tensor) -> Tensor:
        """One for all uses."""
        version = parameter._storage.version
        if self._copies.get(parameter, (None,))[0] != version:
            self._copies[parameter] = version, convert(parameter, self.dtype)
        return self._copies[parameter][1]
