"""Draws from weights."""

from ..kernels.pointwise import sampling
from ..opencl import Tensor
from .operands import as_tensor
from .record import Op, composite
from .settings import as_flag

draw = Op("draw_from_weights", sampling.multinomial, {"weights": None}, dtype_rule="int64", in_json=False)


@composite(dtype_rule="int64", in_json=False, method=True)
def multinomial(weights: Tensor, num_samples: int, replacement: bool = False) -> Tensor:
    """Indices along the last axis, each drawn with a chance in proportion to its weight, as int64.

    A weight that is negative or not finite, and too few above zero, raise at the next wait for the device.
    """
    return draw(as_tensor("weights", weights), num_samples, as_flag("replacement", replacement))
