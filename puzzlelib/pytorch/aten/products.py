"""Matrix products and convolutions."""

from typing import Any

from ... import dispatch, kernels
from ...errors import ArgumentError
from ...kernels.pointwise.elementwise import assign
from ...opencl import Tensor
from ...ops.conv import conv_transpose
from ..arguments import per_axis
from ..registry import operator


def _expect_axes(count: int, a: Tensor, b: Tensor) -> None:
    if not len(a.shape) == len(b.shape) == count or a.shape[:-2] != b.shape[:-2]:
        raise ArgumentError(f"expected {count} axes and one batch size, got {a.shape} and {b.shape}")


def _scaled_sum(start: Tensor, a: Tensor, b: Tensor, beta: Any, alpha: Any) -> Tensor:
    if not beta:  # which hides a NaN too
        return kernels.matmul(a, b, alpha=alpha)
    if beta == 1 and start.shape == b.shape[-1:]:
        return kernels.matmul(a, b, alpha=alpha, bias=start)
    assign(out := start._new((*a.shape[:-1], b.shape[-1])), start)
    return kernels.matmul(a, b, alpha=alpha, beta=beta, out=out)


@operator("mm.default")
def mm(a: Tensor, b: Tensor) -> Tensor:
    _expect_axes(2, a, b)
    return kernels.matmul(a, b)


@operator("bmm.default")
def bmm(a: Tensor, b: Tensor) -> Tensor:
    _expect_axes(3, a, b)
    return kernels.matmul(a, b)


@operator("addmm.default")
def addmm(start: Tensor, a: Tensor, b: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
    _expect_axes(2, a, b)
    return _scaled_sum(start, a, b, beta, alpha)


@operator("baddbmm.default")
def baddbmm(start: Tensor, a: Tensor, b: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
    _expect_axes(3, a, b)
    return _scaled_sum(start, a, b, beta, alpha)


@operator("addmv")
def addmv(start: Tensor, a: Tensor, b: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
    return addmm(start, b._view((1, *b.shape)), a.T, beta, alpha)._view(a.shape[:1])


@operator("dot", "vdot")
def dot(a: Tensor, b: Tensor) -> Tensor:
    return mm(a._view((1, *a.shape)), b._view((*b.shape, 1)))._view(())


@operator("convolution")
def convolution(x: Tensor, weight: Tensor, bias: Any, *settings: Any) -> Tensor:
    geometry, (is_transposed, extra) = _geometry(x, settings), settings[3:5]
    if not is_transposed:
        return dispatch.conv(x, weight, bias, *geometry)
    axes = zip(x.shape[2:], weight.shape[2:], *geometry[:3], per_axis(extra, x.ndim - 2), strict=True)
    sizes = [
        (size - 1) * stride - 2 * padding + dilation * (taps - 1) + more + 1
        for size, taps, stride, padding, dilation, more in axes
    ]
    return conv_transpose(x, weight, bias, (x.shape[0], weight.shape[1] * geometry[3], *sizes), *geometry)


@operator("_convolution.default")
def legacy_convolution(*args: Any) -> Tensor:
    return convolution(*args[:9])


def _geometry(x: Tensor, settings: Any) -> tuple[Any, ...]:
    stride, padding, dilation, _, _, groups = settings
    return *(per_axis(each, x.ndim - 2) for each in (stride, padding, dilation)), groups


@operator("convolution_backward")
def convolution_backward(dy: Tensor, x: Tensor, weight: Tensor, bias_shape: Any, *settings: Any) -> Any:
    geometry, is_transposed, wanted = _geometry(x, settings[:-1]), settings[3], settings[-1]
    dx = dweight = None
    if wanted[0] and is_transposed:
        dx = dispatch.conv(dy, weight, None, *geometry)
    elif wanted[0]:
        dx = dispatch.conv_backward_data(dy, weight, x.shape, *geometry)
    if wanted[1]:
        dweight = dispatch.conv_backward_weights(
            *((x, dy) if is_transposed else (dy, x)), weight.shape, *geometry
        )
    return dx, dweight, dy.sum((0, *range(2, dy.ndim))) if wanted[2] else None
