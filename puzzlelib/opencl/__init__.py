"""The device: its Driver, memory pool, programs and Tensors. Here are the names that most files need."""

from .creation import empty, from_pyopencl, full, ones, to_device, zeros
from .driver import Driver, default_driver, synchronize
from .dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, DType, Number, compute_dtype, is_float
from .profiler import profile
from .programs import Kernel
from .recording import enable_grad, no_grad
from .shapes import Shape, ShapeLike
from .target import Target
from .tensor import Operand, Tensor
from .views import Array, View

__all__ = [
    "BOOL",
    "FLOAT16",
    "FLOAT32",
    "FLOAT64",
    "INT32",
    "INT64",
    "Array",
    "DType",
    "Driver",
    "Kernel",
    "Number",
    "Operand",
    "Shape",
    "ShapeLike",
    "Target",
    "Tensor",
    "View",
    "compute_dtype",
    "default_driver",
    "empty",
    "enable_grad",
    "from_pyopencl",
    "full",
    "is_float",
    "no_grad",
    "ones",
    "profile",
    "synchronize",
    "to_device",
    "zeros",
]
