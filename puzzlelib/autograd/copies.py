"""Recorded changes of shape, element type and device."""

from numpy.typing import DTypeLike

from ..errors import DTypeError
from ..kernels.movement.axes import axis_order, permuted
from ..kernels.pointwise.elementwise import assign, convert
from ..opencl.creation import to_device
from ..opencl.driver import Driver
from ..opencl.dtypes import as_dtype
from ..opencl.lazy_copies import lazy_copy, view_of
from ..opencl.shapes import Axes, ShapeLike, as_integers, resolve_reshape
from ..opencl.tensor import Tensor
from .function import Context, Function


class Reshape(Function):
    @staticmethod
    def forward(ctx: Context, x: Tensor, shape: ShapeLike) -> Tensor:
        ctx.shape = x.shape
        return x._view(resolve_reshape(x.shape, as_integers(shape, "a shape")))

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return dy._view(ctx.shape)


class Transpose(Function):
    @staticmethod
    def forward(ctx: Context, x: Tensor, axes: Axes) -> Tensor:
        order = axis_order(x, axes)
        ctx.inverse = tuple(map(order.index, range(x.ndim)))
        return lazy_copy(permuted(view_of(x), order), assign)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return lazy_copy(permuted(view_of(dy), ctx.inverse), assign)


class AsType(Function):
    @staticmethod
    def forward(ctx: Context, x: Tensor, dtype: DTypeLike) -> Tensor:
        return convert(x, as_dtype(dtype))

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return dy  # the backward pass gives every gradient its Tensor's dtype


class Move(Function):
    @staticmethod
    def forward(ctx: Context, x: Tensor, driver: Driver) -> Tensor:
        ctx.origin = x.driver
        return to_device(x.get(), driver=expect_driver(driver))

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return dy.to(ctx.origin)


def expect_driver(driver: Driver) -> Driver:
    if not isinstance(driver, Driver):
        raise DTypeError(
            f"`to` takes a puzzlelib.Driver, got {driver!r}. A Tensor changes its dtype with astype"
        )
    return driver
