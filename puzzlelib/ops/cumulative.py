"""Running sums and products."""

from typing import Any

from ..kernels.cores import cumulative
from ..opencl import Tensor
from .record import Op, composite
from .settings import along

_FACTS: dict[str, Any] = {"dtype_rule": "promoted", "widens": True, "in_half": "wide", "in_json": False}

running_sum = Op(
    "running_sum",
    cumulative.cumsum,
    {"x": lambda dy, axis, reverse: cumulative.cumsum(dy, axis, not reverse)},
    create_graph="linear",
    **_FACTS,
)
running_product = Op("running_product", cumulative.cumprod, {"x": cumulative.cumprod_backward}, **_FACTS)


@composite(dtype_rule="promoted", in_json=False, method=True)
def cumsum(x: Tensor, axis: int | None = None) -> Tensor:
    """The running sum along an axis, or of the flat Tensor. Integers and bool give int64."""
    return running_sum(*along(x, axis))


@composite(dtype_rule="promoted", in_json=False, method=True)
def cumprod(x: Tensor, axis: int | None = None) -> Tensor:
    """The running product along an axis, or of the flat Tensor. Integers and bool give int64."""
    return running_product(*along(x, axis))
