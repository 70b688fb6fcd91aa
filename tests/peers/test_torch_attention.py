"""Attention, the transformer's encoder and the vision transformer against PyTorch."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import models
from puzzlelib import modules as nn
from puzzlelib.opencl.dtypes import FLOAT16
from tests.autograd.oracle import normal
from tests.peers.comparison import compare, compare_parameter_gradients, share_random_weights

pytestmark = pytest.mark.full
BATCH, QUERIES, KEYS, WIDTH, HEADS = 3, 67, 70, 24, 2
PADDING = np.arange(KEYS) >= np.array([[KEYS], [1], [65]])


def later(queries, keys):
    return np.triu(np.ones((queries, keys), bool), 1)


def both(torch, name, *args, **settings):
    ours, peer = (getattr(library, name)(*args, **settings) for library in (nn, torch.nn))
    share_random_weights(torch, ours, peer)
    return ours, peer


def given(put, options):
    return {key: put(value) if isinstance(value, np.ndarray) else value for key, value in options.items()}


def compare_layers(torch, ours, peer, arrays, options, order=None, peer_options=None):
    def call(layer, options):
        return lambda *xs: layer(*(xs[place] for place in order or range(len(xs))), **options)

    theirs = given(torch.tensor, options | (peer_options or {}))
    compare(torch, call(ours, given(pz.to_device, options)), call(peer, theirs), *arrays)
    compare_parameter_gradients(ours, peer)


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {}),
        ({"bias": False}, {"key_padding_mask": PADDING, "attn_mask": later(QUERIES, KEYS)}),
        ({"kdim": 5, "vdim": 7}, {"average_attn_weights": False}),
        ({"add_bias_kv": True, "add_zero_attn": True}, {"key_padding_mask": PADDING}),
    ],
)
def test_cross_attention(driver, torch, settings, options, need_weights):
    ours, peer = both(torch, "MultiheadAttention", WIDTH, HEADS, **settings)
    arrays = (
        normal(QUERIES, BATCH, WIDTH),
        normal(KEYS, BATCH, ours.kdim),
        normal(KEYS, BATCH, ours.vdim, seed=1),
    )
    compare_layers(torch, ours, peer, arrays, options | {"need_weights": need_weights})


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("batch", [(BATCH,), ()])
@pytest.mark.parametrize("order", [(0, 0, 0), (0, 1, 1)])
def test_shared_inputs_and_a_causal_mask(driver, torch, order, batch, need_weights):
    ours, peer = both(torch, "MultiheadAttention", WIDTH, HEADS, batch_first=True)
    arrays = [normal(*batch, KEYS, WIDTH, seed=seed) for seed in set(order)]
    options = {"is_causal": True, "need_weights": need_weights}
    compare_layers(torch, ours, peer, arrays, options, order, {"attn_mask": later(KEYS, KEYS)})


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("heads", [(), (BATCH * HEADS,)])
def test_learned_masks(driver, torch, heads, need_weights):
    def call(layer):
        return lambda x, padding, mask: layer(x, x, x, padding, need_weights, mask)

    layers = both(torch, "MultiheadAttention", WIDTH, HEADS)
    compare(
        torch, *map(call, layers), normal(KEYS, BATCH, WIDTH), normal(BATCH, KEYS), normal(*heads, KEYS, KEYS)
    )


@pytest.mark.parametrize(
    "settings", [{}, {"norm_first": True, "activation": "gelu", "layer_norm_eps": 0.1, "bias": False}]
)
def test_an_encoder(driver, torch, settings):
    def build(library):
        layer = library.TransformerEncoderLayer(WIDTH, HEADS, 31, 0, batch_first=True, **settings)
        return library.TransformerEncoder(layer, 2, library.LayerNorm(WIDTH), enable_nested_tensor=False)

    ours, peer = build(nn), build(torch.nn)
    share_random_weights(torch, ours, peer)
    options = {"mask": later(KEYS, KEYS), "src_key_padding_mask": PADDING}
    compare_layers(torch, ours, peer, [normal(BATCH, KEYS, WIDTH)], options)


def test_a_vision_transformer(driver, torch):
    """Its blocks are PyTorch's pre-norm encoder layers under other names."""
    ours = models.vit(5, image_size=12, patch_size=4, width=WIDTH, depth=2, num_heads=HEADS)
    weights = {
        key: 0.3 * normal(*x.shape, seed=seed) for seed, (key, x) in enumerate(ours.state_dict().items())
    }
    ours.load_state_dict(weights)
    weights, functions = {key: torch.tensor(x).double() for key, x in weights.items()}, torch.nn.functional
    names = {"self_attn.in_proj_": "attn.qkv.", "self_attn.out_": "attn.", "linear": "mlp.fc"}
    layer = torch.nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, 0, "gelu", 1e-6, True, True).double()

    def renamed(key):
        return next((key.replace(old, new) for old, new in names.items() if old in key), key)

    def pair(name):
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def peer(x):
        patches = functions.conv2d(x, *pair("patch_embed.proj"), 4).flatten(2).mT
        tokens = torch.cat([weights["cls_token"].expand(len(x), 1, -1), patches], 1) + weights["pos_embed"]
        for block in range(2):
            own = {key: weights[f"blocks.{block}.{renamed(key)}"] for key in layer.state_dict()}
            tokens = torch.func.functional_call(layer, own, tokens)
        return functions.linear(
            functions.layer_norm(tokens, [WIDTH], *pair("norm"), 1e-6)[:, 0], *pair("head")
        )

    compare(torch, ours, peer, normal(BATCH, 3, 12, 12))


