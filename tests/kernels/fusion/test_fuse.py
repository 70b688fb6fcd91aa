"""Generated kernels against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import puzzlelib as pz
from benchmarks import fused_functions
from puzzlelib import kernels
from puzzlelib import modules as nn
from puzzlelib.autograd.nested import tensors_in
from puzzlelib.errors import ArgumentError, DTypeError, GradientError
from tests.autograd.oracle import assert_close, assert_same, normal

FULL = pytest.mark.full


def launches_of(function, *arguments):
    with pz.profile() as profile:
        results = list(tensors_in(function(*arguments)))
    return results, len(profile.launches)


def assert_like_numpy(results, expected):
    for result, wanted in zip(results, expected if isinstance(expected, tuple) else [expected], strict=True):
        if result.dtype == bool:
            assert_same(result, wanted)
        else:
            assert_close(result, wanted, 1e-3 if result.dtype == np.float16 else 2e-5)


@pytest.mark.parametrize(
    ("layout", "dtype"),
    [
        ("NHWC", np.float16),
        *(
            pytest.param(*each, marks=FULL)
            for each in [("NCHW", np.float16), ("NCHW", np.float32), ("NHWC", np.float32)]
        ),
    ],
)
@pytest.mark.parametrize("function", fused_functions.CASES, ids=lambda each: each.__name__)
def test_steps_of_training_are_one_pass(driver, function, layout, dtype):
    axes, arrays = fused_functions.arguments(fused_functions.CASES[function], (3, 19, 5, 7), layout, dtype)
    tensors = [pz.to_device(np.stack([each, each]))[1] for each in arrays]
    results, launches = launches_of(kernels.fuse(function), pz, axes, *tensors)
    assert_like_numpy(results, function(np, axes, *(each.astype(float) for each in arrays)))
    unfused = tensors_in(function(pz, axes, *tensors))
    assert [each.dtype for each in results] == [each.dtype for each in unfused]
    assert launches <= 1 + any(each.shape not in (arrays[0].shape,) for each in results)


STEPS = [
    lambda xp, a, b: a + b,
    lambda xp, a, b: a * b - 0.5,
    lambda xp, a, b: a / (abs(b) + 1),
    lambda xp, a, b: xp.where(a > 0.123, b, -a),
    lambda xp, a, b: xp.maximum(a, xp.tanh(b)),
    lambda xp, a, b: xp.sqrt(a * a + 1) * xp.isfinite(b),
    lambda xp, a, b: (a <= 0.321).astype(np.float32) + b,
    lambda xp, a, b: a - b.max(-1, keepdims=True),
    lambda xp, a, b: a + b.sum(0, keepdims=True) / 8,
]
ENDS = [
    lambda a, axis: a,
    lambda a, axis: a.astype(np.float16),
    lambda a, axis: a.sum(axis),
    lambda a, axis: a.max(axis, keepdims=True),
    lambda a, axis: (a > 1.234).any(axis),
    lambda a, axis: (a > -1.234).all(axis),
]
BACK = st.integers(1, 3)


@pytest.mark.parametrize("examples", [4, pytest.param(20, marks=FULL)])
def test_random_expressions(driver, examples):
    @settings(max_examples=examples)
    @given(
        program=st.lists(st.tuples(st.sampled_from(STEPS), BACK, BACK), min_size=2, max_size=7),
        ends=st.lists(
            st.tuples(st.sampled_from(ENDS), st.sampled_from([None, 0, -1])), min_size=1, max_size=3
        ),
        shapes=st.permutations([(3, 5, 19), (5, 1), (3, 1, 19)]),
    )
    def check(program, ends, shapes):
        def function(xp, half, *values):
            values = [half * values[0], *values]
            for step, a, b in program:
                values.append(step(xp, values[-a], values[-b]))
            return tuple(end(values[-back], axis) for back, (end, axis) in enumerate(ends, start=1))

        for seed in range(3):  # on one draw, `any` and `all` are often the same everywhere
            half, *others = (normal(*shape, seed=seed) for shape in shapes)
            arrays = [half.astype(np.float16), *others]
            results = kernels.fuse(function)(pz, *map(pz.to_device, arrays))
            assert_like_numpy(results, function(np, *(each.astype(float) for each in arrays)))

    check()


def test_numbers_and_python_are_not_frozen_and_the_source_is_shown(any_driver):
    shift = pz.ones(3)

    @kernels.fuse
    def scaled(x, factor, squares=False):
        return (x * x if squares else x) * factor + shift

    with pytest.raises(ArgumentError, match="call it first"):
        _ = scaled.source
    x = pz.arange(3.0)
    assert scaled(x, 2).get().tolist() == [1, 3, 5]
    shift += 1
    assert scaled(x, 3, squares=True).get().tolist() == [2, 5, 14]
    assert (scaled.source.count("multiply("), scaled.source.count("add(")) == (2, 1)


def test_a_cast_rounds_and_results_are_new(any_driver):
    x = pz.to_device([1.0001, 7e4, 0], np.float32)
    rounded, finite, same = kernels.fuse(
        lambda x: (x.astype(np.float16) * x.clip(0, 1), x.astype(np.float16).isfinite(), x)
    )(x)
    assert (rounded.get().tolist(), finite.get().tolist()) == ([1, np.inf, 0], [True, False, True])
    same += 1
    assert x.get()[2] == 0


@FULL
def test_more_tensors_than_one_kernel_takes(driver):
    arrays = [normal(5, 7, seed=seed) for seed in range(40)]
    (total,), launches = launches_of(kernels.fuse(sum), [pz.to_device(each) for each in arrays])
    assert_close(total, np.sum(arrays, 0, float))
    assert launches == 3


@pytest.mark.parametrize("in_the_call", [False, True])
def test_transposed_and_sliced_inputs_are_read_in_place(driver, in_the_call):
    def views(x, y):
        return x.T, y[::-1, ::2]

    def function(a, b):
        return a[:, 1:].astype(np.float32) * b[:, :-1] + a[0, 0], a[:, 1:]

    arrays = normal(37, 35), normal(35, 74, seed=1)
    x, y = map(pz.to_device, arrays)
    fused = kernels.fuse((lambda x, y: function(*views(x, y))) if in_the_call else function)
    results, launches = launches_of(lambda: fused(x, y) if in_the_call else fused(*views(x, y)))
    assert_like_numpy(results, function(*views(*arrays)))
    assert launches == 1


def test_a_transposed_argument_that_is_flattened_is_copied(any_driver):
    x = normal(3, 5)
    assert_close(kernels.fuse(lambda x: x.reshape(-1) + 1)(pz.to_device(x).T), x.T.reshape(-1) + 1)


def test_computed_values_may_be_reshaped_broadcast_and_overwritten(driver):
    def function(column, row):
        table = column * row
        table += 1
        return table.reshape(-1, 1) * table.reshape(1, -1)

    arrays = normal(3, 1), normal(5)
    results, launches = launches_of(kernels.fuse(function), *map(pz.to_device, arrays))
    assert_like_numpy(results, function(*arrays))
    assert launches == 1


def test_it_runs_inside_a_compiled_net(any_driver):
    swish = kernels.fuse(lambda x: x * x.sigmoid())

    class Net(nn.Module):
        def forward(self, x):
            return swish(x + 1) * 2

    x = normal(3, 5)
    with pz.no_grad():
        for _ in range(3):
            assert_close(pz.compile(Net())(pz.to_device(x)), 2 * (x + 1) / (1 + np.exp(-x - 1)))


@pytest.mark.parametrize(
    ("function", "error", "text"),
    [
        (lambda x: x @ x, ArgumentError, "uses matmul"),
        (lambda x: x.argmax(), ArgumentError, "argmax"),
        (lambda x: kernels.pad(x, (1, 1)), ArgumentError, "uses pad"),
        (lambda x: pz.cat([x, x]), ArgumentError, "concatenation"),
        (lambda x: (x + 1)[1:], ArgumentError, "slice"),
        (lambda x: (x + 1).T * 2, ArgumentError, "indexing of a value"),
        (lambda x: x.astype(np.int32) + 1, ArgumentError, "add of int32"),
        (lambda x: x.astype(np.int16) * x, ArgumentError, "a cast to int16"),
        (lambda x: x if x.sum() > 0 else -x, ArgumentError, "on the host"),
        (lambda x: x.fill(0), ArgumentError, "in place"),
        (lambda x: 3, DTypeError, "must return a Tensor"),
    ],
)
def test_what_cannot_be_fused_is_named(any_driver, function, error, text):
    x = pz.ones((3, 3))
    with pytest.raises(error, match=text):
        kernels.fuse(function)(x)
    assert float(x.sum()) == 9


def test_a_refused_slice_does_no_harm_later(any_driver):
    x = pz.ones((3, 4))
    with pytest.raises(ArgumentError, match="indexing") as kept:
        kernels.fuse(lambda x: (x + 1)[:, ::2])(x)
    slices = [pz.ones((3, 4))[:, :2] for _ in range(8)]  # so many that the oldest are copied
    assert kept.value and [float(each.sum()) for each in slices] == [6] * 8


def test_overflows_of_half(any_driver):
    x = pz.full(400, 300, np.float16)
    squares, is_finite = kernels.fuse(lambda x: (x * x, (x * x).isfinite().all()))(x)
    assert (float(squares.min()), bool(is_finite)) == (np.inf, False)
    assert_close(kernels.fuse(lambda x: x / x.sum())(x), np.full(400, 1 / 400), 1e-3)


def test_a_method_with_dicts_and_no_lost_gradient(any_driver):
    class Scaled(nn.Module):
        @kernels.fuse
        def times(self, values):
            return {"y": values["x"] * self.scale}

    layer = Scaled()
    layer.scale = nn.Parameter(pz.full(3, 2.0))
    with pytest.raises(GradientError, match="records nothing"):
        layer.times({"x": pz.ones(3)})
    with pz.no_grad():
        assert layer.times({"x": pz.ones(3)})["y"].get().tolist() == [2, 2, 2]
