"""`functional`, `init`, and the layers that came with them, against PyTorch."""

import inspect
import math

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import functional as F
from puzzlelib import modules as nn
from tests.autograd.oracle import assert_close, assert_same, normal
from tests.peers.comparison import compare, compare_parameter_gradients, share_random_weights

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("any_driver")]
EMPTY = inspect.Parameter.empty


def parameters(function):
    listed = inspect.signature(function).parameters.values()
    return [(each.name, each.default, each.kind == each.KEYWORD_ONLY) for each in listed]


def parameters_in_torch(torch, name):
    """Functions that are written in C++ have a schema in the place of a signature."""
    function = getattr(torch.nn.functional, f"{name}_with_indices", getattr(torch.nn.functional, name))
    if inspect.isfunction(function):
        return parameters(function)

    def default(argument):
        value = argument.default_value if argument.has_default_value() else EMPTY
        return next(iter(value), None) if isinstance(value, list) else value

    overloads = getattr(torch.ops.aten, name.replace("logsigmoid", "log_sigmoid"))
    schema = (overloads.default if "default" in overloads.overloads() else overloads.input)._schema
    return [
        (each.name.replace("self", "input"), default(each), each.kwarg_only and name != "gelu")
        for each in schema.arguments
    ]


def test_functions_have_pytorchs_signatures(torch):
    added = {"scaled_dot_product_attention": [("causal_offset", 0, True)]}
    for name in F.__all__:
        assert parameters(getattr(F, name)) == parameters_in_torch(torch, name) + added.get(name, []), name
    for name in nn.init.__all__:
        assert parameters(getattr(nn.init, name)) == parameters(getattr(torch.nn.init, name)), name


ACTIVATIONS = {
    **dict.fromkeys(["SELU", "Mish", "Hardsigmoid", "Hardswish", "LogSigmoid", "Softsign", "Tanhshrink"], ()),
    **{"CELU": (0.7,), "Hardshrink": (), "Softshrink": (1.5,), "Threshold": (0.5, -2.0), "Softmin": (1,)},
    "GLU": (0,),
}
SEQUENCES = "RNNCell LSTMCell GRUCell Transformer TransformerDecoder TransformerDecoderLayer"


def test_layers_have_pytorchs_signatures(torch):
    def comparable(function):
        return [
            (name, "relu" if default is torch.nn.functional.relu else default)
            for name, default, _ in parameters(function)
            if name not in ("device", "dtype")
        ]

    others = [*SEQUENCES.split(), "PixelShuffle", "PixelUnshuffle", "ModuleDict", "ParameterList"]
    for name in {*ACTIVATIONS, *others} - {"Softmin", "LogSigmoid", "Softsign", "Tanhshrink"}:
        assert comparable(getattr(nn, name)) == comparable(getattr(torch.nn, name)), name
    for name in SEQUENCES.split():
        assert comparable(getattr(nn, name).forward) == comparable(getattr(torch.nn, name).forward), name


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation(torch, name):
    ours, peer = (getattr(library, name)(*ACTIVATIONS[name]) for library in (nn, torch.nn))
    x = 2 * normal(4, 9)
    x[1] = -3, 3, 0, 0.5, -0.5, 1.5, -1.5, 21, -21  # the corners
    compare(torch, ours, peer, x)
    x[2, :4] = 1e4, -1e4, 90, -90
    compare(torch, ours, peer, x)
    assert np.isnan(ours(pz.full((4, 9), math.nan)).get()).all()


def call(name, *shapes, wide=False, **settings):
    """With a Tensor of each shape in front."""
    marks = [pytest.mark.sweep] * wide
    return pytest.param(name, shapes, settings, id=f"{name}-{shapes[0]}-{list(settings)}", marks=marks)


