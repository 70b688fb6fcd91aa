"""What PyTorch cannot judge: refusals, launches, other types, replay and export."""

import math
import pickle
import re

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import functional as F
from puzzlelib import modules as nn
from tests.autograd.oracle import assert_close, assert_same, leaf, normal
from tests.compiler.conftest import replays  # noqa: F401
from tests.compiler.twins import Net

pytestmark = pytest.mark.usefixtures("any_driver")
attention, e = F.scaled_dot_product_attention, pz.empty

MISTAKES = {
    "dim must be given": lambda: F.softmax(e(3)),
    "size_average is not supported": lambda: F.cross_entropy(e((2, 3)), [0, 1], None, False),
    "reduce is not supported": lambda: F.mse_loss(e(3), e(3), reduce=False),
    "weight is not supported": lambda: F.l1_loss(e(3), e(3), weight=e(3)),
    "out is not supported": lambda: F.normalize(e((2, 3)), out=e((2, 3))),
    "antialias is not supported": lambda: F.interpolate(e((1, 1, 4)), 2, antialias=True),
    "got 'cubic'": lambda: F.interpolate(e((1, 1, 4, 4)), 2, mode="cubic"),
    "max_norm=1": lambda: F.embedding([0], e((2, 3)), max_norm=1),
    "index 2 is out of range": lambda: F.embedding([2], e((2, 3))),
    "label 3 is out of range": lambda: F.nll_loss(e((1, 3)), [3]),
    "got 'all'": lambda: F.triplet_margin_loss(e(3), e(3), e(3), reduction="all"),
    "(out_features, in_features)": lambda: F.linear(e(3), e(3)),
    "weight must be a Tensor": lambda: F.linear(e(3), np.ones((3, 3))),
    "bias must have shape (2,)": lambda: F.conv_transpose1d(e((1, 3, 4)), e((3, 2, 1)), e(1)),
    "weight must have 4 axes": lambda: F.conv_transpose2d(e((1, 3, 4, 4)), e((3, 2, 1))),
    "'same' at stride 2": lambda: F.conv1d(e((1, 3, 4)), e((2, 3, 1)), stride=2, padding="same"),
    "padding must be an integer of at least 0": lambda: F.conv1d(e((3, 4)), e((2, 3, 1)), padding=(1, 1)),
    "(batch, channels, height, width)": lambda: F.max_pool2d(e((4, 4)), 2),
    "output_size must be": lambda: F.adaptive_avg_pool2d(e((1, 4, 4)), (1, 2, 3)),
    "momentum must be a number": lambda: F.batch_norm(e((2, 3)), e(3), e(3), momentum=None),
    "between 0 and 1": lambda: F.dropout(e(3), 2, training=False),
    "pair for each of the last axes": lambda: F.pad(e((2, 2, 2)), (1,) * 8),
    "a multiple of 4 channels": lambda: F.pixel_shuffle(e((6, 2, 2)), 2),
    "multiples of 2 pixels": lambda: F.pixel_unshuffle(e((1, 4, 3)), 2),
    "eps must be 0 or more": lambda: F.normalize(e((2, 3)), eps=-1),
    "do not broadcast": lambda: F.cosine_similarity(e((2, 3)), e((2, 4))),
    "2 equal parts": lambda: F.glu(e((2, 3))),
    "alpha must be above 0": lambda: F.celu(e(3), 0),
    "pass enable_gqa=True": lambda: attention(e((4, 3, 8)), e((2, 3, 8)), e((2, 3, 8))),
    "needs is_causal=True": lambda: attention(e((3, 8)), e((3, 8)), e((3, 8)), causal_offset=1),
    "(..., length, head_dim)": lambda: attention(e(8), e((3, 8)), e((3, 8))),
    "bool or float Tensor": lambda: attention(e((3, 8)), e((3, 8)), e((3, 8)), e((3, 3), np.int32)),
    "scores' shape": lambda: attention(e((3, 8)), e((3, 8)), e((3, 8)), e((3, 4))),
    "in_proj_weight must have shape (12, 4)": lambda: F.multi_head_attention_forward(
        *[e((3, 4))] * 3, 4, 2, e((4, 4)), None, None, None, False, 0.0, e((4, 4)), None
    ),
}