@pytest.mark.parametrize(
    ("queries", "key_heads", "causal"),
    [
        (1, 2, None),
        (3, 1, "upper_left"),
        (3, 1, "lower_right"),
        (QUERIES, 3, None),
        (QUERIES, 2, "lower_right"),
    ],
)
def test_grouped_queries_and_a_cache(driver, torch, queries, key_heads, causal):
    from torch.nn.attention import bias

    class Attend(pz.Function):
        @staticmethod
        def forward(ctx, *operands):
            offset = KEYS - queries if causal == "lower_right" else 0
            y, saved = pz.kernels.attention(
                *operands, is_causal=bool(causal), causal_offset=offset, enable_gqa=True
            )
            ctx.arguments = *operands, y, saved
            return y

        @staticmethod
        def backward(ctx, dy):
            return pz.kernels.attention_backward(dy, *ctx.arguments)

    def peer(*operands):
        mask = getattr(bias, f"causal_{causal}")(queries, KEYS) if causal else None
        return torch.nn.functional.scaled_dot_product_attention(*operands, mask, enable_gqa=True)

    shared = (normal(BATCH, key_heads, KEYS, 12, seed=seed) for seed in (1, 2))
    compare(torch, Attend.apply, peer, normal(BATCH, 6, queries, 12), *shared)


@pytest.mark.parametrize("matrix_driver", ["dot2"], indirect=True)
def test_rounded_factors_lose_no_more_than_in_flash_attention(matrix_driver, torch):
    """Every matrix path rounds at the same places."""
    from torch.nn.attention import SDPBackend, sdpa_kernel

    dy, *operands = (normal(1, 2, 200, 40, seed=seed).astype(FLOAT16) for seed in range(4))

    def peer(dtype):
        leaves = [torch.tensor(x, dtype=dtype, requires_grad=True) for x in operands]
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            y = torch.nn.functional.scaled_dot_product_attention(*leaves, is_causal=True)
        y.backward(torch.tensor(dy, dtype=dtype))
        return [x.detach().double().numpy() for x in (y, *(leaf.grad for leaf in leaves))]

    given = list(map(pz.to_device, operands))
    y, saved = pz.kernels.attention(*given, is_causal=True)
    ours = y, *pz.kernels.attention_backward(pz.to_device(dy), *given, y, saved)
    for own, theirs, exact in zip(ours, peer(torch.float16), peer(torch.float64), strict=True):
        assert np.linalg.norm(own.get() - exact) < 1.2 * np.linalg.norm(theirs - exact)
