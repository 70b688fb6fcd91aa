"""A module gets the very lists and dicts that it was given."""

import contextlib

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib.errors import GradientError

pytestmark = pytest.mark.usefixtures("any_driver")


class Calls(nn.Module):
    def __init__(self, function):
        self.forward = function


def hooked(module):
    module.register_full_backward_hook(lambda *arguments: None)
    return module


WRAPPINGS = {
    "plain": lambda module: module,
    "compiled": pz.compile,
    "nested": lambda module: Calls(lambda *args, **kwargs: module(*args, **kwargs)),
    "with a backward hook": hooked,
}


@pytest.mark.parametrize("mode", [contextlib.nullcontext, pz.no_grad])
@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_what_forward_writes_into_them_stays(wrapping, mode):
    first = pz.ones(2)
    cache, log = {"keys": [first, first]}, [pz.ones(2)]

    def forward(x, pair, *, notes):
        assert pair[0] is cache and notes is log and cache["keys"][0] is first
        pair[0]["keys"].append(x * 2)
        pair[0]["calls"] = 1
        notes.clear()
        return x + 1

    with mode():
        WRAPPINGS[wrapping](Calls(forward))(pz.ones(2), (cache, 0), notes=log)
    assert cache["keys"][0] is first and cache["keys"][1] is first and not first.requires_grad
    assert (cache["keys"][2].get().tolist(), cache["calls"], log) == ([2, 2], 1, [])


def test_one_that_is_returned_is_the_same_too():
    cache = {"keys": []}
    _, returned = Calls(lambda x, own: (own["keys"].append(x * 2) or x, own))(pz.ones(2), cache)
    assert returned is cache and not cache["keys"][0].requires_grad


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_each_place_has_its_gradient_though_forward_empties_the_list(wrapping):
    x, y = pz.ones(2), pz.ones(2)
    net = WRAPPINGS[wrapping](Calls(lambda xs: 5 * xs.pop()["y"] + 3 * xs.pop() + 2 * xs.pop()))
    net([x, x, {"y": y}])
    first, second, named = net.backward(pz.ones(2))
    assert [each.get().tolist() for each in (first, second, named["y"])] == [[2, 2], [3, 3], [5, 5]]


def test_a_backward_hook_sees_the_gradients_of_a_list():
    net, seen = Calls(lambda xs: 2 * xs[0] + 3 * xs[1]), []
    net.register_full_backward_hook(lambda module, dx, dy: seen.extend(float(each) for each in dx))
    net([pz.ones(1), pz.ones(1)])
    net.backward(pz.ones(1))
    assert seen == [2, 3]


@pytest.mark.parametrize("mode", [contextlib.nullcontext, pz.no_grad])
def test_their_tensors_are_inputs_like_any_other(mode):
    def forward(xs):
        x = xs[0]
        x += 1
        return x

    given = pz.ones(2)
    with mode():
        assert Calls(forward)([given]).get().tolist() == [2, 2]
    np.testing.assert_array_equal(given.get(), 1)


def test_a_raw_kernel_refuses_them_and_an_error_leaves_the_list_alone():
    x = pz.ones(2)
    given = [x, x]
    with pytest.raises(GradientError, match="softmax"):
        Calls(lambda xs: pz.kernels.softmax(xs[0], 0))(given)
    assert given[0] is given[1] is x and not x.requires_grad
