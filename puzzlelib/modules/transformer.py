"""The transformer (Vaswani et al., 2017). With a causal mask, its encoder is a language model's decoder."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from ..errors import DTypeError
from ..kernels.attention.masks import additive
from ..kernels.launch import expect_tensor, one_of
from ..kernels.pointwise.ranges import arange
from ..opencl import FLOAT32, Driver, Tensor
from .activation import GELU, ReLU
from .arguments import count
from .attention import MultiheadAttention
from .container import ModuleList
from .dropout import Dropout
from .init import xavier_uniform_
from .layer_norm import LayerNorm
from .linear import Linear
from .module import Module

_ACTIVATIONS: dict[str, type[Module]] = {"relu": ReLU, "gelu": GELU}


def _as_activation(activation: str | Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    if isinstance(activation, type):
        raise DTypeError(f"activation must be a module, not its class: pass {activation.__name__}()")
    if callable(activation):
        return activation
    return _ACTIVATIONS[one_of("activation", activation, list(_ACTIVATIONS))]()


def _expect_modules(**modules: object) -> None:
    for name, module in modules.items():
        if not isinstance(module, Module):
            raise DTypeError(f"{name} must be a Module, got {module!r}")


def _feed_forward(layer: "TransformerEncoderLayer | TransformerDecoderLayer", x: Tensor) -> Any:
    return layer.linear2(layer.dropout(layer.activation(layer.linear1(x))))


class TransformerEncoderLayer(Module):
    """Self-attention, then two Linear layers. Each part's result is added to its input.

    A LayerNorm follows each sum or, with `norm_first`, precedes each part. `activation` is "relu", "gelu", a
    module or a function. Shapes and masks are those of MultiheadAttention, and memory is linear in length.
    """

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
    ) -> None:
        width, hidden = count("d_model", d_model), count("dim_feedforward", dim_feedforward)
        self.self_attn = MultiheadAttention(
            width, count("nhead", nhead), dropout, bias, batch_first=batch_first
        )
        self.linear1, self.dropout = Linear(width, hidden, bias), Dropout(dropout)
        self.linear2, self.norm_first = Linear(hidden, width, bias), norm_first
        self.norm1, self.norm2 = (LayerNorm(width, layer_norm_eps, bias=bias) for _ in "12")
        self.dropout1, self.dropout2 = Dropout(dropout), Dropout(dropout)
        self.activation = _as_activation(activation)

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Any:
        expect_tensor("src", src)
        x = self.norm1(src) if self.norm_first else src
        attended, _ = self.self_attn(
            x, x, x, src_key_padding_mask, need_weights=False, attn_mask=src_mask, is_causal=is_causal
        )
        x = src + self.dropout1(attended)
        if self.norm_first:
            return x + self.dropout2(_feed_forward(self, self.norm2(x)))
        x = self.norm1(x)
        return self.norm2(x + self.dropout2(_feed_forward(self, x)))


class TransformerEncoder(Module):
    """`num_layers` copies of `encoder_layer`, which all start from its weights, and then `norm` if given.

    `enable_nested_tensor` and `mask_check` are hints for a way to skip padding that only PyTorch has. Padded
    positions are always computed, as PyTorch computes them in training.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        _expect_modules(encoder_layer=encoder_layer, norm=norm or Module())
        self.num_layers = count("num_layers", num_layers)
        self.layers, self.norm = ModuleList(copy.deepcopy(encoder_layer) for _ in range(num_layers)), norm

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Any:
        for layer in self.layers:
            src = layer(
                src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal)
            )
        return src if self.norm is None else self.norm(src)


class TransformerDecoderLayer(Module):
    """As TransformerEncoderLayer, with attention to `memory` between self-attention and the Linear layers."""

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
    ) -> None:
        width, hidden = count("d_model", d_model), count("dim_feedforward", dim_feedforward)
        self.self_attn, self.multihead_attn = (
            MultiheadAttention(width, count("nhead", nhead), dropout, bias, batch_first=batch_first)
            for _ in "12"
        )
        self.linear1, self.dropout = Linear(width, hidden, bias), Dropout(dropout)
        self.linear2, self.norm_first = Linear(hidden, width, bias), norm_first
        self.norm1, self.norm2, self.norm3 = (LayerNorm(width, layer_norm_eps, bias=bias) for _ in "123")
        self.dropout1, self.dropout2, self.dropout3 = (Dropout(dropout) for _ in "123")
        self.activation = _as_activation(activation)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Any:
        expect_tensor("tgt", tgt)
        expect_tensor("memory", memory)

        def to_itself(x: Tensor) -> Any:
            return self.self_attn(x, x, x, tgt_key_padding_mask, False, tgt_mask, is_causal=tgt_is_causal)[0]

        def to_memory(x: Tensor) -> Any:
            return self.multihead_attn(
                x, memory, memory, memory_key_padding_mask, False, memory_mask, is_causal=memory_is_causal
            )[0]

        x = tgt
        for part, dropout, norm in (
            (to_itself, self.dropout1, self.norm1),
            (to_memory, self.dropout2, self.norm2),
            (partial(_feed_forward, self), self.dropout3, self.norm3),
        ):
            x = x + dropout(part(norm(x))) if self.norm_first else norm(x + dropout(part(x)))
        return x


class TransformerDecoder(Module):
    """`num_layers` copies of `decoder_layer`, which all start from its weights, and then `norm` if given."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        _expect_modules(decoder_layer=decoder_layer, norm=norm or Module())
        self.num_layers = count("num_layers", num_layers)
        self.layers, self.norm = ModuleList(copy.deepcopy(decoder_layer) for _ in range(num_layers)), norm

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        for layer in self.layers:
            tgt = layer(
                tgt,
                memory,
                tgt_mask=tgt_mask,
                memory_mask=memory_mask,
                tgt_key_padding_mask=tgt_key_padding_mask,
                memory_key_padding_mask=memory_key_padding_mask,
                tgt_is_causal=bool(tgt_is_causal),
                memory_is_causal=memory_is_causal,
            )
        return tgt if self.norm is None else self.norm(tgt)


class Transformer(Module):
    """A TransformerEncoder of `src`, and a TransformerDecoder of `tgt` that attends to its result.

    Each ends in a LayerNorm. All matrices start as `init.xavier_uniform_`, those of custom parts too.
    """

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
    ) -> None:
        sizes = d_model, nhead, dim_feedforward
        settings = *sizes, dropout, activation, layer_norm_eps, batch_first, norm_first, bias
        norm = partial(LayerNorm, d_model, layer_norm_eps, bias=bias)
        encoder, decoder = custom_encoder, custom_decoder
        if encoder is None:
            encoder = TransformerEncoder(TransformerEncoderLayer(*settings), num_encoder_layers, norm())
        if decoder is None:
            decoder = TransformerDecoder(TransformerDecoderLayer(*settings), num_decoder_layers, norm())
        _expect_modules(custom_encoder=encoder, custom_decoder=decoder)
        self.encoder, self.decoder = encoder, decoder
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        for parameter in self.parameters():
            if parameter.ndim > 1:
                xavier_uniform_(parameter)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        memory = self.encoder(
            src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
        )
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

    @staticmethod
    def generate_square_subsequent_mask(sz: int, *, driver: Driver | None = None) -> Tensor:
        """(sz, sz) float32: −infinity above the diagonal, else 0. `tgt_is_causal=True` needs no mask."""
        places = arange(count("sz", sz, least=0), driver=driver)
        return additive(places[:, None] < places, FLOAT32)