IMAGES, LABELS, SIGNS = (2, 4, 6, 6), np.array([2, 0, 1, 2]), np.sign(normal(4, 3)).astype(np.int64)
VARIANCES = 1 + abs(normal(4))
CALLS = [
    call("linear", (2, 3, 5), (4, 5), (4,)),
    call("conv2d", IMAGES, (6, 2, 3, 2), (6,), stride=[2, 1], padding=[1, 0], groups=2),
    call("conv2d", IMAGES[1:], (3, 4, 3, 3), padding="same", dilation=2, wide=True),
    call("conv1d", (2, 3, 9), (4, 3, 3), padding="valid", stride=2, wide=True),
    call("conv3d", (1, 2, 4, 4, 4), (3, 2, 2, 2, 2), padding=(1,), wide=True),
    call("conv_transpose2d", IMAGES, (4, 3, 3, 2), (6,), stride=2, padding=1, output_padding=1, groups=2),
    call("conv_transpose1d", (3, 9), (3, 4, 3), dilation=2, wide=True),
    call("conv_transpose3d", (1, 2, 3, 3, 3), (2, 3, 2, 2, 2), wide=True),
    call("max_pool2d", IMAGES, kernel_size=3, stride=2, ceil_mode=True),
    call("avg_pool2d", IMAGES, kernel_size=2),
    call("adaptive_avg_pool2d", IMAGES, output_size=(None, 4)),
    *(
        call(f"{kind}_pool{rank}d", (3, *(6,) * rank), wide=True, **settings)
        for rank in (1, 2, 3)
        for kind, settings in {
            "max": {"kernel_size": 2, "dilation": 2, "padding": 1},
            "avg": {"kernel_size": 3, "padding": 1, "count_include_pad": False},
            "adaptive_max": {"output_size": 4},
            "adaptive_avg": {"output_size": 4},
        }.items()
    ),
    call("batch_norm", IMAGES, running_mean=normal(4), running_var=VARIANCES, weight=VARIANCES, eps=0.1),
    call("batch_norm", IMAGES, running_mean=None, running_var=None, bias=normal(4), training=True, wide=True),
    call("instance_norm", IMAGES, weight=VARIANCES, bias=normal(4)),
    call("instance_norm", IMAGES, running_mean=normal(4), running_var=VARIANCES, use_input_stats=False),
    call("group_norm", IMAGES, num_groups=2, weight=VARIANCES, bias=normal(4)),
    call("layer_norm", (3, 4), normalized_shape=[4], weight=VARIANCES, bias=normal(4)),
    call("rms_norm", (3, 4), normalized_shape=[4], weight=VARIANCES, eps=0.1),
    call("local_response_norm", IMAGES, size=2, alpha=0.5, wide=True),
    call("interpolate", IMAGES, scale_factor=1.5, mode="bilinear", align_corners=True),
    call("pad", IMAGES, pad=(1, 2, 0, 3), mode="reflect", wide=True),
    call("pad", (2, 3, 2, 3, 2, 3), pad=(1, 0, 0, 2, -1, 1, 2, 0, 0, -1, 1, 1), value=2.5),
    call("pixel_shuffle", (2, 3, 8, 3, 5), upscale_factor=2),
    call("pixel_unshuffle", (2, 6, 9), downscale_factor=3),
    *(call("normalize", (4, 3, 5), p=p, wide=p != 2) for p in (1, 2, 2.5, math.inf)),
    call("normalize", (4, 3, 5), dim=(0, -1), eps=4.5),
    call("cosine_similarity", (4, 1, 5), (3, 5), dim=-1),
    call("cosine_similarity", (4, 3, 5), x2=normal(5), wide=True),
    call("cosine_similarity", (4, 3), x2=normal(4, 1), wide=True),
    call("pairwise_distance", (4, 5), (5,), p=3, keepdim=True),
    *(call(name, (4, 9)) for name in ("relu", "relu6", "hardtanh", "leaky_relu", "elu", "celu", "softplus")),
    *(call(name, (4, 9)) for name in ("gelu", "silu", "sigmoid", "tanh")),
    call("glu", (9, 4)),
    *(call(name, (4, 9), dim=0) for name in ("softmax", "log_softmax")),
    call("prelu", (4, 9), (9,), wide=True),
    call("dropout", (4, 9), training=False),
    call("cross_entropy", (4, 3), target=LABELS, weight=VARIANCES[:3], ignore_index=1, label_smoothing=0.1),
    call("nll_loss", (4, 3), target=LABELS, reduction="sum"),
    *(call(name, (4, 3), (4, 3), reduction="none") for name in ("mse_loss", "l1_loss")),
    call("smooth_l1_loss", (4, 3), (4, 3), beta=0.5),
    call("kl_div", (4, 3), (4, 3), reduction="batchmean", log_target=True),
    call("binary_cross_entropy_with_logits", (3, 4), (3, 4), weight=VARIANCES, pos_weight=1 / VARIANCES),
    call("hinge_embedding_loss", (4, 3), target=SIGNS, margin=0.3),
    call("triplet_margin_loss", (4, 5), (4, 5), (4, 5), p=3, swap=True, reduction="sum"),
]


def given(put, settings):
    return {key: put(value) if isinstance(value, np.ndarray) else value for key, value in settings.items()}


