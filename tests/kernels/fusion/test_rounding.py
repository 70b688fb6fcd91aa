"""The one rule for rounding half and bfloat16, in `fuse` and in a compiled call."""

import random

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib import modules as nn
from puzzlelib.compiler import lazily
from tests.autograd.oracle import leaf, normal
from tests.compiler.twins import Net

FULL = pytest.mark.full
each_dtype = pytest.mark.parametrize("dtype", [np.float16, pz.bfloat16], ids=["half", "bfloat16"])


def compiled(function):
    """Like `fuse`, it keeps nothing for a backward pass."""
    return pz.no_grad()(pz.compile(Net(lambda net, *inputs: function(*inputs))).__call__)


STEPS = [
    lambda a, b: a + b,
    lambda a, b: a * b - 0.3,
    lambda a, b: pz.where((a > 0.123) & (b < 1), b, a / 3),
    lambda a, b: pz.tanh(a).__iadd__(0.1),
    lambda a, b: (a * 1.1).astype(b.dtype) - b,
    lambda a, b: a * (b * 5e4).isfinite(),
    lambda a, b: a - b.max(-1, keepdims=True),
    lambda a, b: a * b.mean(0, keepdims=True),
]


@each_dtype
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=FULL) for seed in (1, 2))])
def test_fused_and_compiled_give_the_same_bits(any_driver, dtype, seed):
    """The compiler stores some of the values that `fuse` computes again."""
    draw = random.Random(seed)
    program = [(step, draw.randint(1, 3)) for step in draw.sample(STEPS, 5)]

    def function(*values):
        for step, back in program:
            values += (step(values[-1], values[-back]),)
        return values[-1], values[-3]

    for start in range(0, 9, 3):
        shapes = (37,), (2, 1), (2, 37)
        inputs = [pz.to_device(normal(*shape, seed=start + i), dtype) for i, shape in enumerate(shapes)]
        fused, lazy = (wrap(function)(*inputs) for wrap in (kernels.fuse, compiled))
        assert [each.get().tobytes() for each in fused] == [each.get().tobytes() for each in lazy]


@pytest.mark.parametrize("wrap", [kernels.fuse, compiled])
def test_what_is_rounded(any_driver, wrap):
    def function(x):
        wide, returned = x + 1, x + 1
        return returned, wide - 1, returned - 1, (x + 1).astype(x.dtype) - 1

    x = pz.full(3, 2**-12, np.float16)
    assert [float(each[0]) for each in wrap(function)(x)] == [1, 2**-12, 0, 0]


@pytest.mark.parametrize("wrap", [kernels.fuse, compiled])
def test_nothing_overflows_on_the_way_but_isfinite_sees_that_it_would(any_driver, wrap):
    def function(x):
        squares = x * x
        return squares / squares.sum(), squares.isfinite()

    shares, is_finite = wrap(function)(pz.full(4, 300, np.float16))
    assert (shares.get().tolist(), is_finite.get().tolist()) == ([0.25] * 4, [False] * 4)


def test_a_rounded_maximum_equals_one_of_its_operands(any_driver):
    def function(x):
        y = x / 3
        largest = y.max()
        return y == largest, largest

    assert kernels.fuse(function)(pz.to_device([0, 1], np.float16))[0].get().tolist() == [False, True]


def test_backward_sees_rounded_values_also_in_the_plan_of_forward(any_driver):
    """The ReLU's input vanishes in half, so no gradient passes. The other gradient overflows on its way."""
    small, x = leaf(np.full(3, 1e-4, np.float16)), leaf(np.ones(3, np.float16))
    with lazily(any_driver):
        (nn.ReLU()(small * 1e-4).sum() + (x * 1e-3 * 300 * 300).sum()).backward()
    assert (small.grad.get().tolist(), x.grad.get().tolist()) == ([0] * 3, [np.inf] * 3)
