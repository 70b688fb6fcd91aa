"""Second and third derivatives against PyTorch's, in float64."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs
from puzzlelib import modules as nn
from puzzlelib.opencl.tensor import OPERATIONS
from tests.autograd.oracle import assert_close, leaf, normal
from tests.peers.comparison import share_random_weights

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("any_driver")]

IMAGES, ROWS = (2, 4, 6, 5), (3, 4)


def derivatives(grad, constant, outputs, inputs, orders):
    """Each order is the gradient of a weighted sum of the squares of the one before."""
    found = []
    for order in range(1, orders + 1):
        flat = [y.reshape(-1) for y in outputs if y.requires_grad]
        weights = [constant(normal(*y.shape, seed=seed).astype(float)) for seed, y in enumerate(flat, order)]
        upstream = [y * weight for y, weight in zip(flat, weights, strict=True)]
        outputs = grad(flat, inputs, upstream, create_graph=order < orders)
        found.append(outputs)
    return found


def compare(torch, ours, theirs, *arrays, orders=3, parameters=((), ())):
    """Arrays of integers get no gradient."""
    arrays = [each.astype(float) if each.dtype.kind == "f" else each for each in arrays]
    tensors = [leaf(each) if each.dtype == float else pz.to_device(each) for each in arrays]
    peers = [torch.tensor(each, requires_grad=each.dtype == float) for each in arrays]
    sides = (pz.grad, pz.to_device, ours, tensors), (torch.autograd.grad, torch.tensor, theirs, peers)
    results = []
    for (grad, constant, function, given), own in zip(sides, parameters, strict=True):
        y, inputs = function(*given), [*(each for each in given if each.requires_grad), *own]
        results.append(derivatives(grad, constant, y if isinstance(y, tuple) else [y], inputs, orders))
    for order, (actual, expected) in enumerate(zip(*results, strict=True), 1):
        assert [each.shape for each in actual] == [each.shape for each in expected]
        actual = np.concatenate([each.get().ravel() for each in actual])
        expected = np.concatenate([each.detach().numpy().ravel() for each in expected])
        assert expected.any()
        assert_close(actual, expected, 1e-9, f"order {order}")


def compare_layers(torch, ours, peer, *arrays, orders=3):
    ours.double()
    if list(peer.parameters()):
        share_random_weights(torch, ours, peer)
    parameters = list(ours.parameters()), list(peer.double().parameters())
    compare(torch, ours, peer, *arrays, orders=orders, parameters=parameters)


def layer(name, shape, *args, wide=False, **settings):
    """The same text makes ours and PyTorch's."""
    marks = [pytest.mark.sweep] * wide
    return pytest.param(name, shape, args, settings, marks=marks, id=f"{name}{args}{settings or ''}")


@pytest.mark.parametrize(
    ("name", "shape", "args", "settings"),
    [
        layer("Linear", (2, *ROWS), 4, 5),
        layer("Conv2d", IMAGES, 4, 6, 3, 2, 1, groups=2),
        layer("ConvTranspose2d", IMAGES, 4, 2, 3, 2, 1),
        layer("Conv1d", (2, 4, 9), 4, 2, 3, dilation=2, bias=False, wide=True),
        layer("Conv2d", IMAGES, 4, 2, 3, padding=1, padding_mode="reflect", wide=True),
        layer("MaxPool2d", IMAGES, 3, 2, 1),
        layer("AvgPool2d", IMAGES, 3, 2, 1, count_include_pad=False),
        layer("AdaptiveAvgPool2d", IMAGES, (4, None), wide=True),
        layer("AdaptiveMaxPool2d", IMAGES, (4, 2), wide=True),
        layer("Upsample", IMAGES, None, 2, "bilinear"),
        layer("Upsample", IMAGES, (7, 9), wide=True),
        layer("ConstantPad2d", IMAGES, (1, 2, 0, -1), 3.0),
        layer("ReplicationPad2d", IMAGES, 2, wide=True),
        layer("Softmax", ROWS, 1),
        layer("LogSoftmax", ROWS, 1),
        *(layer(name, ROWS) for name in ("ReLU", "LeakyReLU", "Tanh", "Sigmoid", "SiLU", "GELU")),
        layer("Hardtanh", ROWS, wide=True),
        layer("GELU", ROWS, "tanh", wide=True),
        layer("ELU", ROWS, 0.7, wide=True),
        layer("Softplus", ROWS, 2.0, 1.5, wide=True),
        layer("PReLU", IMAGES, 4, wide=True),
        layer("PReLU", ROWS, wide=True),
    ],
)
def test_layers(torch, name, shape, args, settings):
    ours, peer = (getattr(each, name)(*args, **settings) for each in (nn, torch.nn))
    compare_layers(torch, ours, peer, normal(*shape))


