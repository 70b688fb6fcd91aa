"""K-max pooling."""

from typing import Any

from ..opencl import Tensor
from ..opencl.shapes import as_integers
from ..ops.reducing import kmax_pool
from .arguments import count
from .module import Module


class KMaxPool(Module):
    """The `topk` largest values along `axis`, in ascending order. It reads the input once for each."""

    def __init__(self, topk: int, axis: int) -> None:
        self.topk, (self.axis,) = count("topk", topk), as_integers([axis], "axis")

    def forward(self, x: Tensor) -> Any:
        return kmax_pool(x, self.topk, self.axis)

    def extra_repr(self) -> str:
        return f"topk={self.topk}, axis={self.axis}"
