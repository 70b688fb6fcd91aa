"""Multi-head attention."""

from ..functional.multi_head import MultiHead, checked_heads
from ..kernels import fill_normal
from ..kernels.pointwise.random import check_probability
from ..opencl import Tensor, empty, zeros
from .arguments import count
from .init import xavier_uniform_
from .linear import Linear
from .module import Module
from .parameter import Parameter


def _xavier_uniform(outputs: int, inputs: int) -> Parameter:
    return Parameter(xavier_uniform_(empty((outputs, inputs))))


class MultiheadAttention(Module):
    """Attention over projections of query, key and value, which are (length, batch, features).

    With `batch_first` they are (batch, length, features), and the batch may be left out.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
    ) -> None:
        self.embed_dim, self.num_heads = checked_heads(embed_dim, num_heads)
        check_probability(dropout)
        self.kdim = self.embed_dim if kdim is None else count("kdim", kdim)
        self.vdim = self.embed_dim if vdim is None else count("vdim", vdim)
        self.head_dim, self.dropout = self.embed_dim // self.num_heads, dropout
        self.add_zero_attn, self.batch_first = add_zero_attn, batch_first

        joined = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = _xavier_uniform(3 * embed_dim, embed_dim) if joined else None
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            None if joined else _xavier_uniform(embed_dim, size) for size in (embed_dim, self.kdim, self.vdim)
        )
        self.in_proj_bias = Parameter(zeros(3 * embed_dim)) if bias else None
        self.bias_k, self.bias_v = (
            Parameter(fill_normal(empty((1, 1, embed_dim)), std=embed_dim**-0.5)) if add_bias_kv else None
            for _ in "kv"
        )
        self.out_proj = Linear(embed_dim, embed_dim, bias)
        self.out_proj.bias = Parameter(zeros(embed_dim)) if bias else None

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output, and the weights as (batch, heads unless they are averaged, queries, keys).

        With need_weights=False the weights are None, and memory is linear in the lengths.

        `key_padding_mask` is (batch, keys), and `attn_mask` (queries, keys) or (batch · heads, queries,
        keys). A float mask is added to the scores, and True hides a key. `is_causal` hides from query i the
        keys after i, and needs no mask. As in PyTorch, a query that sees no key gives NaN with
        `need_weights`, and otherwise the output's bias.
        """
        attention = MultiHead(
            *(self.embed_dim, self.kdim, self.vdim, self.num_heads, self.in_proj_weight),
            (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight),
            *(self.in_proj_bias, self.bias_k, self.bias_v, self.add_zero_attn),
            dropout_p=self.dropout if self.training else 0.0,
            batch_first=self.batch_first,
        )
        y, weights = attention.attend(
            query, key, value, key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal
        )
        return self.out_proj(y), weights

    def extra_repr(self) -> str:
        return f"num_heads={self.num_heads}, dropout={self.dropout}, batch_first={self.batch_first}"
