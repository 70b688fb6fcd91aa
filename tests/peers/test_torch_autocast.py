"""`autocast` beside torch.autocast on the CPU."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs
from puzzlelib import modules as nn
from tests.autograd.oracle import assert_close, leaf, normal

pytestmark = pytest.mark.full

TOLERANCES = {"bfloat16": 3e-2, "float16": 4e-3}


def behind_a_conv(make):
    return lambda nn: nn.Sequential(nn.Conv2d(4, 4, 3), make(nn)), (3, 4, 6, 6)


def behind_a_linear(make):
    return lambda nn: nn.Sequential(nn.Linear(6, 8), make(nn)), (3, 5, 6)


NETS = {
    "Linear": behind_a_linear(lambda nn: nn.Tanh()),
    "LayerNorm": behind_a_linear(lambda nn: nn.LayerNorm(8)),
    "PReLU": behind_a_linear(lambda nn: nn.PReLU()),
    "ConvTranspose2d": behind_a_conv(lambda nn: nn.ConvTranspose2d(4, 2, 2, 2)),
    "BatchNorm2d": behind_a_conv(lambda nn: nn.BatchNorm2d(4)),
    "GroupNorm": behind_a_conv(lambda nn: nn.GroupNorm(2, 4)),
    "RNN": (lambda nn: nn.RNN(6, 8), (3, 5, 6)),
    "TransformerEncoderLayer": (
        lambda nn: nn.TransformerEncoderLayer(8, 2, 16, dropout=0, activation="gelu"),
        (3, 5, 8),
    ),
}


def name_of(dtype):
    return str(dtype).removeprefix("torch.")


def as_floats(x):
    return x.get().astype(np.float32) if isinstance(x, pz.Tensor) else x.detach().float().numpy()


@pytest.mark.parametrize("narrow", TOLERANCES)
@pytest.mark.parametrize("name", NETS)
def test_layers(any_driver, torch, torch_models, name, narrow):
    make, shape = NETS[name]
    net, x, their_x = make(nn), leaf(normal(*shape)), torch.tensor(normal(*shape), requires_grad=True)
    peer = torch_models.with_weights_of(net, make(torch.nn))
    with pz.autocast(narrow), torch.autocast("cpu", getattr(torch, narrow)):
        y, their_y = (each[0] if isinstance(each, tuple) else each for each in (net(x), peer(their_x)))
    dy = normal(*y.shape, seed=1)
    y.backward(pz.to_device(dy, y.dtype))
    their_y.backward(torch.tensor(dy).to(their_y.dtype))
    gradients = [each.grad for each in net.parameters()], [each.grad for each in peer.parameters()]
    pairs = [(y, their_y), (x.grad, their_x.grad), *zip(*gradients, strict=True)]
    assert [name_of(ours.dtype) for ours, _ in pairs] == [name_of(theirs.dtype) for _, theirs in pairs]
    # The gradient of a bias before a batch norm is only rounding, so all are held to the largest.
    joined = [np.concatenate([as_floats(each).ravel() for each in own]) for own in gradients]
    for ours, theirs in *(map(as_floats, pair) for pair in pairs[:2]), joined:
        assert_close(ours, theirs, TOLERANCES[narrow])


def test_an_embedding_stays_float32(any_driver, torch, torch_models):
    table = nn.Embedding(7, 6)
    peer = torch_models.with_weights_of(table, torch.nn.Embedding(7, 6))
    with pz.autocast(pz.bfloat16), torch.autocast("cpu", torch.bfloat16):
        np.testing.assert_array_equal(table([1, 5]).get(), peer(torch.tensor([1, 5])).detach(), strict=True)


LABELS = np.arange(5) % 3
COSTS = {
    **dict.fromkeys(("CrossEntropyLoss", "NLLLoss"), LABELS),
    **dict.fromkeys(("MSELoss", "L1Loss", "SmoothL1Loss", "BCEWithLogitsLoss"), abs(normal(5, 6, seed=1))),
    "HingeEmbeddingLoss": np.sign(normal(5, 6, seed=1)),
}


@pytest.mark.parametrize("name", COSTS)
def test_costs_are_as_exact(any_driver, torch, name):
    x, target = normal(5, 6), COSTS[name]
    with pz.autocast(pz.bfloat16), torch.autocast("cpu", torch.bfloat16):
        ours = getattr(costs, name)()(pz.to_device(x, pz.bfloat16), target)
        theirs = getattr(torch.nn, name)()(torch.tensor(x).bfloat16(), torch.tensor(target))
    assert name_of(ours.dtype) == name_of(theirs.dtype) == "float32"
    assert_close(ours, theirs)


# As on CUDA. PyTorch leaves most of these narrow on a CPU, so its side is converted by hand.
WIDE = {
    **{name: lambda x, nn, name=name: getattr(x, name)() for name in ("sum", "exp", "log", "rsqrt")},
    **{
        name: lambda x, nn, name=name: getattr(nn, name)(1)(x)
        for name in ("Softmax", "LogSoftmax", "Softplus")
    },
    "square": lambda x, nn: x**2,
    "power": lambda x, nn: x**1.5 + 2**x,
    "reciprocal": lambda x, nn: 1 / x,
}


@pytest.mark.parametrize("name", WIDE)
def test_what_pytorch_keeps_in_float32(any_driver, torch, name):
    x = (abs(normal(5, 6)) + 0.1).astype(np.float16)
    with pz.autocast(np.float16):
        y = WIDE[name](pz.to_device(x), nn)
    assert y.dtype == np.float32
    assert_close(y, WIDE[name](torch.tensor(x).float(), torch.nn))


def test_other_operations_promote_alike(any_driver, torch):
    def types(library, x, narrow):
        product = x @ x.T
        found = product, narrow @ x.T, product + product, narrow * x, narrow / 2, narrow.mean(), x.tanh()
        return [
            name_of(each.dtype) for each in (*found, library.cat([narrow, x]), library.stack([x, narrow]))
        ]

    x = normal(5, 6)
    with pz.autocast(pz.bfloat16), torch.autocast("cpu", torch.bfloat16):
        ours = types(pz, pz.to_device(x), pz.to_device(x, pz.bfloat16))
        assert ours == types(torch, torch.tensor(x), torch.tensor(x).bfloat16())
