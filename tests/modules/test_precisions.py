"""Every layer in mixed precision, in half, in bfloat16 and in double, against itself in float32."""

import copy
import re

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn
from puzzlelib.autograd.nested import tensors_in
from tests.autograd.oracle import assert_close, leaf, normal
from tests.compiler.twins import Net


def alone(make):
    return lambda: Net(lambda net, x: net.layer(x), layer=make())


def used(make, function):
    return lambda: Net(lambda net, x: function(net.layer, x), layer=make())


def on_rows(make):
    return used(make, lambda layer, x: layer(x.reshape(3, 20, 6)))


def unpool(layer, x):
    return layer(*nn.MaxPool2d(2, return_indices=True)(x))


def twice(cell, x):
    return cell(x[:, 0].reshape(-1, 6), cell(x[:, 1].reshape(-1, 6)))


PLAIN = "ELU GELU Hardtanh LeakyReLU PReLU ReLU ReLU6 Sigmoid SiLU Softplus Tanh Flatten Identity Dropout"
LAYERS = {
    **{name: alone(getattr(nn, name)) for name in f"{PLAIN} Dropout2d NoiseInjector Penalty".split()},
    **{name: alone(lambda name=name: getattr(nn, name)(1)) for name in ("Softmax", "LogSoftmax")},
    **{
        name: alone(lambda name=name: getattr(nn, name)(3))
        for name in [
            *(f"{kind}{pool}Pool2d" for kind in ("", "Adaptive") for pool in ("Avg", "Max")),
            *(f"{kind}Pad2d" for kind in ("Zero", "Reflection", "Replication")),
            *("LocalResponseNorm", "MapLRN", "LCN", "SubtractMean"),
        ]
    },
    "ConstantPad2d": alone(lambda: nn.ConstantPad2d(1, 0.5)),
    "Conv2d": alone(lambda: nn.Conv2d(4, 6, 3, padding=1, groups=2)),
    "ConvTranspose2d": alone(lambda: nn.ConvTranspose2d(4, 3, 3, 2)),
    "DeformConv2d": used(lambda: nn.DeformConv2d(4, 3, 1), lambda layer, x: layer(x, x[:, :2], x[:, 2:3])),
    "ModulatedDeformConv2dPack": alone(lambda: nn.ModulatedDeformConv2dPack(4, 3, 3, padding=1)),
    "Linear": alone(lambda: nn.Linear(6, 5)),
    "GroupLinear": on_rows(lambda: nn.GroupLinear(20, 6, 3)),
    "BatchNorm2d": alone(lambda: nn.BatchNorm2d(4)),
    "InstanceNorm2d": alone(lambda: nn.InstanceNorm2d(4, affine=True, track_running_stats=True)),
    "GroupNorm": alone(lambda: nn.GroupNorm(2, 4)),
    "LayerNorm": alone(lambda: nn.LayerNorm(6)),
    "RMSNorm": alone(lambda: nn.RMSNorm(6, eps=1e-5)),
    "Upsample": alone(lambda: nn.Upsample(scale_factor=2, mode="bilinear")),
    "KMaxPool": alone(lambda: nn.KMaxPool(2, 3)),
    "MaxUnpool2d": used(lambda: nn.MaxUnpool2d(2), unpool),
    "SpatialTf": used(nn.SpatialTf, lambda layer, x: layer(x, x[:, 0, :2, :3] / 2)),
    "Embedding": used(lambda: nn.Embedding(7, 6), lambda layer, x: x + layer(pz.arange(5))),
    **{name: on_rows(lambda name=name: getattr(nn, name)(6, 5)) for name in ("RNN", "LSTM", "GRU")},
    "MultiheadAttention": used(lambda: nn.MultiheadAttention(6, 2), lambda layer, x: layer(x[0], x[1], x[2])),
    "TransformerEncoder": on_rows(
        lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(6, 2, 9, activation="gelu"), 1)
    ),
    **{
        name: used(getattr(nn, name), lambda layer, x: layer(x, x.tanh()))
        for name in ("Add", "Mul", "DepthConcat")
    },
    "Concat": used(lambda: nn.Concat(1), lambda layer, x: layer(x, x.tanh())),
    "Split": alone(lambda: nn.Split(1, (1, 3))),
    "Replicate": alone(lambda: nn.Replicate(2)),
}
# Only the sweeps take these. They are made of the operations of others, or have check records in every type.
SIMPLE = "CELU GLU Hardshrink Hardsigmoid Hardswish LogSigmoid Mish SELU Softshrink Softsign Tanhshrink"
RARE = {
    **{name: alone(getattr(nn, name)) for name in SIMPLE.split()},
    "Softmin": alone(lambda: nn.Softmin(1)),
    "Threshold": alone(lambda: nn.Threshold(0.5, -2)),
    "Unfold": alone(lambda: nn.Unfold(2, padding=1)),
    "Fold": on_rows(lambda: nn.Fold((3, 4), 2)),
    "PixelShuffle": alone(lambda: nn.PixelShuffle(2)),
    "PixelUnshuffle": used(lambda: nn.PixelUnshuffle(2), lambda layer, x: layer(x[:, :, 1:])),
    **{
        name: used(lambda name=name: getattr(nn, name)(6, 5), twice)
        for name in ("RNNCell", "LSTMCell", "GRUCell")
    },
    "Transformer": used(
        lambda: nn.Transformer(6, 2, 1, 1, 9, activation="gelu"), lambda layer, x: layer(x[0], x[1])
    ),
}
EVERY = LAYERS | RARE
FAMILIES = "Conv2d", "DeformConv2d", "Embedding", "LSTM", "MultiheadAttention"
# Autocast keeps their results float32.
WIDE = "Embedding", "LogSigmoid", "LogSoftmax", "Softmax", "Softmin", "Softplus", "SpatialTf"
CONTAINERS = "Module ModuleList Parameter Sequential Parallel Graph TransformerEncoderLayer"
CONTAINERS += " ModuleDict ParameterList TransformerDecoder TransformerDecoderLayer"
# tests/modules/sparse has these, with the layers of that name.
SPARSE = "AddTable ConcatTable JoinTable ConvAlgo PointToVoxel ToDense sparse_add"

