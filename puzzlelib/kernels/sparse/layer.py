"""The constants of one sparse product, as product.cl has them."""

import math
from typing import NamedTuple

from ...opencl import Kernel, Target
from ...opencl.dtypes import C_NAMES, DType
from ..launch import make_kernel, pack, planned, vec_size_for


class Layer(NamedTuple):
    label: str
    dtype: DType
    groups: int
    taps: int
    channels: int  # of one group that are read
    filters: int  # and that are written

    @property
    def weights(self) -> int:
        return math.prod(self[2:])

    @property
    def is_transposed(self) -> bool:
        return self.label == "sparse_conv_backward_data"

    def kernel(
        self,
        target: Target,
        files: tuple[str, ...],
        function: str,
        result: DType,
        group: int,
        **more: str | int,
    ) -> Kernel:
        return make_kernel(
            target,
            (*files, "sparse/product.cl", f"sparse/{target.schedule}.cl"),
            function,
            self.dtype,
            vec_size=vec_size_for(target, self.dtype, on_gpu=4),
            group=group,
            label=self.label,
            READS_AHEAD=False,
            GROUPS=self.groups,
            TAPS=self.taps,
            CHANNELS=self.channels,
            FILTERS=self.filters,
            TRANSPOSED=self.is_transposed,
            RESULT=C_NAMES[result],
            **more,
        )


@planned
def pack_part(kernel: Kernel, **fields: int) -> bytes:
    """The Part of product.cl. Each kernel reads only some of its fields."""
    return pack(kernel, "Part", **{"first_tap": 0, "adds": 0, "splits": 0, "tile": 0, "tasks": 0} | fields)
