"""Running a net compiled and as it is, side by side."""

import copy

import numpy as np

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib.autograd.nested import tensors_in
from tests.autograd.oracle import assert_close, leaf, normal


class Net(nn.Module):
    """`function(net, x)` over the given layers."""

    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def scrambled(net):
    """With batch norms that are far from the identity."""
    state = net.state_dict()
    for seed, (key, array) in enumerate(state.items()):
        if array.ndim == 1:
            noise = normal(len(array), seed=seed)
            state[key] = (0.5 + abs(noise) if key.endswith("running_var") else noise / 2).astype(array.dtype)
    net.load_state_dict(state)
    return net


def results(net, x, backward=True):
    """All that one call changes or gives, by name."""
    net.zero_grad()
    pz.manual_seed(1)
    if not backward:
        with pz.no_grad():
            return {f"output {i}": y.get() for i, y in enumerate(tensors_in(net(pz.to_device(x))))}
    outputs = list(tensors_in(net(x := leaf(x))))
    pz.backward(outputs, [pz.to_device(normal(*y.shape, seed=i), y.dtype) for i, y in enumerate(outputs)])
    found = {f"output {i}": y.get() for i, y in enumerate(outputs)} | {"dx": x.grad.get()}
    gradients = {f"d {name}": p.grad.get() for name, p in net.named_parameters() if p.grad is not None}
    return found | gradients | net.state_dict()


def assert_same_results(actual, expected, tolerance=2e-5):
    """Each array is held to its own size, so a small gradient cannot hide beside a large one."""
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        assert actual[name].dtype == array.dtype
        if abs(array).max() < (noise := rounding_in(name, expected, tolerance)):
            assert actual[name].shape == array.shape
            assert (abs(actual[name] - array) <= noise).all(), name
        else:
            assert_close(actual[name], array, tolerance, name)


def rounding_in(name, results, tolerance):
    """The gradient of a bias before a batch norm is 0: the terms that make up its weight's cancel."""
    if not (name.startswith("d ") and name.endswith("bias")):
        return 0
    return tolerance * np.abs(results.get(name.removesuffix("bias") + "weight", 0)).max()


def compiled_launches(net, x, backward=True, tolerance=2e-5):
    """The kernels of a compiled call, as (forward, backward), once its results have proved right."""
    expected = results(copy.deepcopy(net), x, backward)
    with pz.profile() as profile:
        actual = results(pz.compile(net), x, backward)
    assert_same_results(actual, expected, tolerance)
    return [[each.kernel for each in profile.launches if each.backward == way] for way in (False, True)]