@pytest.mark.parametrize("text", MISTAKES)
def test_a_mistake_is_named(text):
    with pytest.raises(pz.PuzzleError, match=re.escape(text)):
        MISTAKES[text]()


def test_every_function_has_a_docstring_and_survives_pickling():
    for name in F.__all__:
        function = getattr(F, name)
        assert function.__doc__ and pickle.loads(pickle.dumps(function)) is function, name


def kernels_of(work):
    with pz.profile() as profile:
        work()
    return [launch.kernel for launch in profile.launches]


def test_activations_fuse_in_both_passes():
    net = pz.compile(nn.Sequential(nn.Mish(), nn.Hardswish(), nn.SELU(), nn.Hardsigmoid()))
    x, dy = pz.to_device(normal(4, 9)), pz.ones((4, 9))
    assert len(kernels_of(lambda: net(x))) == len(kernels_of(lambda: net.backward(dy))) == 1


def reference_attention(query, key, value, offset):
    key, value = (np.repeat(x, query.shape[1] // x.shape[1], 1) for x in (key, value))
    scores = query.astype(np.float64) @ key.swapaxes(2, 3) / math.sqrt(query.shape[3])
    weights = np.exp(scores) * np.tri(*scores.shape[2:], offset)
    return weights / weights.sum(3, keepdims=True) @ value


def test_decoding_reads_a_cache_in_place_and_is_replayed(replays):  # noqa: F811
    def step(net, query, cache, position):
        known = cache[:, :, : position + 1]
        return attention(query, known, known, is_causal=True, enable_gqa=True, causal_offset=position)

    query, cache, net = normal(2, 4, 1, 8), normal(2, 2, 40, 8), pz.compile(Net(step), replay=True)
    tensors = pz.to_device(query), pz.to_device(cache)
    assert len(kernels_of(lambda: step(None, *tensors, 5))) == 1
    with pz.no_grad():
        for position in range(17, 30):
            assert_close(net(*tensors, position), reference_attention(query, cache, cache, position))
    assert len(replays) >= 8


@pytest.mark.full
def test_attention_drops_the_same_weights_in_both_passes():
    query, value = pz.to_device(normal(1, 2, 8, 8)), leaf(np.tile(np.eye(8, dtype=np.float32), (1, 2, 1, 1)))
    weights, dy = attention(query, query, value, dropout_p=0.5), normal(1, 2, 8, 8, seed=1)
    weights.backward(pz.to_device(dy))
    assert 0.3 < np.mean(weights.get() == 0) < 0.7
    assert_close(value.grad, weights.get().swapaxes(2, 3) @ dy)


def everything(net, x):
    y = F.pixel_unshuffle(F.pixel_shuffle(F.mish(F.conv2d(x, net.weights[0], padding="same")), 2), 2)
    y = attention(y, y, y, y[:, :1] > -0.2, is_causal=True)
    y = F.dropout(F.normalize(F.layer_norm(y, [4], net.weights[1]), dim=-1), 0.1, net.training)
    return F.cosine_similarity(y[:, :1], x, 3).mean(2)


def net_of_everything():
    pz.manual_seed(0)
    return Net(everything, weights=nn.ParameterList(map(pz.to_device, (normal(4, 4, 1, 1), normal(4)))))


@pytest.mark.sweep
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_replayed_step_equals_a_traced_one(replays, precision):  # noqa: F811
    def losses(replay):
        net = net_of_everything()
        optimizer = optim.SGD(net.parameters(), 0.1)
        trainer = pz.Trainer(net, F.cross_entropy, optimizer, replay=replay, precision=precision)
        return [float(trainer.step(normal(2, 4, 4, 4, seed=seed % 2), pz.arange(2))) for seed in range(6)]

    traced = losses(False)
    assert losses(True) == traced and np.isfinite(traced).all()
    assert len(replays) >= 3


@pytest.mark.full
def test_a_function_as_the_activation_is_no_code_of_the_users(replays):  # noqa: F811
    net = nn.TransformerEncoderLayer(8, 1, 8, activation=F.relu)
    trainer = pz.Trainer(net.requires_grad_(False), F.mse_loss, optim.SGD(net.parameters()))
    x = normal(3, 2, 8)
    for _ in range(4):
        trainer.predict(x)
    assert replays


@pytest.mark.sweep
@pytest.mark.parametrize("dtype", [np.float16, pz.bfloat16, np.float64])
def test_other_float_types(dtype):
    net, x = net_of_everything().eval(), normal(2, 4, 4, 4).astype(dtype)
    expected = net._convert(np.dtype(dtype)).float()(pz.to_device(x, np.float32)).get()
    y = net._convert(np.dtype(dtype))(pz.to_device(x))
    y.sum().backward()
    assert {y.dtype, *(each.grad.dtype for each in net.parameters())} == {np.dtype(dtype)}
    assert_close(y.get().astype(np.float64), expected, {2: 4e-2, 8: 1e-5}[x.itemsize])


@pytest.mark.full
def test_under_autocast_losses_and_lengths_are_float32_and_attention_is_not():
    x = pz.to_device(normal(3, 8), pz.bfloat16)
    with pz.autocast(pz.bfloat16):
        wide = F.mse_loss(x, normal(3, 8)), F.cross_entropy(x, [0, 1, 2]), F.normalize(x)
        assert {each.dtype for each in wide} == {np.dtype(np.float32)}
        assert_same(wide[0], costs.MSELoss()(x, normal(3, 8)))
        assert attention(x, wide[2], wide[2], pz.zeros(3)).dtype == pz.bfloat16


@pytest.mark.full
def test_lengths_beyond_the_range_of_half():
    x = pz.to_device(np.float16([[3e4, 4e4], [3e-5, 4e-5], [0, 0]]))
    assert_close(F.normalize(x), [[0.6, 0.8], [0.6, 0.8], [0, 0]], 2e-3)


@pytest.mark.parametrize("p", [2, 0.5])
def test_normalize_is_a_norm_a_limit_and_a_division(p):
    x = np.float32([[3, 4], [0, 0]])
    lengths = np.linalg.norm(np.float64(x), p, 1, keepdims=True)
    on_device = pz.to_device(x)
    with pz.profile() as profile:
        y = F.normalize(on_device, p)
    assert_close(y, x / np.maximum(lengths, 1e-12))
    assert len(profile.launches) == 3


def test_empty_tensors_and_integers():
    assert F.pixel_shuffle(e((0, 8, 3, 3)), 2).shape == (0, 2, 6, 6)
    assert F.normalize(e((0, 3))).shape == F.mish(e((0, 3))).shape == F.glu(e((0, 6))).shape == (0, 3)
    assert attention(*[e((0, 2, 3, 8))] * 3).shape == (0, 2, 3, 8)
    assert_same(F.pixel_shuffle(pz.arange(4).reshape(4, 1, 1), 2), np.arange(4).reshape(1, 2, 2))


@pytest.mark.full
def test_export_to_onnx(tmp_path):
    import onnx
    from onnx.reference import ReferenceEvaluator

    def function(net, x):
        y = F.celu(F.selu(F.mish(x)), 0.5) + F.hardswish(x) * F.hardsigmoid(x) + F.logsigmoid(x)
        y = attention(y, x[:, :2], x[:, 2:], x[:, :1] > 0, is_causal=True, enable_gqa=True, causal_offset=1)
        y = F.normalize(F.pixel_shuffle(y, 2), dim=3).reshape(x.shape[0], 64)
        return net.cell(F.glu(y))[1]

    net, x, path = Net(function, cell=nn.LSTMCell(32, 3)), normal(5, 4, 4, 4), tmp_path / "net.onnx"
    pz.to_onnx(net, path, x[:1])
    onnx.checker.check_model(path, full_check=True)
    expected = net(pz.to_device(x)).get()
    assert_close(pz.from_onnx(path)(x), expected)
    net.function = lambda net, x: attention(F.mish(x), x[:, :2], x[:, 2:], is_causal=True, enable_gqa=True)
    pz.to_onnx(net, path, x[:1])
    assert_close(ReferenceEvaluator(str(path)).run(None, {"input": x})[0], net(pz.to_device(x)).get())
