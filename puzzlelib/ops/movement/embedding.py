"""The look-up in a table of learned vectors."""

from ...kernels import embed, embed_backward
from ...opencl import Shape, Tensor
from ..record import Op


def _backward(dy: Tensor, indices: Tensor, weight_shape: Shape, padding_idx: int | None) -> Tensor:
    return embed_backward(dy, indices, weight_shape[0], ignore_index=padding_idx)


embedding = Op(
    "embedding",
    lambda weight, indices, padding_idx=None: embed(weight, indices),
    {"weight": _backward, "indices": None},
    in_half="narrow",
)
