"""The GEMM core: loader A × loader B → epilogue. core.cl explains it."""

from .core import gemm
from .matmul import matmul
from .product import Destination, Product, WindowAxis, planes, strided, window

__all__ = [
    "Destination",
    "Product",
    "WindowAxis",
    "gemm",
    "matmul",
    "planes",
    "strided",
    "window",
]
