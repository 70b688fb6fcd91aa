"""Matrix products and convolutions."""

from typing import Any

import torch

from ... import dispatch, kernels
from ...errors import ArgumentError
from ...kernels.pointwise.elementwise import assign
from ...opencl import Tensor
from ...opencl.shapes import broadcast_shapes
from ...ops.conv import conv_transpose
from ..arguments import per_axis
from ..registry import adapted, on_their_tensors, operator


def _expect_axes(count: int, a: Tensor, b: Tensor) -> None:
    if not len(a.shape) == len(b.shape) == count or a.shape[:-2] != b.shape[:-2]:
        raise ArgumentError(f"expected {count} axes and one batch size, got {a.shape} and {b.shape}")


def _scaled_sum(start: Tensor, a: Tensor, b: Tensor, beta: Any, alpha: Any) -> Tensor:
    if not beta:  # which hides a NaN too
        if broadcast_shapes(start.shape, shape := (*a.shape[:-1], b.shape[-1])) != shape:
            raise ArgumentError(f"shape {start.shape} does not broadcast to {shape}")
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


@operator("addbmm")
def addbmm(start: Tensor, a: Tensor, b: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """One product, whose K runs over the batch too."""
    _expect_axes(3, a, b)
    rows = a.transpose(1, 0, 2).reshape(a.shape[1], a.shape[0] * a.shape[2])
    return addmm(start, rows, b.reshape(b.shape[0] * b.shape[1], b.shape[2]), beta, alpha)


@on_their_tensors("addbmm_")
def addbmm_(start: Any, a: Any, b: Any, **factors: Any) -> Any:
    """Unlike its siblings, it resizes."""
    return torch.addbmm(start, a, b, **factors, out=start)


@operator("addmv")
def addmv(start: Tensor, a: Tensor, b: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
    return addmm(start, b._view((1, *b.shape)), a.T, beta, alpha)._view(a.shape[:1])


@operator("dot", "vdot")
def dot(a: Tensor, b: Tensor) -> Tensor:
    return mm(a._view((1, *a.shape)), b._view((*b.shape, 1)))._view(())


def convolution(x: Tensor, weight: Tensor, bias: Any, *settings: Any) -> Tensor:
    geometry, (is_transposed, extra) = _geometry(x, settings), settings[3:5]
    if not is_transposed:
        return dispatch.conv(x, weight, bias, *geometry)
    axes = zip(x.shape[2:], weight.shape[2:], *geometry[:3], per_axis(extra, x.ndim - 2), strict=True)
    sizes = [
        (size - 1) * stride - 2 * padding + dilation * (taps - 1) + more + 1
        for size, taps, stride, padding, dilation, more in axes
    ]
    shape = x.shape[0], weight.shape[1] * geometry[3], *sizes
    return conv_transpose(_extended(x, settings), weight, bias, shape, *geometry)


_convolution = adapted(convolution)


@on_their_tensors("convolution")
def traceable_convolution(*args: Any) -> Any:
    """torch.jit.trace records only the legacy operator, which PyTorch's own kernel of this one calls."""
    return (
        torch._convolution(*args, False, False, True, True) if torch._C._is_tracing() else _convolution(*args)
    )


def _extended(x: Tensor, settings: Any) -> Tensor:
    """An output padding of a whole stride, which a dilation allows, has room for another window."""
    stride, _, dilation, _ = _geometry(x, settings)
    extra = per_axis(settings[4], x.ndim - 2)
    if any(not 0 <= more < max(steps) for more, *steps in zip(extra, stride, dilation, strict=True)):
        raise ArgumentError("the output padding must be less than the stride or the dilation")
    after = [more // step for more, step in zip(extra, stride, strict=True)]
    return kernels.pad(x, [each for count in after[::-1] for each in (0, count)]) if any(after) else x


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
        dx = dx if dx.shape == x.shape else dx[tuple(map(slice, x.shape))]
    elif wanted[0]:
        dx = dispatch.conv_backward_data(dy, weight, x.shape, *geometry)
    if wanted[1]:
        operands = (_extended(x, settings[:-1]), dy) if is_transposed else (dy, x)
        dweight = dispatch.conv_backward_weights(*operands, weight.shape, *geometry)
    return dx, dweight, dy.sum((0, *range(2, dy.ndim))) if wanted[2] else None
