"""The GEMM core: loader A × loader B → epilogue. core.cl explains it."""

from .core import gemm
from .loaders import Im2colAxis, dense, im2col, planes
from .matmul import matmul
from .product import Destination, Product

__all__ = ["Destination", "Im2colAxis", "Product", "dense", "gemm", "im2col", "matmul", "planes"]
