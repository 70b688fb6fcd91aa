"""Weights going out of a net and into another."""

import copy

import numpy as np
import pytest
from safetensors.numpy import save_file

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


def tied():
    """A Parameter, a buffer and a module under two names each, and two Parameters on one memory."""
    shared = nn.BatchNorm1d(3)
    net = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5, bias=False), shared, shared, nn.PReLU(3))
    net[1].weight, net[4].weight = net[0].weight, nn.Parameter(shared.bias.detach())
    net.register_buffer("mean", shared.running_mean)
    return net


TIES = [
    ("0.weight", "1.weight"),
    ("2.weight", "3.weight"),
    ("2.bias", "3.bias", "4.weight"),
    ("mean", "2.running_mean", "3.running_mean"),
    ("2.running_var", "3.running_var"),
]


def tied_state():
    state = tied().state_dict()
    return state | {key: normal(*state[key].shape, seed=n) for n, keys in enumerate(TIES) for key in keys}


@pytest.fixture(params=["load_state_dict", "load"])
def load(request, tmp_path):
    def through_a_file(net, state, **options):
        save_file(state, tmp_path / "net.safetensors")
        return pz.load(tmp_path / "net.safetensors", net, **options)

    return through_a_file if request.param == "load" else nn.Module.load_state_dict


@pytest.mark.parametrize("kept", range(3))
def test_tied_weights_load_from_any_one_name(load, kept):
    net, state = tied(), tied_state()
    dropped = {key for keys in TIES for key in keys if key != keys[kept % len(keys)]}
    assert load(net, {key: array for key, array in state.items() if key not in dropped}) == ([], [])
    assert_state(net, state)


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("keys", TIES, ids=str)
def test_tied_weights_that_differ_are_refused(load, keys, strict):
    net, state = tied(), tied_state()
    before = net.state_dict()
    state[keys[-1]].flat[-1] += 1e-3
    with pytest.raises(ArgumentError, match=f"tied in the net, but different: {keys[0]} and {keys[-1]}"):
        load(net, state, strict=strict)
    assert_state(net, before)


def test_tied_weights_are_compared_as_the_net_would_hold_them(load):
    net, state = tied(), tied_state()
    state["0.weight"][0, 0] = np.nan
    load(net, state | {"1.weight": state["0.weight"].astype(np.float64) * (1 + 1e-12)})
    np.testing.assert_array_equal(net[1].weight.get(), state["0.weight"])


def test_a_tied_weight_is_missing_only_without_any_of_its_names(load):
    net, state = tied(), tied_state() | {"extra": normal(2)}
    del state["0.weight"], state["1.weight"], state["3.weight"]
    with pytest.raises(ArgumentError, match=r"missing: 0\.weight, 1\.weight; unexpected: extra"):
        load(net, state)
    result = load(net, state, strict=False)
    assert (result.missing_keys, result.unexpected_keys) == (["0.weight", "1.weight"], ["extra"])
    assert_same(net[3].weight, state["2.weight"])
