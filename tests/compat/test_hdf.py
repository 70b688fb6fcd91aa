import os
from pathlib import Path

import h5py
import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib.compat import load_hdf
from puzzlelib.errors import ArgumentError, FormatError
from tests.autograd.oracle import assert_close, normal
from tests.compat.checkpoints import container, layer, write

pytestmark = pytest.mark.usefixtures("any_driver")


def original(name):
    path = Path(os.environ.get("PUZZLELIB_TEST_DATA", "")) / "puzzlelib-1.0.2" / f"{name}.hdf"
    if not path.exists():
        pytest.skip(f"PUZZLELIB_TEST_DATA names no folder with {path.parent.name}/{path.name}")
    with np.load(path.with_suffix(".npz")) as arrays:
        return path, pz.to_device(arrays["input"]), arrays["output"]


@pytest.mark.full
@pytest.mark.parametrize("name", ["mlp", "convbn", "residual", "shared"])
def test_the_originals_files_give_its_outputs(name):
    path, x, expected = original(name)
    np.testing.assert_allclose(load_hdf(path).eval()(x), expected, rtol=0, atol=1e-5, equal_nan=False)


@pytest.mark.full
def test_the_originals_file_fills_a_net_with_other_names():
    path, x, expected = original("convbn")
    net = nn.Sequential(
        *(nn.Conv2d(3, 6, 3, 2, 1, bias=False), nn.BatchNorm2d(6), nn.ELU(), nn.Conv2d(6, 4, 3)),
        *(nn.BatchNorm2d(4, eps=0.01), nn.Flatten(), nn.Linear(36, 5), nn.BatchNorm1d(5)),
    )
    np.testing.assert_allclose(load_hdf(path, net).eval()(x), expected, rtol=0, atol=1e-5, equal_nan=False)


W, B, V, X = normal(4, 4), normal(4, seed=1), normal(4, 3, seed=2), normal(5, 4, seed=3)
SQUARE = layer("Linear", insize=4, outsize=4, useBias=True, transpose=False)


def test_a_blueprint_with_branches_statistics_and_a_shared_weight(tmp_path):
    blueprint = container(
        "Sequential",
        first=SQUARE,
        copies=layer("Replicate", times=2),
        both=container(
            "Parallel", second=SQUARE, act=layer("Activation", activation="leakyRelu", args=[0.2])
        ),
        add=layer("Add"),
        bn=layer("BatchNorm", size=4, epsilon=0.5, minFactor=0.1, affine=True),
    )
    scale, shift, mean, variance = abs(normal(4, 1, 4, 1, 1))
    variables = {"first.W": W, "first.b": B, "both.second.W": W, "both.second.b": -B}
    variables |= {"bn.scale": scale, "bn.bias": shift}
    path = write(tmp_path / "a.hdf", variables, blueprint, "my.net", {"bn.mean": mean, "bn.var": variance})
    net, h = load_hdf(path).eval(), X @ W + B
    h = h @ W - B + np.maximum(h, 0.2 * h)
    expected = (h - mean.ravel()) / np.sqrt(variance.ravel() + 0.5) * scale.ravel() + shift.ravel()
    assert_close(net(pz.to_device(X)), expected)
    assert net.first.weight is net.both.second.weight


def test_a_graph(tmp_path):
    parts = {"a": SQUARE, "cut": layer("Split", axis=1, sections=[1, 3]), "join": layer("Concat", axis=1)}
    wires = {"join": [["cut", [1]], ["a", None]], "cut": [["a", None]], "a": []}
    blueprint = container("Graph", **parts) | {"graph": wires, "inputs": ["a"], "outputs": ["join"]}
    net, h = load_hdf(write(tmp_path / "a.hdf", {"a.W": W, "a.b": B}, blueprint)), X @ W + B
    assert_close(net(pz.to_device(X)), np.hstack([h[:, 1:], h]))


@pytest.mark.parametrize("names", [("z", "a"), ("0", "1")], ids=["by name", "in order"])
def test_a_file_without_a_blueprint_fills_a_net_or_leaves_it(tmp_path, names):
    path = write(tmp_path / "a.hdf", {"z.W": W, "z.b": B, "a.W": V})
    with pytest.raises(FormatError, match="no blueprint"):
        load_hdf(path)
    net = nn.Sequential(dict(zip(names, [nn.Linear(4, 4), nn.Linear(4, 3, bias=False)], strict=True)))
    assert_close(load_hdf(path, net)(pz.to_device(X)), (X @ W + B) @ V)
    for other in nn.Sequential(nn.Linear(4, 4)), nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2, bias=False)):
        before = other[0].weight.get()
        with pytest.raises(ArgumentError, match=r"2 layers|1\.weight"):
            load_hdf(path, other)
        assert np.array_equal(other[0].weight.get(), before)


@pytest.mark.parametrize(
    ("order", "gates", "parts"),
    [
        ("cudnn", [0, 1, 2, 3], ["ih_l0", "hh_l0", "ih_l0_reverse", "hh_l0_reverse"]),
        ("miopen", [0, 1, 3, 2], ["ih_l0", "ih_l0_reverse", "hh_l0", "hh_l0_reverse"]),
    ],
)
def test_the_order_of_recurrent_weights_is_an_option(tmp_path, order, gates, parts):
    state = nn.LSTM(3, 2, bidirectional=True).state_dict()
    flat = [state[f"{kind}_{part}"].reshape(4, -1)[gates] for kind in ("weight", "bias") for part in parts]
    scheme = {"insize": 3, "hsize": 2, "layers": 1, "mode": "lstm", "direction": "bi", "getSequences": True}
    blueprint = container("Sequential", rnn=layer("RNN", **scheme))
    path = write(tmp_path / "a.hdf", {"rnn.W": np.concatenate(flat, None)}, blueprint)
    with pytest.raises(ArgumentError, match="rnn_order"):
        load_hdf(path)
    loaded = load_hdf(path, rnn_order=order).rnn.stack.state_dict()
    assert all(np.array_equal(loaded[key], state[key]) for key in state)


def test_all_that_cannot_be_rebuilt_is_listed(tmp_path):
    blueprint = container("Sequential", a=layer("Glue"), b=layer("Activation", activation="relu", slc=[1]))
    with pytest.raises(FormatError, match=r"Glue \(a\), Activation with slc=\[1\] \(b\)"):
        load_hdf(write(tmp_path / "a.hdf", {}, blueprint))


@pytest.mark.parametrize("kind", ["link", "storage"])
def test_no_other_file_is_read(tmp_path, kind):
    other = write(tmp_path / "other.hdf", {"a.W": W})
    with h5py.File(write(tmp_path / "a.hdf", {"a.W": W}), "a") as file:
        del file["params/0"]
        if kind == "link":
            file["params/0"] = h5py.ExternalLink(other, "params/0")
        else:
            file.create_dataset("params/0", (4, 4), "f4", external=[(other, 0, 64)])
    with pytest.raises(FormatError, match="another"):
        load_hdf(tmp_path / "a.hdf", nn.Linear(4, 4, bias=False))


def test_names_that_agree_win_over_the_order(tmp_path):
    path = write(tmp_path / "a.hdf", {"query.W": W, "key.W": -W, "out.W": 2 * W})
    net = nn.Sequential({name: nn.Linear(4, 4, bias=False) for name in ("key", "query", "proj")})
    assert_close(
        np.stack([each.get().T for each in load_hdf(path, net).parameters()]), np.stack([-W, W, 2 * W])
    )
