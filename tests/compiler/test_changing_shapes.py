"""One recording serves for other sizes, with the launches and the bits that each would get by itself."""

import copy

import numpy as np
import pytest

import puzzlelib as pz
from benchmarks.launches import LARGE_GPU, posing_as
from puzzlelib import costs, kernels, optim
from puzzlelib import modules as nn
from puzzlelib.autograd.nested import tensors_in
from puzzlelib.checks.scenes import random_voxels
from puzzlelib.errors import ArgumentError
from puzzlelib.opencl.dry_run import DryRun
from tests.autograd.oracle import assert_close, assert_same, normal
from tests.compiler.test_replay import calls_and_launches
from tests.compiler.twins import Net
from tests.modules.test_precisions import LAYERS


def cloud(count, seed=0):
    return nn.SparseConvTensor(
        normal(count, 3, seed=seed), random_voxels(count, (2, 12, 12, 12), seed), (12,) * 3, 2
    )


def sparse_net():
    pz.manual_seed(0)
    return nn.SparseSequential(
        nn.SubMConv3d(3, 4, 3, indice_key="fine"),
        nn.BatchNorm1d(4),
        nn.ReLU(),
        nn.SparseConv3d(4, 4, 3, 2, 1, indice_key="down"),
        nn.SparseInverseConv3d(4, 4, 3, "down"),
        nn.SubMConv3d(4, 3, 1),
    )


COUNTS = 300, 310, 290, 333, 305, 280, 0, 2, 321
also_plain = pytest.mark.parametrize("driver", ["cpu", "gpu", "plain gpu"], indirect=True)


@also_plain
def test_a_sparse_net_trains_on_other_voxel_counts(driver, replays):
    def run(**options):
        net = sparse_net().append(nn.SparseGlobalAvgPool())
        trainer = pz.Trainer(net, costs.CrossEntropyLoss(), optim.Adam(net.parameters()), **options)
        losses = [float(trainer.step(cloud(count, count), [0, 2])) for count in COUNTS if count]
        return losses, [each.tobytes() for each in net.state_dict().values()]

    assert run() == run(compile=False)
    assert len(replays) >= 4


@pytest.mark.parametrize("driver", ["cpu", "plain cpu"], indirect=True)
def test_a_sparse_result_keeps_its_rulebooks(driver, replays):
    net = sparse_net().eval()
    parts = {
        replay: [pz.compile(each, replay=replay) for each in (net[:4], net[4:])] for replay in (None, False)
    }
    with pz.no_grad():
        for count in COUNTS:
            x = cloud(count, count)
            (middle, y), (_, expected) = ((own := a(x), b(own)) for a, b in parts.values())
            assert_same(y.features, expected.features.get())
            assert_same(y.indices, x.indices.get())
            assert {type(size) for each in (middle.features, middle.indices) for size in each.shape} == {int}
        assert len(replays) >= 8
        x.indices.fill(0)
        with pytest.raises(ArgumentError, match="were changed"):
            parts[None][0](x)


class Decoder(nn.Module):
    """Its cache is an argument that it returns, a list that it fills, its attributes, or its buffers."""

    def __init__(self, style):
        pz.manual_seed(0)
        self.style, self.linear, self.places = style, nn.Linear(8, 24), nn.Parameter(normal(99, 8))
        self.cache, self.length = [pz.zeros((1, 2, 99 if style == "buffers" else 1, 4)) for _ in range(2)], 1

    def forward(self, x, cache):
        cache = self.cache if self.style in ("attributes", "buffers") else cache
        length = self.length if self.style == "buffers" else cache[0].shape[2]
        query, *new = (
            each.reshape(1, 2, 1, 4) for each in pz.split(self.linear(x + self.places[length]), 3, axis=1)
        )
        if self.style == "buffers":
            for own, each in zip(cache, new, strict=True):
                own[:, :, length : length + 1] = each
            self.length, grown = length + 1, [each[:, :, : length + 1] for each in cache]
        else:
            grown = [pz.cat(pair, 2) for pair in zip(cache, new, strict=True)]
            cache = grown if self.style == "returned" else cache
            cache[:] = grown
        if self.style == "returned":
            y = kernels.softmax(query @ grown[0].swapaxes(2, 3) / length**0.5, 3) @ grown[1]
        else:
            y = kernels.attention(query, *grown)[0]
        return y.reshape(1, 8), cache