# Distinct and exact in half, so that rounding moves no maximum and crosses no kink.
X = (np.random.default_rng(0).permutation(360).reshape(3, 4, 5, 6).astype(np.float32) - 179.5) / 128
X_IN_BFLOAT16 = X.astype(pz.bfloat16)


def test_no_layer_is_left_out():
    names = {re.sub(r"[13]d$", "2d", name) for name in nn.__all__ if not name.startswith(("Sparse", "SubM"))}
    assert names == {*EVERY, *CONTAINERS.split(), *SPARSE.split(), "init"}


def step(net, **options):
    """Its outputs, and how far one step moves each parameter."""
    net, outputs = copy.deepcopy(net), []

    def cost(y):
        outputs.extend(tensors_in(y))
        terms = ((each * pz.to_device(normal(*each.shape), each.dtype)).sum() for each in outputs)
        return sum(terms) / 1024

    before = [each.get() for each in net.parameters()]
    trainer = pz.Trainer(net, cost, optim.SGD(net.parameters(), 1024), compile=False, **options)
    pz.manual_seed(1)
    trainer.step(X, ())
    assert trainer.skipped_steps == 0
    return [each.get() for each in outputs], [
        a.get() - b for a, b in zip(net.parameters(), before, strict=True)
    ]


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.sweep if name in RARE else pytest.mark.full) for name in EVERY],
)
def test_layer(any_driver, name):
    entrance = nn.Conv2d(4, 4, 1, bias=False)  # it makes the layer's input half, and gets its gradient
    entrance.load_state_dict({"weight": np.eye(4, dtype=np.float32)[..., None, None]})
    net = nn.Sequential(entrance, EVERY[name]())
    outputs, moves = step(net)
    largest = max(abs(each).max() for each in moves)
    for other, options, tolerance in (
        (net, {"precision": "fp16"}, 5e-3),
        (copy.deepcopy(net).double(), {}, 2e-5),
    ):
        if options or name != "NoiseInjector":  # doubles take other random bits
            found, moved = step(other, **options)
            for actual, expected in zip(found, outputs, strict=True):
                assert_close(actual, expected, tolerance)
            for actual, expected in zip(moved, moves, strict=True):
                assert_close(np.append(actual, largest), np.append(expected, largest), tolerance)

    with pz.no_grad():
        expected = tensors_in(net.eval()(pz.to_device(X)))
        for actual, wanted in zip(tensors_in(net.half()(pz.to_device(X, np.float16))), expected, strict=True):
            assert actual.dtype == np.float16
            assert_close(actual, wanted, 5e-3)


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.full if name in FAMILIES else pytest.mark.sweep) for name in EVERY],
)
def test_layer_under_autocast(any_driver, name):
    def both(net, dtype):
        pz.manual_seed(1)
        x = leaf(X_IN_BFLOAT16.astype(np.float32))
        with pz.autocast(dtype):
            outputs = list(tensors_in(net(x @ pz.to_device(np.eye(6, dtype=np.float32)))))
        assert {each.dtype for each in outputs} == {np.dtype(np.float32 if name in WIDE else dtype)}
        pz.backward(outputs, [pz.to_device(normal(*each.shape).astype(pz.bfloat16)) for each in outputs])
        gradients = [each.grad for each in (x, *net.parameters()) if each.grad is not None]
        assert {each.dtype for each in gradients} == {np.dtype(np.float32)}
        return [each.get().astype(np.float32) for each in (*outputs, *gradients)]

    net = EVERY[name]()._convert(np.dtype(pz.bfloat16)).float()
    expected = both(copy.deepcopy(net), np.float32)
    for twin in copy.deepcopy(net), pz.compile(net):
        for actual, wanted in zip(both(twin, pz.bfloat16), expected, strict=True):
            assert_close(actual, wanted, 4e-2)