@pytest.mark.parametrize(
    ("name", "shape", "args", "settings"),
    [
        layer("BatchNorm2d", IMAGES, 4, 0.1),
        layer("BatchNorm1d", ROWS, 4, affine=False, wide=True),
        layer("LayerNorm", IMAGES, (6, 5), 0.1),
        layer("RMSNorm", ROWS, 4, 0.1),
        layer("GroupNorm", IMAGES, 2, 4),
        layer("InstanceNorm2d", IMAGES, 4, affine=True),
    ],
)
def test_norms(torch, name, shape, args, settings):
    ours, peer = (getattr(each, name)(*args, **settings) for each in (nn, torch.nn))
    compare_layers(torch, ours, peer, normal(*shape), orders=2)
    if name == "BatchNorm2d":
        compare_layers(torch, ours.eval(), peer.eval(), normal(*shape), orders=2)


def test_the_third_derivative_of_a_norm(torch):
    def formula(x):
        return (x - x.mean(1, keepdim=True)) / (x.var(1, keepdim=True, correction=0) + 0.1).sqrt()

    compare(torch, nn.LayerNorm(4, 0.1, elementwise_affine=False), formula, normal(*ROWS))


def test_an_embedding_with_padding(torch):
    indices = np.array([[1, 2, 2], [0, 1, 4]])
    ours, peer = nn.Embedding(5, 4, 1), torch.nn.Embedding(5, 4, 1)
    compare_layers(torch, ours, peer, indices)


@pytest.mark.sweep
@pytest.mark.parametrize("kdim", [4, 6])
def test_attention_that_gives_its_weights(torch, kdim):
    ours, peer = (each.MultiheadAttention(4, 2, kdim=kdim) for each in (nn, torch.nn))
    compare_layers(torch, ours, peer, normal(3, 2, 4), normal(5, 2, kdim), normal(5, 2, 4), orders=2)


@pytest.mark.sweep
def test_a_group_of_linear_maps(torch):
    arrays = normal(3, 2, 4), normal(2, 4, 5), normal(2, 5)
    compare(
        torch, OPERATIONS["group_linear"], lambda x, w, b: torch.einsum("bgi,gio->bgo", x, w) + b, *arrays
    )


