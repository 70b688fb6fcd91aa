"""K-max pooling."""

from typing import Any

from ..autograd import Context, Function
from ..kernels.movement.gather import gather_backward
from ..kernels.reducing.top_k import top_k
from ..opencl import Tensor
from ..opencl.shapes import as_integers, resolve_axis
from .arguments import count
from .module import Module


class _TakeLargest(Function):
    @staticmethod
    def forward(ctx: Context, x: Tensor, k: int, axis: int) -> Tensor:
        y, ctx.positions = top_k(x, k, axis)
        ctx.axis, ctx.size = resolve_axis(axis, x.shape), x.shape[axis]
        return y

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return gather_backward(dy, ctx.axis, ctx.positions, ctx.size, distinct=True)


class KMaxPool(Module):
    """The `topk` largest values along `axis`, in ascending order. It reads the input once for each."""

    def __init__(self, topk: int, axis: int) -> None:
        self.topk, (self.axis,) = count("topk", topk), as_integers([axis], "axis")

    def forward(self, x: Tensor) -> Any:
        return _TakeLargest.apply(x, self.topk, self.axis)

    def extra_repr(self) -> str:
        return f"topk={self.topk}, axis={self.axis}"