def decoded(net, tokens=40):
    x, cache, outputs = pz.ones((1, 8)), copy.deepcopy(net.cache), []
    with pz.no_grad():
        for _ in range(tokens):
            x, cache = net(x, cache if net.style in ("returned", "filled") else None)
            outputs.append(x)
    return np.concatenate([each.get() for each in outputs])


@also_plain
@pytest.mark.parametrize("style", ["returned", "filled", "attributes", "buffers"])
def test_decoding_with_a_growing_cache(driver, replays, style):
    outputs = decoded(fast := pz.compile(Decoder(style), replay=True))
    assert len(replays) >= 25
    assert_same(outputs, decoded(pz.compile(Decoder(style))))
    assert_close(outputs, decoded(Decoder(style)))
    assert type(fast.length) is type(fast.cache[0].shape[2]) is int


@pytest.mark.parametrize("driver", ["plain cpu"], indirect=True)
@pytest.mark.full
def test_other_sizes_cost_few_calls(driver):
    net, fast = sparse_net().append(nn.SparseGlobalAvgPool()), pz.compile(Decoder("attributes"), replay=True)
    trainer, x = pz.Trainer(net, costs.CrossEntropyLoss(), optim.SGD(net.parameters())), pz.ones((1, 8))
    labels, clouds = pz.to_device([0, 2]), [cloud(count, count) for count in range(1990, 2020)]
    for work in lambda: trainer.step(clouds.pop(), labels), pz.no_grad()(lambda: fast(x, None)):
        calls, launches = sorted(calls_and_launches(work) for _ in range(15))[7]
        assert calls <= 4 * launches + 500


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * (2 if x.shape[0] > 5 else 3) + x.shape[0],
        lambda x: x * {4: 2.0, 7: 5.0}.get(x.shape[0], 1.0) / len(x),
        lambda x: x + pz.to_device(np.arange(x.shape[0], dtype=np.float32))[:, None],
        lambda x: pz.stack([row * index for index, row in enumerate(x)]),
        lambda x: x * (1 + x.shape[0].__sizeof__() % 1) if type(x.shape[0]) is int else x.missing,
    ],
    ids=["branch", "table", "numpy", "loop", "needs an int"],
)
@pytest.mark.filterwarnings("ignore:despite replay=True")
def test_a_forward_may_do_anything_with_a_size(any_driver, function):
    fast = pz.compile(Net(lambda net, x: function(x)), replay=True)
    with pz.no_grad():
        for size in 2, 3, 4, 5, 6, 7, 4, 7, 3, 3, 3, 3:
            x = pz.to_device(normal(size, 3))
            assert_close(fast(x), function(x))


class Launches(DryRun):
    def __init__(self):
        self.launches = []

    def launch(self, runtime, launch, arguments, writes):
        """A GPU's tile, and so its product's groups and struct, may be that of a neighbouring size."""
        is_tiled = (
            runtime.target.is_gpu and "TILE_M" in launch.kernel.source and "Problem" in launch.kernel.source
        )
        values = [each for each in arguments if type(each) in (bytes, int)]
        self.launches.append(launch.kernel.label if is_tiled else (launch, values))
        return True


@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
@pytest.mark.parametrize("name", sorted(set(LAYERS) - {"Embedding", "GroupLinear", "MultiheadAttention"}))
def test_each_layer_gets_the_launches_of_its_own_size(replays, name, schedule):
    """Nothing is built. The layer sees `size` samples."""
    found = {True: [], False: []}
    with (
        posing_as(LARGE_GPU._replace(schedule=schedule)) as driver,
        driver.runtime.intercepting(dry := Launches()),
    ):
        net = nn.Sequential(nn.Conv2d(4, 4, 1), LAYERS[name]())
        if name in ("RNN", "LSTM", "GRU", "TransformerEncoder"):
            net[1].function = lambda net, x: net.layer(x.reshape(20, -1, 6))
        for replay, own in found.items():
            pz.manual_seed(0)
            cost = lambda y: sum(each.mean() for each in tensors_in(y))  # noqa: E731
            trainer = pz.Trainer(net, cost, optim.SGD(net.parameters()), replay=replay)
            for size in 21, 22, 23, 25, 27, 29:
                dry.launches = []
                trainer.step(np.zeros((size, 4, 5, 6), np.float32), ())
                own.append(dry.launches)
    assert found[True][1:] == found[False][1:]
    assert replays
