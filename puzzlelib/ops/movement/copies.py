"""Changes of shape, element type and device, and padding."""

from ... import kernels
from ...autograd import Context
from ...errors import DTypeError
from ...kernels.movement.axes import axis_order, permuted
from ...kernels.pointwise.elementwise import assign, convert
from ...opencl import Driver, Tensor, to_device
from ...opencl.dispatch_cache import cached
from ...opencl.dtypes import as_dtype
from ...opencl.lazy_copies import lazy_copy, view_of
from ...opencl.shapes import Axes, as_integers, resolve_reshape
from ..record import Op, operation


def _transpose(x: Tensor, axes: Axes = None) -> Tensor:
    return lazy_copy(permuted(view_of(x), axis_order(x, axes)), assign)


def _transpose_backward(dy: Tensor, axes: Axes) -> Tensor:
    inverse = tuple(map(axis_order(dy, axes).index, range(dy.ndim)))
    return lazy_copy(permuted(view_of(dy), inverse), assign)


transpose = Op(
    "transpose", _transpose, {"x": _transpose_backward}, dtype_rule="promoted", create_graph="linear"
)
reshape = Op(
    "reshape",
    lambda x, shape: x._view(resolve_reshape(x.shape, as_integers(shape, "a shape"))),
    {"x": lambda dy, x_shape: dy._view(x_shape)},
    dtype_rule="promoted",
    create_graph=lambda dy, x_shape: dy.reshape(x_shape),
)
# The backward pass gives every gradient its Tensor's dtype.
astype = Op(
    "astype",
    cached(lambda x, dtype: convert(x, as_dtype(dtype))),
    {"x": lambda dy: dy},
    create_graph="operations",
)
pad = Op(
    "pad",
    kernels.pad,
    {"x": kernels.pad_backward},
    dtype_rule="promoted",
    create_graph="linear",
    linear_at={"value": 0},
)


@operation(create_graph="operations", in_json=False)
def to(ctx: Context, x: Tensor, driver: Driver) -> Tensor:
    ctx.origin = x.driver
    return to_device(x.get(), driver=expect_driver(driver))


@to.derivative
def _(ctx: Context, dy: Tensor) -> Tensor:
    return dy.to(ctx.origin)


def expect_driver(driver: Driver) -> Driver:
    if not isinstance(driver, Driver):
        raise DTypeError(
            f"`to` takes a puzzlelib.Driver, got {driver!r}. A Tensor changes its dtype with astype"
        )
    return driver
