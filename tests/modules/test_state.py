"""Weights going out of a net and into another."""

import copy

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib.errors import ArgumentError
from tests.autograd.oracle import assert_close, assert_same, normal

pytestmark = pytest.mark.usefixtures("any_driver")


def make():
    net = nn.Sequential({"fc": nn.Linear(3, 2), "bn": nn.BatchNorm2d(2)})
    net.register_buffer("scratch", normal(2), persistent=False)
    return net


def other_state():
    state = make().state_dict()
    return {key: np.asarray(array + 1 + seed, array.dtype) for seed, (key, array) in enumerate(state.items())}


def assert_state(net, expected):
    assert list(net.state_dict()) == list(expected)
    for key, array in net.state_dict().items():
        assert_same(array, expected[key])


def test_keys_shapes_and_dtypes_are_pytorchs():
    assert {key: (array.shape, array.dtype.name) for key, array in make().state_dict().items()} == {
        "fc.weight": ((2, 3), "float32"),
        "fc.bias": ((2,), "float32"),
        "bn.weight": ((2,), "float32"),
        "bn.bias": ((2,), "float32"),
        "bn.running_mean": ((2,), "float32"),
        "bn.running_var": ((2,), "float32"),
        "bn.num_batches_tracked": ((), "int64"),
    }


def test_loading_writes_into_the_same_parameters_and_converts():
    net, state = make(), other_state()
    weight = net.fc.weight
    given = state | {"fc.weight": np.asfortranarray(state["fc.weight"], np.float64)}
    given["fc.bias"] = pz.to_device(state["fc.bias"])
    assert net.load_state_dict(given) == ([], [])
    assert net.fc.weight is weight
    assert_state(net, state)


@pytest.mark.parametrize(
    ("change", "text"),
    [
        (lambda state: state.pop("bn.bias"), "missing: bn.bias"),
        (lambda state: state.update(scratch=normal(2)), "unexpected: scratch"),
        (lambda state: state.update({"bn.bias": normal(1)}), r"bn.bias is \(1,\) instead of \(2,\)"),
        (lambda state: state.update({"bn.bias": ["a", "b"]}), "not numbers: bn.bias"),
    ],
)
def test_weights_that_do_not_fit_change_nothing(change, text):
    net, state = make(), other_state()
    before = net.state_dict()
    change(state)
    with pytest.raises(ArgumentError, match=text):
        net.load_state_dict(state)
    assert_state(net, before)


def test_loading_a_part():
    net, part = make(), {"fc.bias": normal(2)}
    before = net.state_dict()
    result = net.load_state_dict(part | {"extra": normal(2)}, strict=False)
    assert result.unexpected_keys == ["extra"]
    assert result.missing_keys == [key for key in before if key not in ("fc.bias", "bn.num_batches_tracked")]
    assert_state(net, before | part)


def test_save_and_load(tmp_path):
    net, state, restored = make(), other_state(), make()
    net.load_state_dict(state)
    pz.save(tmp_path / "net.safetensors", net)
    pz.load(tmp_path / "net.safetensors", restored)
    assert_state(restored, state)


def test_a_deep_copy_is_independent_and_keeps_what_is_shared(scale):
    w, x = normal(4, 3), normal(4, 3, seed=1)
    net = nn.Sequential(scale(w), scale(w), scale(w)).eval()
    net[1].weight, net[2].weight.requires_grad = net[0].weight, False
    net(pz.to_device(x))
    twin = copy.deepcopy(net)
    net[0].weight.detach().fill(0)
    assert twin[0].weight is twin[1].weight
    assert [(type(p), p.requires_grad) for p in twin.parameters()] == [
        (nn.Parameter, True),
        (nn.Parameter, False),
    ]
    assert not twin.training
    assert_close(twin(pz.to_device(x)), x * w**3)
    twin.backward(pz.to_device(x))
    assert_close(twin[0].weight.grad, 2 * (x * w) ** 2)
    assert net[0].weight.grad is None


def test_one_seed_gives_one_set_of_weights():
    weights = []
    for seed in 1, 1, 2:
        pz.manual_seed(seed)
        weights.append(nn.Linear(3, 2).weight.get())
    assert_same(weights[0], weights[1])
    assert (weights[0] != weights[2]).all()
