"""Tables of learned vectors."""

from typing import Any, Self

from numpy.typing import ArrayLike

from .. import functional as F
from ..errors import ArgumentError
from ..functional.linear_maps import check_embedding, padding_row
from ..kernels import fill_normal
from ..kernels.movement.indices import Indices
from ..opencl import Tensor, empty, is_float, to_device
from .arguments import count, unusual
from .module import Module
from .parameter import Parameter


class Embedding(Module):
    """y = weight[indices]: (...) → (..., embedding_dim), for an integer Tensor or host array.

    Row `padding_idx` starts as zeros and gets no gradient. An index that names no row raises OutOfRangeError:
    at once in a host array, and at the next wait for the device in a Tensor.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Parameter | None = None,
    ) -> None:
        check_embedding(max_norm, norm_type, scale_grad_by_freq, sparse)
        self.num_embeddings = rows = count("num_embeddings", num_embeddings, least=0)
        self.embedding_dim = count("embedding_dim", embedding_dim, least=0)
        self.padding_idx = padding_idx = None if padding_idx is None else padding_row(padding_idx, rows)
        if _weight is None:
            initial = fill_normal(empty((rows, self.embedding_dim)))
            if padding_idx is not None:
                initial[padding_idx] = 0
            _weight = Parameter(initial)
        self.weight = _weight

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor | ArrayLike,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """A layer on this (rows, width) table, whose memory it shares if it is a Tensor."""
        table = to_device(embeddings)
        if table.ndim != 2 or not is_float(table.dtype):
            raise ArgumentError(f"embeddings must be a float matrix, got {table.dtype} {table.shape}")
        weight, (rows, width) = Parameter(table, requires_grad=not freeze), table.shape
        return cls(rows, width, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse, weight)

    def forward(self, indices: Indices) -> Any:
        return F.embedding(indices, self.weight, self.padding_idx)

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}" + unusual(self, padding_idx=None)