def both_passes(net, dtype):
    """The outputs, and the gradients of the input and the parameters."""
    pz.manual_seed(1)
    x = leaf(X_IN_BFLOAT16.astype(dtype))
    outputs = list(tensors_in(net(x)))
    assert {each.dtype for each in outputs} == {np.dtype(dtype)}
    pz.backward(outputs, [pz.to_device(normal(*each.shape).astype(pz.bfloat16), dtype) for each in outputs])
    gradients = [each.grad for each in (x, *net.parameters()) if each.grad is not None]
    return [each.get().astype(np.float32) for each in (*outputs, *gradients)]


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name in ("Hardtanh", "Linear") else pytest.mark.sweep) for name in EVERY],
)
def test_layer_in_bfloat16(any_driver, name):
    narrow = EVERY[name]()._convert(np.dtype(pz.bfloat16))
    expected = both_passes(copy.deepcopy(narrow).float(), np.float32)
    for actual, wanted in zip(both_passes(narrow, pz.bfloat16), expected, strict=True):
        assert_close(actual, wanted, 4e-2)  # 8 times half's, for its 3 fewer bits


CLASSES, SIGNS = np.array([1, 5, 0]), np.sign(X[:, 0, 1]).astype(int)
COSTS = {
    "CrossEntropyLoss": lambda x: (x, CLASSES),
    "NLLLoss": lambda x: (x, CLASSES),
    "SVMLoss": lambda x: (x, CLASSES),
    **dict.fromkeys(("MSELoss", "L1Loss", "SmoothL1Loss"), lambda x: (x, X_IN_BFLOAT16[:, 1, 0])),
    **dict.fromkeys(("BCEWithLogitsLoss", "KLDivLoss"), lambda x: (x, abs(X_IN_BFLOAT16[:, 1, 0]))),
    **dict.fromkeys(("HingeLoss", "HingeEmbeddingLoss"), lambda x: (x, SIGNS)),
    "L1HingeLoss": lambda x: (x, X_IN_BFLOAT16[:, 1, 0], CLASSES % 2),
    "TripletMarginLoss": lambda x: (x, X_IN_BFLOAT16[:, 1, 0], X_IN_BFLOAT16[:, 2, 0]),
    "CTCLoss": lambda x: (x, [1, 2], 3, 2),
}


@pytest.mark.sweep
@pytest.mark.parametrize("name", COSTS)
def test_cost_in_bfloat16(any_driver, name):
    net = Net(lambda net, x: net.cost(*COSTS[name](x[:, 0, 0])), cost=getattr(costs, name)())
    for actual, wanted in zip(both_passes(net, pz.bfloat16), both_passes(net, np.float32), strict=True):
        assert_close(actual, wanted, 4e-2)


def test_conversions_keep_parameters_and_leave_norms_and_integers(any_driver):
    net = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))
    weight = net[0].weight
    assert net.half() is net
    assert net[0].weight is weight
    assert [each.dtype.name for each in net.state_dict().values()] == ["float16"] * 2 + ["float32"] * 4 + [
        "int64"
    ]
    assert {each.dtype.name for each in net.double().parameters()} == {"float64"}
    trainer = pz.Trainer(net.half(), costs.MSELoss(), optim.SGD(net.parameters()))
    assert trainer.predict(normal(4, 2)).dtype == np.float16