def in_torch(torch):
    return lambda array: torch.tensor(array.astype(np.float64) if array.dtype.kind == "f" else array)


@pytest.mark.parametrize(("name", "shapes", "settings"), CALLS)
def test_function(torch, name, shapes, settings):
    compare(
        torch,
        lambda *xs: getattr(F, name)(*xs, **given(pz.to_device, settings)),
        lambda *xs: getattr(torch.nn.functional, name)(*xs, **given(in_torch(torch), settings)),
        *(normal(*shape, seed=seed) for seed, shape in enumerate(shapes)),
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda F, put, x: F.embedding(put(np.array([[1, 5], [5, 0]])), x.reshape(-1, 6)[:6], -1),
        lambda F, put, x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2),
        lambda F, put, x: F.ctc_loss(F.log_softmax(x[0], 2), put(np.ones((6, 2), int)), (4,) * 6, (2,) * 6),
        lambda F, put, x: F.normalize(x * put(np.float32([0, 1]).reshape(2, 1, 1, 1))),
    ],
    ids=["embedding", "max_unpool2d", "ctc_loss", "normalize of zeros"],
)
def test_function_of_other_results(torch, function):
    peer = torch.nn.functional
    ours, theirs = lambda x: function(F, pz.to_device, x), lambda x: function(peer, in_torch(torch), x)
    compare(torch, ours, theirs, normal(*IMAGES))


QUERIES, KEYS, HEAD = 11, 13, 8
ALLOWED = normal(2, 1, QUERIES, KEYS) > 0
ALLOWED[0, 0, 3] = False  # a query that sees no key


@pytest.mark.parametrize(
    ("query", "key", "settings"),
    [
        ((2, 4), (2, 4), {"is_causal": True, "scale": 0.6}),
        ((2, 4), (2, 2), {"enable_gqa": True, "attn_mask": ALLOWED}),
        ((2, 4), (1, 1), {"attn_mask": normal(1, KEYS)}),
        ((2, 1), (4,), {}),
        ((4,), (2,), {"enable_gqa": True}),
        ((), (), {}),
        ((3, 2, 4), (1, 2, 4), {"attn_mask": ALLOWED}),
    ],
)
def test_attention(torch, query, key, settings):
    peer = torch.nn.functional.scaled_dot_product_attention
    compare(
        torch,
        lambda *xs: F.scaled_dot_product_attention(*xs, **given(pz.to_device, settings)),
        lambda *xs: peer(*xs, **given(in_torch(torch), settings)),
        *(normal(*query, QUERIES, HEAD), normal(*key, KEYS, HEAD), normal(*key, KEYS, HEAD, seed=1)),
    )


@pytest.mark.parametrize("queries", [1, QUERIES])
def test_attention_with_a_cache_a_learned_mask_and_transposed_heads(driver, torch, queries):
    offset = KEYS - queries
    hidden = torch.full((queries, KEYS), -math.inf).triu(offset + 1)

    def attend(library, mask, *projections, **settings):
        heads = (x.swapaxes(1, 2) for x in projections)
        return library.scaled_dot_product_attention(*heads, mask, enable_gqa=True, **settings).swapaxes(1, 2)

    compare(
        torch,
        lambda mask, *xs: attend(F, mask, *xs, is_causal=True, causal_offset=offset),
        lambda mask, *xs: attend(torch.nn.functional, mask + hidden, *xs),
        *(normal(4, queries, KEYS), normal(2, queries, 4, HEAD)),
        *(normal(2, KEYS, 2, HEAD), normal(2, KEYS, 2, HEAD, seed=1)),
    )


@pytest.mark.parametrize("separate", [False, True])
def test_multi_head_attention_forward(torch, separate):
    def attend(library):
        def function(x, memory, weight, bias, out):
            names, parts = ("q_proj_weight", "k_proj_weight", "v_proj_weight"), weight.reshape(3, 16, 16)
            return library.multi_head_attention_forward(
                *(x, memory, memory, 16, 2, weight, bias, None, None, False, 0.5, out, bias[:16], False),
                need_weights=separate,
                use_separate_proj_weight=separate,
                **dict(zip(names, parts, strict=True)),
            )

        return function

    arrays = normal(5, 3, 16), normal(7, 3, 16), normal(48, 16) / 4, normal(48), normal(16, 16)
    compare(torch, attend(F), attend(torch.nn.functional), *arrays)


