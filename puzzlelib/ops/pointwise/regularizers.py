"""Dropout, and a penalty on activations."""

from collections.abc import Callable
from typing import Any

from ... import kernels
from ...autograd import Context
from ...kernels.pointwise.elementwise import convert
from ...kernels.pointwise.functions import float_function
from ...opencl import Tensor
from ...opencl.recording import state
from ..record import Op, operation


def _dropout(launcher: Callable[..., Any], gradient: Callable[..., Tensor]) -> Op:
    def forward(ctx: Context, x: Tensor, p: float = 0.5) -> Any:
        ctx.p, (y, ctx.stream) = p, launcher(x, p)
        return y

    forward.__name__ = launcher.__name__
    op = operation(in_json=False)(forward)  # planning it would draw from the random stream
    op.derivative(lambda ctx, dy: gradient(dy, ctx.p, ctx.stream))
    return op


dropout = _dropout(kernels.dropout, kernels.dropout_backward)
dropout2d = _dropout(kernels.dropout2d, kernels.dropout2d_backward)


def _penalty_backward(dy: Tensor, x: Tensor, mode: str, weight: float) -> Tensor:
    factor = weight / max(x.shape[0] if x.shape else 1, 1)
    if state.loss_scale is not None:  # which dy carries
        scaled = state.loss_scale * factor
        slope = x if mode == "l2" else float_function("add_sign", 0, x, 1)
        return convert(dy + scaled * slope, dy.dtype)
    if mode == "l1":
        return float_function("add_sign", dy, x, factor)
    return kernels.add_scaled(dy, x, beta=factor)


penalty = Op("penalty", lambda x, mode, weight: x, {"x": _penalty_backward}, in_json=False)
