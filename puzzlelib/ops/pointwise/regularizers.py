"""Dropout, and a penalty on activations."""

from typing import Any

from ... import kernels
from ...kernels.pointwise.elementwise import convert
from ...kernels.pointwise.functions import float_function
from ...opencl import Tensor
from ...opencl.recording import state
from ..record import Op

# Planning them for `from_json` would draw from the random stream.
_RANDOM: dict[str, Any] = {"extras": ["stream"], "create_graph": "piecewise", "in_json": False}
dropout = Op("dropout", kernels.dropout, {"x": kernels.dropout_backward}, **_RANDOM)
dropout2d = Op("dropout2d", kernels.dropout2d, {"x": kernels.dropout2d_backward}, **_RANDOM)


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