def both(torch, name, *args, **settings):
    ours, peer = (getattr(library, name)(*args, **settings) for library in (nn, torch.nn))
    share_random_weights(torch, ours, peer)
    return ours, peer


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize(
    "settings", [{}, {"batch_first": True, "norm_first": True, "bias": False, "activation": "gelu"}]
)
def test_transformer(torch, settings):
    ours, peer = both(torch, "Transformer", 16, 2, 1, 2, 20, 0.0, **settings)
    order = (1, 0, 2) if settings else (0, 1, 2)
    padding = np.arange(KEYS) >= np.array([[KEYS], [1], [6]])
    masks = {"src_key_padding_mask": padding, "memory_key_padding_mask": padding}
    masks |= {"memory_mask": (normal(QUERIES, KEYS) > 1) & (np.arange(KEYS) > 0)}
    masks |= {"tgt_key_padding_mask": padding[:, :QUERIES]}
    causal = peer.generate_square_subsequent_mask(QUERIES)
    assert_same(ours.generate_square_subsequent_mask(QUERIES), causal.numpy())
    compare(
        torch,
        lambda *xs: ours(*xs, tgt_is_causal=True, **given(pz.to_device, masks)),
        lambda *xs: peer(*xs, tgt_mask=causal.isinf(), **given(torch.tensor, masks)),
        *(normal(length, 3, 16).transpose(order).copy() for length in (KEYS, QUERIES)),
    )
    compare_parameter_gradients(ours, peer)


@pytest.mark.parametrize("batch", [(3,), ()])
@pytest.mark.parametrize(
    ("name", "settings"),
    [("RNNCell", {"nonlinearity": "relu"}), ("RNNCell", {"bias": False}), ("GRUCell", {}), ("LSTMCell", {})],
)
def test_cell(torch, name, settings, batch):
    ours, peer = both(torch, name, 5, 7, **settings)
    assert repr(ours) == repr(peer)
    compare(
        torch,
        *(lambda x, cell=cell: cell(x[2], cell(x[1], cell(x[0]))) for cell in (ours, peer)),
        normal(3, *batch, 5),
    )
    compare_parameter_gradients(ours, peer)


def test_containers_have_pytorchs_keys(torch):
    def make(library, ones):
        heads = library.ModuleDict({"b": library.Linear(2, 3), "a": library.LayerNorm(2)})
        heads["scales"] = library.ParameterList([ones(2), library.Parameter(ones(3))]).append(ones(1))
        return heads

    ours, peer = make(nn, pz.ones), make(torch.nn, torch.ones)
    assert list(ours.state_dict()) == list(peer.state_dict())
    share_random_weights(torch, ours, peer)
    assert_close(ours["scales"][1], peer["scales"][1].detach().numpy())


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("uniform_", {"a": -3, "b": 1}),
        ("normal_", {"mean": 2, "std": 3}),
        ("trunc_normal_", {"std": 0.02}),
        ("trunc_normal_", {"mean": 1, "std": 2, "a": 0, "b": 7}),
        ("xavier_uniform_", {"gain": 2}),
        ("xavier_normal_", {}),
        ("kaiming_uniform_", {"a": math.sqrt(5)}),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "tanh"}),
        ("orthogonal_", {"gain": 3}),
    ],
)
def test_init_draws_from_pytorchs_distribution(torch, name, settings):
    torch.manual_seed(0)
    shape = 100, 40, 5, 5
    ours = getattr(nn.init, name)(pz.empty(shape), **settings).get().ravel()
    peer = np.sort(getattr(torch.nn.init, name)(torch.empty(shape), **settings).numpy().ravel())
    gaps = np.searchsorted(peer, np.sort(ours)) - np.arange(ours.size)
    assert np.isfinite(ours).all()
    assert abs(gaps).max() / ours.size < 0.01  # Kolmogorov and Smirnov's, at a level of 1e-4


def test_init_without_chance(torch):
    for name, shape, *settings in [
        ("eye_", (3, 5)),
        ("eye_", (5, 3)),
        ("dirac_", (6, 2, 3, 4), 2),
        ("dirac_", (2, 3, 5)),
        ("dirac_", (4, 4, 3, 1, 2), 2),
        ("constant_", (), 0.3),
    ]:
        expected = getattr(torch.nn.init, name)(torch.empty(shape), *settings).numpy()
        assert_same(getattr(nn.init, name)(pz.empty(shape), *settings), expected)
    for arguments in [("conv_transpose2d",), ("sigmoid",), ("tanh",), ("relu",), ("selu",), ("leaky_relu",)]:
        assert nn.init.calculate_gain(*arguments) == torch.nn.init.calculate_gain(*arguments)
