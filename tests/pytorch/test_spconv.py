"""Sparse layers, against dense ones on the CPU and against spconv's CPU build."""

import copy
import gc
import inspect
import io
import warnings

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import puzzlelib.pytorch.spconv as spconv
from puzzlelib import errors
from puzzlelib.pytorch.compiling import backend
from tests.pytorch.against_cpu import assert_close, both_passes, launches, on_device

SHAPE, BATCH, CHANNELS = (6, 5, 7), 2, 4


def cloud(voxels=60, shape=SHAPE):
    """Features, and indices in no order."""
    places = torch.randperm(BATCH * torch.Size(shape).numel())[:voxels]
    indices = torch.stack(torch.unravel_index(places, (BATCH, *shape)), 1).int()
    return torch.randn(voxels, CHANNELS, requires_grad=True), indices


def sparse(features, indices, shape=SHAPE, library=spconv):
    return library.SparseConvTensor(features, indices, shape, BATCH)


def dense(features, indices, shape=SHAPE):
    grid = features.new_zeros(BATCH, *shape, features.shape[1])
    return grid.index_put(tuple(indices.long().T), features).movedim(-1, 1)


def presence(indices):
    return dense(torch.ones(len(indices), 1), indices)


def as_dense(net, features, indices):
    return net(sparse(features, indices)).dense()


def on_features(net, features, indices):
    return net(sparse(features, indices)).features


def assert_as(reference, function, *arguments):
    assert_close(both_passes(function, *on_device(arguments)), both_passes(reference, *arguments))


def convolved(layer, x, present, **geometry):
    """With the voxels that are reached."""
    reached = F.conv3d(present, torch.ones(1, 1, *layer.kernel_size), **geometry) > 0
    return F.conv3d(x, layer.weight.movedim(-1, 1), layer.bias, **geometry) * reached, reached.float()


@pytest.mark.parametrize("driver", ["cpu", pytest.param("gpu", marks=pytest.mark.sweep)], indirect=True)
def test_submanifold(driver):
    def reference(layer, features, indices):
        return convolved(layer, dense(features, indices), presence(indices), padding=1)[0] * presence(indices)

    assert_as(reference, as_dense, spconv.SubMConv3d(CHANNELS, 5, 3), *cloud())


def test_down_and_back_up():
    def reference(net, features, indices):
        y, _ = convolved(net[0], dense(features, indices), presence(indices), stride=2, padding=1)
        weight = net[2].weight.movedim(-1, 0)
        return F.conv_transpose3d(y.relu(), weight, net[2].bias, 2, 1, (1, 0, 0)) * presence(indices)

    net = spconv.SparseSequential(
        spconv.SparseConv3d(CHANNELS, 5, 3, 2, 1, indice_key="down"),
        nn.ReLU(inplace=True),
        spconv.SparseInverseConv3d(5, CHANNELS, 3, "down"),
    )
    assert_as(reference, as_dense, net, *cloud())


def test_transposed():
    def reference(layer, features, indices):
        return F.conv_transpose3d(dense(features, indices), layer.weight.movedim(-1, 0), None, 2, 1)

    assert_as(reference, as_dense, spconv.SparseConvTranspose3d(CHANNELS, 5, 3, 2, 1, bias=False), *cloud())


@pytest.mark.parametrize("kind", ["Max", "Avg"])
def test_pools(kind):
    def pooled(features, indices, window):
        x, counts = dense(features, indices), F.avg_pool3d(presence(indices), window, divisor_override=1)
        if kind == "Avg":
            return F.avg_pool3d(x, window, divisor_override=1) / counts.clamp(min=1)
        return F.max_pool3d(x - 100 * (1 - presence(indices)), window) * (counts > 0)

    def reference(*arguments):
        return pooled(*arguments, 2), pooled(*arguments, SHAPE).flatten(1)

    def run(*arguments):
        local, whole = getattr(spconv, f"Sparse{kind}Pool3d")(2), getattr(spconv, f"SparseGlobal{kind}Pool")()
        return as_dense(local, *arguments), whole(sparse(*arguments))

    assert_as(reference, run, *cloud())


def test_from_dense_and_back():
    def run(x):
        y = spconv.SparseConvTensor.from_dense(x.relu())
        assert (y.indices.dtype, y.spatial_shape, y.batch_size) == (torch.int32, [3, 4], 2)
        assert y.indices.tolist() == (x.cpu() > 0).any(-1).nonzero().tolist()
        return y.dense(channels_first=False)

    assert_as(torch.relu, run, torch.randn(2, 3, 4, 2, requires_grad=True))


