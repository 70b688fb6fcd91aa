"""Dynamic loss scaling, which keeps small gradients above half's smallest number. It lives on the device."""

import struct
from collections.abc import Sequence

import numpy as np

from ...opencl.creation import to_device
from ...opencl.driver import Driver
from ...opencl.tensor import Tensor
from ..cores.multi_tensor import MultiTensor
from ..launch import Launch
from ..pointwise.elementwise import assign

SCALE, OVERFLOWED, CLEAN_STEPS, UNSETTLED_SKIPS, ALL_SKIPS = range(5)

FIRST_SCALE = 2.0**16
_LOWEST, _HIGHEST = 2.0**-14, 2.0**32
PATIENCE = 2000  # clean steps before the scale doubles

_OVERFLOW = MultiTensor("updates/overflow.cl")


class LossScale:
    def __init__(self, state: Tensor) -> None:
        self.state = state

    @classmethod
    def first(cls, driver: Driver) -> "LossScale":
        return cls(to_device(np.array([FIRST_SCALE, 0, 0, 0, 0], np.float32), driver=driver))

    def field(self, place: int) -> Tensor:
        return self.state._view((), place)

    def find_overflow(self, gradients: Sequence[Tensor]) -> None:
        """No update may start before all gradients are known to be finite, so this is a pass of its own."""
        for batch in _OVERFLOW.batches([((gradient,), (), ()) for gradient in gradients]):
            batch.launch("find_overflow", self.state, writes=(self.state,))

    def end_step(self) -> None:
        """Halve the scale after an overflow, and double it after many steps without."""
        kernel = _OVERFLOW.kernel(self.state, "move_scale")._replace(group_size=1)
        Launch(kernel, 1, struct.pack("=3f", _LOWEST, _HIGHEST, PATIENCE))(self.state, writes=(self.state,))

    def forget_skips(self) -> None:
        """The optimizer has taken them out of its counts."""
        assign(self.field(UNSETTLED_SKIPS), 0)
