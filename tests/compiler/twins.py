"""Running a net compiled and as it is, side by side."""

import copy

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib.autograd.nested import tensors_in
from tests.autograd.oracle import leaf, normal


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


def results(net, x, backward=True, factor=1):
    """All that one call changes or gives, by name."""
    net.zero_grad()
    pz.manual_seed(1)
    if not backward:
        with pz.no_grad():
            return {f"output {i}": y.get() for i, y in enumerate(tensors_in(net(pz.to_device(x))))}
    outputs = list(tensors_in(net(x := leaf(x))))
    upstream = [pz.to_device(factor * normal(*y.shape, seed=i), y.dtype) for i, y in enumerate(outputs)]
    pz.backward(outputs, upstream)
    found = {f"output {i}": y.get() for i, y in enumerate(outputs)} | {"dx": x.grad.get()}
    gradients = {f"d {name}": p.grad.get() for name, p in net.named_parameters() if p.grad is not None}
    return found | gradients | net.state_dict()


def assert_same_results(actual, expected, tolerance=2e-5, rounding=None):
    """Each array is held to its own size, or to its own `rounding` if that is more."""
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        assert (actual[name].shape, actual[name].dtype) == (array.shape, array.dtype), name
        allowed = max(tolerance * float(abs(array).max(initial=0)), (rounding or {}).get(name, 0))
        assert abs(actual[name].astype(float) - array).max(initial=0) <= allowed, name


def rounding_of(net, x, expected):
    """What rounding does to each gradient. One whose terms cancel, as before a batch norm, is nothing else.

    Gradients are linear in the upstream one, so a multiple of that changes them by rounding alone.
    """
    others = {factor: results(copy.deepcopy(net), x, factor=factor) for factor in (0.7, 1.3)}
    return {
        name: 4
        * max(abs(other[name].astype(float) / factor - array).max() for factor, other in others.items())
        for name, array in expected.items()
        if name.startswith("d ")
    }


def compiled_launches(net, x, backward=True, tolerance=2e-5):
    """The kernels of a compiled call, as (forward, backward), once its results have proved right."""
    expected = results(copy.deepcopy(net), x, backward)
    rounding = rounding_of(net, x, expected) if backward else None
    with pz.profile() as profile:
        actual = results(pz.compile(net), x, backward)
    assert_same_results(actual, expected, tolerance, rounding)
    return [[each.kernel for each in profile.launches if each.backward == way] for way in (False, True)]
