"""ModuleDict and ParameterList."""

import copy

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib.errors import ArgumentError, DTypeError, OutOfRangeError
from tests.autograd.oracle import assert_close
from tests.compiler.conftest import replays  # noqa: F401
from tests.compiler.twins import Net

pytestmark = pytest.mark.usefixtures("any_driver")


def test_a_module_dict_acts_as_a_dict():
    relu, tanh = nn.ReLU(), nn.Tanh()
    layers = nn.ModuleDict([("b", relu), ("a", tanh)])
    layers.update(nn.ModuleDict({"0": nn.Linear(2, 3), "b": tanh}))
    assert list(layers) == ["b", "a", "0"] and len(layers) == 3
    assert layers["b"] is layers.b is tanh and "a" in layers and "training" not in layers
    assert list(copy.deepcopy(layers).state_dict()) == ["0.weight", "0.bias"]
    del layers["0"]
    assert layers.pop("a") is tanh and dict(layers) == dict(layers.items()) == {"b": tanh}
    assert not layers.eval()["b"].training
    layers.clear()
    assert list(layers.values()) == []


def test_a_module_dict_refuses():
    layers = nn.ModuleDict({"a": nn.ReLU()})
    with pytest.raises(KeyError, match=r"^there is no module 'b' among \['a'\]") as caught:
        layers["b"]
    assert isinstance(caught.value, pz.PuzzleError)
    for key in "keys", "train", "_buffers", "forward", "a.b", "", 1:
        with pytest.raises(ArgumentError, match="cannot"):
            layers[key] = nn.ReLU()
    for entries in {"b": 1}, [nn.ReLU()], nn.ReLU():
        with pytest.raises(DTypeError):
            layers.update(entries)
    assert list(layers) == ["a"]


def test_a_parameter_list_acts_as_a_list():
    first, plain = nn.Parameter(np.float32([1])), pz.empty(2)
    weights = nn.ParameterList([first, plain])
    weights += weights[:1]
    weights[-2] = pz.empty(3)
    assert weights[0] is weights[2] is first and isinstance(weights[1], nn.Parameter)
    assert [each.shape for each in weights] == [(1,), (3,), (1,)] and len(weights) == 3
    assert list(weights.state_dict()) == ["0", "1", "2"]
    assert repr(weights) == "ParameterList((1,), (3,), (1,))"
    with pytest.raises(OutOfRangeError, match="index 3 is out of range for 3 parameters"):
        weights[3] = first
    for entries in [1.0], first:
        with pytest.raises(DTypeError):
            weights.extend(entries)


def test_a_replay_sees_every_change(replays):  # noqa: F811
    def forward(net, x):
        for weight in net.weights:
            x = x * weight
        for layer in net.layers.values():
            x = layer(x)
        return x

    layers, weights = nn.ModuleDict({"a": nn.ReLU(), "b": nn.Sigmoid()}), nn.ParameterList([pz.full(2, 2.0)])
    net, x = Net(forward, layers=layers, weights=weights), pz.to_device(np.float32([-1, 1]))
    fast = pz.compile(net, replay=True)
    for change in (
        lambda: None,
        lambda: layers.update({"a": layers.pop("a")}),
        lambda: layers.pop("b"),
        lambda: weights.append(pz.full(2, 3.0)),
        lambda: weights.__setitem__(0, pz.full(2, 5.0)),
    ):
        change()
        replays.clear()
        with pz.no_grad():
            for _ in range(4):
                assert_close(fast(x), net(x).get())
        assert replays