def test_sums_and_tables():
    def reference(a, indices, b, others):
        x = dense(a, indices)
        return 2 * x + dense(b, others), x + x.relu(), torch.cat([x, x.relu()], 1)

    def run(a, indices, b, others):
        x = sparse(a, indices)
        branches = spconv.ConcatTable().add(spconv.Identity()).add(spconv.SparseReLU())
        merges = spconv.AddTable(), spconv.JoinTable()
        merged = [spconv.SparseSequential(branches, merge, spconv.ToDense())(x) for merge in merges]
        return (x + x + sparse(b, others)).dense(), *merged

    assert_as(reference, run, *cloud(), *cloud())


def unet(library):
    return library.SparseSequential(
        library.SubMConv3d(CHANNELS, 5, 3, indice_key="fine"),
        nn.BatchNorm1d(5),
        nn.ReLU(inplace=True),
        library.SparseConv3d(5, CHANNELS, 3, 2, 1, bias=False, indice_key="down"),
        library.SparseBatchNorm(CHANNELS),
        library.SparseInverseConv3d(CHANNELS, 5, 3, "down"),
        last=library.SubMConv3d(5, CHANNELS, 3, indice_key="fine"),
        head=library.SubMConv3d(CHANNELS, 3, 1),
    )


@pytest.fixture
def theirs():
    """Its results are right on one thread only, and it has no backward pass on the CPU."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        library, threads = pytest.importorskip("spconv.pytorch"), torch.get_num_threads()
        torch.set_num_threads(1)
        with torch.no_grad():
            yield library
        torch.set_num_threads(threads)


def test_a_seed_gives_the_weights_of_spconv_and_a_checkpoint_its_results(theirs):
    nets = []
    for library in spconv, theirs:
        torch.manual_seed(0)
        nets.append(unet(library))
    torch.testing.assert_close(nets[0].state_dict(), nets[1].state_dict())
    ours, (features, indices) = unet(spconv).to("opencl"), cloud()
    ours.load_state_dict(nets[1].state_dict())
    y, expected = (
        ours(sparse(*on_device([features, indices]))),
        nets[1](sparse(features, indices, library=theirs)),
    )
    assert_close([y.features, y.indices, y.dense()], [expected.features, expected.indices, expected.dense()])
    assert set(y.indice_dict) == set(expected.indice_dict)


@pytest.mark.sweep
@pytest.mark.parametrize("shape", [(40,), (9, 8), SHAPE, (4, 5, 3, 4)])
@pytest.mark.parametrize("kind", ["SubMConv", "SparseConv", "SparseConvTranspose", "SparseMaxPool"])
def test_each_rank_as_in_spconv(theirs, kind, shape):
    arguments = {"SubMConv": (CHANNELS, 5, 3), "SparseMaxPool": (2,)}.get(kind, (CHANNELS, 5, 3, 2, 1))
    ours, expected = (getattr(each, f"{kind}{len(shape)}d")(*arguments) for each in (spconv, theirs))
    ours.load_state_dict(expected.state_dict())
    features, indices = cloud(30, shape)
    features = features.abs()  # its maxima start at 0
    y = ours.to("opencl")(sparse(*on_device([features, indices]), shape))
    assert_close([y.dense()], [expected(sparse(features, indices, shape, theirs)).dense()])


def test_the_arguments_are_those_of_spconv(theirs):
    def arguments(kind):
        return [(each.name, each.default) for each in inspect.signature(kind.__init__).parameters.values()]

    for name in spconv.__all__:
        assert hasattr(theirs, name)
        if name.endswith(("d", "Pool")):
            assert arguments(getattr(spconv, name)) == arguments(getattr(theirs, name)), name


def test_training_and_copies():
    net, (features, indices) = unet(spconv).to("opencl"), on_device(cloud())
    labels, untrained = features[:, :3].argmax(1), copy.deepcopy(net)
    optimizer, losses = torch.optim.Adam(net.parameters(), 0.03), []
    for _ in range(25):
        optimizer.zero_grad()
        loss = F.cross_entropy(on_features(net, features.detach(), indices), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 4
    assert F.cross_entropy(on_features(untrained, features, indices), labels).item() == losses[0]

    torch.save(net.eval().cpu(), file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    expected = on_features(net.to("opencl"), features, indices)
    with torch.inference_mode():
        assert_close([on_features(loaded.to("opencl"), features, indices.clone())], [expected], 0)


def test_autocast():
    arguments = on_device([spconv.SubMConv3d(CHANNELS, 5, 3), *cloud()])
    ours = both_passes(torch.autocast("opencl", torch.float16)(on_features), *arguments)
    assert [each.dtype for each in ours] == [torch.float16] + [torch.float32] * 3
    assert_close(ours, both_passes(on_features, *arguments), 1e-2, check_dtype=False)


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # which Dynamo itself reads after a graph break
@pytest.mark.parametrize("how", ["checkpoint", "save_on_cpu", "compile"])
def test_other_ways_to_run(how):
    def saved_on_cpu(*arguments):
        with torch.autograd.graph.save_on_cpu():
            return on_features(*arguments)

    run = {
        "checkpoint": lambda *arguments: checkpoint(on_features, *arguments, use_reentrant=False),
        "save_on_cpu": saved_on_cpu,
        "compile": lambda *arguments: torch.compile(on_features, backend=backend)(*arguments),
    }[how]
    arguments = on_device([unet(spconv), *cloud()])
    assert_close(both_passes(run, *arguments), both_passes(on_features, *arguments))


def test_backward_frees_the_rulebooks():
    layer, features, indices = on_device([spconv.SparseConv3d(CHANNELS, 5, 3, 2, 1), *cloud()])
    loss = on_features(layer, features, indices).sum()
    loss.backward()
    gc.collect()
    held, loss = torch.opencl.memory_allocated(), loss.detach()
    assert torch.opencl.memory_allocated() == held


def test_rulebooks_are_shared_also_by_a_tensor_made_of_the_same_indices():
    down, layer = spconv.SparseConv3d(CHANNELS, 5, 3, 2, 1), spconv.SubMConv3d(5, 5, 3, indice_key="key")
    x = layer.to("opencl")(down.to("opencl")(sparse(*on_device(cloud()))))
    again = spconv.SparseConvTensor(x.features, x.indices, x.spatial_shape, BATCH, indice_dict=x.indice_dict)
    alone = launches(layer, x)
    assert launches(layer, again) == alone
    assert not any("neighbors" in name or "sort" in name for name in alone)


def test_indices_may_be_changed_between_layers():
    def run(writes, net, features, indices):
        x = net[0](sparse(features, indices))
        if writes:
            x.indices[:, 1:] *= 2
            x.spatial_shape = list(SHAPE)
        else:
            x = sparse(x.features, (x.indices * torch.tensor([1, 2, 2, 2], device="opencl")).int())
        return net[1](x).dense()

    net = nn.ModuleList([spconv.SparseConv3d(CHANNELS, 5, 3, 2, 1), spconv.SubMConv3d(5, 5, 3, dilation=2)])
    arguments = on_device([net, *cloud()])
    assert_close(both_passes(run, True, *arguments), both_passes(run, False, *arguments), 0)

    x = sparse(*arguments[1:])
    before = x.dense()
    x.indices[:, 0] = 1 - x.indices[:, 0]
    assert_close([x.dense()], [before.flip(0)], 0)


def test_no_voxels():
    net, features, indices = on_device([unet(spconv), *cloud(0)])
    y = net(sparse(features, indices))
    y.dense().sum().backward()
    assert y.features.shape == (0, 3)
    assert not y.dense().any() and not net[0].weight.grad.any()


def test_construction_needs_no_device_and_prints_its_arguments():
    assert launches(unet, spconv) == []
    with torch.device("meta"):
        layer = spconv.SubMConv2d(2, 3, 3, bias=False, indice_key="key")
    assert layer.weight.is_meta and list(layer.state_dict()) == ["weight"]
    assert repr(layer).startswith("SubMConv2d(2, 3, kernel_size=(3, 3)") and "indice_key=key" in repr(layer)


def test_mistakes():
    layer, (features, indices) = spconv.SubMConv3d(CHANNELS, 5, 3), on_device(cloud())
    with pytest.raises(errors.DeviceError, match=r'\.to\("opencl"\)'):
        layer(sparse(features, indices))
    layer.to("opencl")
    with pytest.raises(errors.DeviceError, match=r"\[60, 4\] is on cpu"):
        layer(sparse(features, indices.cpu()))
    with pytest.raises(errors.DTypeError, match="expected a SparseConvTensor"):
        layer(features)
    with pytest.raises(errors.ArgumentError, match="duplicate"):
        layer(sparse(features, indices * 0))
    with pytest.raises(errors.OutOfRangeError, match="outside"):
        layer(sparse(features, indices, (2, 2, 2)))
    with pytest.raises(errors.ArgumentError, match="expected 4 input channels"):
        layer(sparse(features[:, :3], indices))
    with pytest.raises(errors.ArgumentError, match="no earlier layer"):
        spconv.SparseInverseConv3d(CHANNELS, 5, 3, "down").to("opencl")(sparse(features, indices))
    with pytest.raises(errors.ArgumentError, match="record_voxel_count"):
        spconv.SparseMaxPool3d(2, record_voxel_count=True)
    with pytest.raises(errors.DeviceError, match=r"torch\.func"):
        torch.func.grad(lambda x: on_features(layer, x, indices).sum())(features)
