"""Shapes that nobody picked, and those that cross the blocks of the CPU schedule."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from puzzlelib.checks import all_checks
from puzzlelib.checks.record import Case, integers, normal
from puzzlelib.checks.records.conv.passes import Layer
from puzzlelib.checks.records.spatial.pooling import avg_backward_case, max_backward_case
from puzzlelib.checks.verify import verify
from puzzlelib.opencl.dtypes import FLOAT32

PASSES = {"conv": Layer.forward, "conv_backward_data": Layer.backward_data}
PASSES["conv_backward_weights"] = Layer.backward_weights


def check(driver, name, case):
    assert verify(all_checks()[name], case, FLOAT32, driver) <= 1


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@st.composite
def layers(draw, channels, filters, groups=(1, 3)):
    groups, kernel, dilation = draw(st.integers(*groups)), draw(pairs(1, 4)), draw(pairs(1, 3))
    stride, padding = (
        (draw(st.integers(1, 4)), draw(st.integers(1, 2))),
        [draw(pairs(0, 3)), draw(pairs(0, 3))],
    )
    sizes = [
        max(1, spacing * (taps - 1) + 1 - sum(pad)) + draw(st.integers(0, 20))
        for taps, spacing, pad in zip(kernel, dilation, padding, strict=True)
    ]
    channels, filters = draw(channels), draw(filters)
    x = (draw(st.integers(1, 3)), groups * channels, *sizes)
    return Layer(x, (groups * filters, channels, *kernel), stride, padding, dilation, groups)


@pytest.mark.parametrize("driver", ["cpu", pytest.param("gpu", marks=pytest.mark.full)], indirect=True)
class TestProducts:
    @given(layer=layers(st.integers(2, 9), st.integers(1, 9)))
    def test_convolution(self, driver, layer):
        for name, case in PASSES.items():
            check(driver, name, case(layer))

    @pytest.mark.full
    @settings(max_examples=8)  # each window is another program
    @given(layer=layers(st.just(1), st.integers(1, 3)))
    def test_depthwise_convolution(self, driver, layer):
        for name, case in PASSES.items():
            check(driver, name, case(layer))

    @given(
        rows=st.just(1) | st.integers(0, 300),
        columns=st.integers(0, 450),
        depth=st.integers(0, 700),
        flip=st.booleans(),
    )
    def test_matmul(self, driver, rows, columns, depth, flip):
        if flip:
            case = Case(normal(depth, rows), normal(columns, depth), transpose_a=True, transpose_b=True)
        else:
            case = Case(normal(rows, depth), normal(depth, columns))
        check(driver, "matmul", case)

    @pytest.mark.parametrize("name", PASSES)
    @pytest.mark.parametrize(
        "layer",
        [
            Layer((3, 261, 7, 7), (263, 261, 3, 3), padding=1),
            Layer((7, 3, 97, 61), (9, 3, 7, 7), 2, 3),
            Layer((1, 2, 17, 19), (3, 2, 13, 13), padding=6),  # more taps than a block is deep
            Layer((70, 5, 1, 1), (3, 5, 3, 3), padding=1),  # every lane in another image
        ],
        ids=str,
    )
    def test_convolution_across_blocks(self, driver, name, layer):
        check(driver, name, PASSES[name](layer))


@pytest.mark.full
@settings(max_examples=12)
@given(layer=layers(st.just(1), st.just(1), groups=(9, 35)))
def test_depthwise_convolution_with_channels_as_components(any_driver, layer):
    for name, case in PASSES.items():
        check(any_driver, name, case(layer))


@pytest.mark.parametrize("driver", ["cpu", pytest.param("gpu", marks=pytest.mark.full)], indirect=True)
@settings(max_examples=15)
@given(
    images=st.integers(1, 9),
    planes=pairs(1, 80),
    sizes=pairs(3, 40),
    padding=st.lists(pairs(0, 3), min_size=2, max_size=2),
)
def test_winograd(driver, images, planes, sizes, padding):
    layer = Layer((images, planes[0], *sizes), (planes[1], planes[0], 3, 3), padding=padding)
    for name, case in PASSES.items():
        check(driver, name.replace("conv", "winograd"), case(layer))


@given(shape=st.lists(st.integers(1, 23), min_size=1, max_size=4), data=st.data())
def test_sum_and_argmax(driver, shape, data):
    axes = data.draw(st.lists(st.integers(0, len(shape) - 1), min_size=1, unique=True))
    check(driver, "sum", Case(integers(*shape), tuple(axes)))
    check(driver, "argmax", Case(integers(*shape), axes[0]))


@given(shape=st.lists(st.integers(1, 12), min_size=2, max_size=5), data=st.data())
def test_transpose(driver, shape, data):
    check(driver, "transpose", Case(integers(*shape), tuple(data.draw(st.permutations(range(len(shape)))))))


@pytest.mark.parametrize(
    ("kernel", "stride"),
    [(3, 2), *(pytest.param(*each, marks=pytest.mark.full) for each in [(2, 1), (2, 3), (1, 2), (5, 3)])],
)
@given(
    planes=pairs(1, 3),
    sizes=pairs(1, 40),
    padding=st.integers(0, 2),
    ceil=st.booleans(),
    padded=st.booleans(),
)
def test_pooling(driver, kernel, stride, planes, sizes, padding, ceil, padded):
    padding, shape = min(padding, kernel // 2), planes + sizes
    assume(min(sizes) + 2 * padding >= kernel)
    check(driver, "max_pool", Case(integers(*shape), kernel, stride, padding, 1, ceil))
    check(driver, "max_pool_backward", max_backward_case(shape, kernel, stride, padding, 1, ceil))
    check(driver, "avg_pool", Case(normal(*shape), kernel, stride, padding, ceil, padded))
    check(driver, "avg_pool_backward", avg_backward_case(shape, kernel, stride, padding, ceil, padded))
