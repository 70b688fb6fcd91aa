"""Whether a result of MIOpen's is that of our kernel."""

from ..kernels.pointwise.elementwise import elementwise
from ..kernels.reducing.reductions import extreme
from ..opencl import FLOAT16, FLOAT32, Tensor

_TOLERANCES = {FLOAT32: 5e-5, FLOAT16: 2e-3}  # of the largest error, relative to the largest result


def agrees(theirs: Tensor, ours: Tensor, exactly: bool = False) -> bool:
    """NaN never does. It waits for the device."""
    tolerance = 0 if exactly else _TOLERANCES.get(ours.dtype, 0)
    return _largest(elementwise("subtract", theirs, ours)) <= tolerance * _largest(ours)


def _largest(x: Tensor) -> float:
    return float(extreme("maximum", elementwise("absolute", x), None, False))