# Of `m`, which is either package, a (3, 4) and a positive (4,).
EXPRESSIONS = {
    "arithmetic": lambda m, a, b: (a + b) * (a - b) / b - a / 3 + 2 / b - (-a),
    "powers": lambda m, a, b: (a**2 + a**3 + b**0.5, b**a + 2**a),
    "choices": lambda m, a, b: (
        m.maximum(a, b),
        m.minimum(a, b),
        m.where(a > 0, a, b),
        abs(a),
        a.clip(-1, 1),
    ),
    "functions": lambda m, a, b: (a.exp() * b.log(), a.sin() * a.cos(), b.sqrt(), b.rsqrt()),
    "sums": lambda m, a, b: (a.sum(0) * b, a.mean(1), (a * b).sum(), a.cumsum(1)),
    "products": lambda m, a, b: (a @ b, a @ a.T, m.stack([a, a * a]) @ a.T),
    "views": lambda m, a, b: (a[1:] * b, a[:, ::2], a.T.reshape(6, 2), b[None], a[1, 2]),
    "look-ups": lambda m, a, b: (a[[2, 0, 2]] * b, a[[0, 1], [3, 3]]),
    "joins": lambda m, a, b: (m.cat([a, b[None], a]), m.tile(b, (2, 3))),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_expressions(torch, name):
    function, arrays = EXPRESSIONS[name], (normal(*ROWS), np.exp(normal(4) / 2))
    compare(torch, lambda *x: function(pz, *x), lambda *x: function(torch, *x), *arrays)


def test_extremes_with_ties_and_splits(torch):
    compare(
        torch,
        lambda x: (x.max(1), x.min(), pz.split(x, [1], 1)[1]),
        lambda x: (x.amax(1), x.amin(), x[:, 1:]),
        np.array([[1.0, 3, 3, 0], [2, 0, 1, 1], [-1, -2, 0.5, -2]]),
    )


@pytest.mark.sweep
def test_gathers_and_scatters(torch):
    compare(
        torch,
        lambda x, at: (x.gather(1, at), pz.scatter_nd(at[:, :1], x, (4, 4))),
        lambda x, at: (x.gather(1, at), x.new_zeros(4, 4).index_add(0, at[:, 0], x)),
        normal(*ROWS),
        np.array([[0, 0], [3, 1], [0, 2]]),
    )


@pytest.mark.sweep
@pytest.mark.parametrize(
    "name", ["acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "sinh", "tan", "erf"]
)
def test_the_built_in_functions(torch, name):
    compare(torch, OPERATIONS[name], getattr(torch, name), np.tanh(normal(*ROWS)) / 2 + 2 * (name == "acosh"))


LABELS, SHARES = np.array([1, 3, 0]), 1 / (1 + np.exp(normal(*ROWS, seed=1)))
WEIGHTS = np.array([0.5, 1, 2, 0.25])


def cost(name, target, wide=False, **settings):
    return pytest.param(
        name, target, settings, marks=[pytest.mark.sweep] * wide, id=f"{name}{list(settings)}"
    )


@pytest.mark.parametrize(
    ("name", "target", "settings"),
    [
        cost("CrossEntropyLoss", LABELS),
        cost("CrossEntropyLoss", LABELS, True, weight=WEIGHTS, ignore_index=3, label_smoothing=0.2),
        cost("CrossEntropyLoss", SHARES, True, weight=WEIGHTS, reduction="none", label_smoothing=0.2),
        cost("CrossEntropyLoss", SHARES, True, reduction="sum"),
        cost("NLLLoss", LABELS, True, weight=WEIGHTS, ignore_index=3),
        cost("MSELoss", SHARES),
        cost("L1Loss", SHARES, True, reduction="sum"),
        cost("SmoothL1Loss", SHARES, True, beta=0.7, reduction="none"),
        cost("BCEWithLogitsLoss", SHARES, weight=WEIGHTS, pos_weight=WEIGHTS[::-1].copy()),
        cost("KLDivLoss", SHARES, True, reduction="batchmean"),
        cost("KLDivLoss", SHARES, True, reduction="sum", log_target=True),
        cost("HingeEmbeddingLoss", np.where(SHARES > 0.5, 1, -1), True),
    ],
)
def test_costs(torch, name, target, settings):
    theirs = {key: torch.tensor(x) if isinstance(x, np.ndarray) else x for key, x in settings.items()}
    ours, peer = getattr(costs, name)(**settings).double(), getattr(torch.nn, name)(**theirs)
    compare(torch, ours, peer, normal(*ROWS), target)


@pytest.mark.sweep
def test_a_squared_hinge(torch):
    def formula(x, labels):
        return (1 - (2 * torch.nn.functional.one_hot(labels, 4) - 1) * x).relu() ** 2

    compare(torch, costs.SVMLoss("l2", reduction="none"), formula, normal(*ROWS), LABELS)


def make_critic(package):
    return package.Sequential(
        *(package.Conv2d(4, 6, 3, 2, 1), package.GroupNorm(2, 6), package.LeakyReLU(0.2)),
        *(package.MaxPool2d(2, 1, 1), package.Flatten(), package.Linear(96, 1)),
    )


@pytest.mark.parametrize("mode", ["eager", "compiled", pytest.param("half", marks=pytest.mark.sweep)])
def test_a_gradient_penalty_trains_a_critic(torch, mode):
    ours, peer = make_critic(nn), make_critic(torch.nn)
    share_random_weights(torch, ours, peer)
    x, twin = leaf(normal(*IMAGES)), torch.tensor(normal(*IMAGES)).double().requires_grad_()
    with pz.autocast(np.float16, enabled=mode == "half"):
        scores = (pz.compile(ours) if mode == "compiled" else ours)(x)
    for grad, y, images in (pz.grad, scores, x), (torch.autograd.grad, peer(twin), twin):
        (slope,) = grad(y.sum(), [images], create_graph=True)
        ((((slope * slope).sum((1, 2, 3)).sqrt() - 1) ** 2).mean() + y.mean()).backward()
    for own, expected in zip([x, *ours.parameters()], [twin, *peer.parameters()], strict=True):
        assert own.grad.dtype == np.float32
        assert_close(own.grad, expected.grad.numpy(), 1e-2 if mode == "half" else 1e-4)
