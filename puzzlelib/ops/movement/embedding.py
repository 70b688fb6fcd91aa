"""The look-up in a table of learned vectors."""

from typing import Any

from ...autograd.higher_order import LinearMap
from ...kernels import embed, embed_backward
from ...opencl import Shape, Tensor
from ..record import Op


def _backward(dy: Tensor, indices: Tensor, weight_shape: Shape, padding_idx: int | None) -> Tensor:
    return embed_backward(dy, indices, weight_shape[0], ignore_index=padding_idx)


def _transposed(dweight: Tensor, indices: Tensor, weight_shape: Shape, padding_idx: int | None) -> Tensor:
    """Of `_backward`. Unlike the look-up, it leaves out the padding's row."""
    return embed(dweight, indices, ignore_index=padding_idx)


def _recorded_backward(dy: Tensor, indices: Tensor, weight_shape: Shape, padding_idx: int | None) -> Any:
    return LinearMap.apply(_backward, _transposed, dy, indices, weight_shape, padding_idx)


embedding = Op(
    "embedding",
    lambda weight, indices, padding_idx=None: embed(weight, indices),
    {"weight": _backward, "indices": None},
    in_half="narrow",
    create_graph=_recorded_backward,
)
