"""Products read transposed, sliced and broadcast operands where they lie."""

import math

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib import modules as nn
from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import dry_run, gpu_target
from puzzlelib.checks.record import Case
from puzzlelib.checks.record import normal as array
from puzzlelib.checks.records.gemm.strided import Strided, strided_case
from puzzlelib.checks.verify import verify
from puzzlelib.opencl.dtypes import FLOAT32
from puzzlelib.opencl.views import View
from tests.autograd.oracle import assert_close, normal
from tests.compiler.twins import Net, compiled_launches, scrambled

STRIDED = all_checks()["strided_matmul"]


def launches_of(function):
    with pz.profile() as profile:
        result = function()
    return result, [launch.kernel for launch in profile.launches]


def heads(*axes):
    return lambda x: x.reshape(2, 5, 3, 7).transpose(*axes)


def case(name, *arguments, full=True):
    return pytest.param(*arguments, id=name, marks=[pytest.mark.full] * full)


@pytest.mark.parametrize(
    ("a_shape", "cut_a", "b_shape", "cut_b"),
    [
        case("columns", (5, 11), lambda x: x[:, 2:9], (14, 9), lambda x: x[::2], full=False),
        case("heads", (2, 5, 21), heads(0, 2, 1, 3), (2, 5, 21), heads(0, 2, 3, 1), full=False),
        case("transposed", (7, 5), lambda x: x.T, (9, 7), lambda x: x.T),
        case("steps", (5, 14), lambda x: x[:, ::2], (7, 9), lambda x: x[::-1, ::-1]),
        case("tall", (3, 6, 7), lambda x: x[::-1, 1:], (7, 9), lambda x: x[::-1]),
        case("stack", (3, 7, 5), lambda x: x.swapaxes(1, 2), (3, 7, 18), lambda x: x[::-1, :, 9:]),
    ],
)
def test_lazy_copies_and_their_gradients_take_no_copy(driver, a_shape, cut_a, b_shape, cut_b):
    x, w = normal(*a_shape), normal(*b_shape, seed=1)
    a, b, left, right = cut_a(pz.to_device(x)), cut_b(pz.to_device(w)), cut_a(x), cut_b(w)
    a.requires_grad = b.requires_grad = True
    y, forward = launches_of(lambda: a @ b)
    dy = normal(*y.shape, seed=2)
    upstream = pz.to_device(dy)
    _, backward = launches_of(lambda: y.backward(upstream))
    assert (forward, backward) == (["matmul"], ["matmul"] * 2)
    assert_close(y, left @ right)
    assert_close(a.grad, dy @ right.mT)
    assert_close(b.grad, (left.mT @ dy).reshape(-1, *right.shape).sum(0))


def test_linear_reads_a_sliced_sequence_in_both_passes(driver):
    layer, x, dy = nn.Linear(7, 9, bias=False), normal(3, 6, 7), normal(3, 5, 9)
    source, upstream = pz.to_device(x), pz.to_device(dy)
    y, forward = launches_of(lambda: layer(source[:, 1:]))
    _, backward = launches_of(lambda: y.backward(upstream))
    assert forward == backward == ["matmul"]
    assert_close(y, x[:, 1:] @ layer.weight.get().T)
    assert_close(layer.weight.grad, np.einsum("bto,bti->oi", dy, x[:, 1:]))


def test_a_broadcast_stack_is_not_written_out(driver):
    a, b = normal(2, 1, 5, 7), normal(3, 7, 9)
    operands = pz.to_device(a), pz.to_device(b)
    y, launches = launches_of(lambda: kernels.matmul(*operands))
    assert launches == ["matmul"]
    assert_close(y, a @ b)


def test_grouped_products_take_no_copy_either(driver):
    a, b = normal(5, 3, 11), normal(3, 14, 9)
    operands = pz.to_device(a)[:, :, 2:9], pz.to_device(b)[:, ::-2]
    y, launches = launches_of(lambda: kernels.mul_tensor_batch(*operands, "bgp", "gbp", format_out="gbp"))
    assert launches == ["mul_tensor_batch"]
    assert_close(y, a[:, :, 2:9].swapaxes(0, 1) @ b[:, ::-2])


@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
@pytest.mark.parametrize("strides", [(100, 1), (-100, 1), (0, 1), (1, 100), (1, -100)], ids=str)
def test_a_leading_dimension_needs_no_other_program(schedule, strides):
    target = gpu_target("rdna")._replace(schedule=schedule)
    plain = Case(array(64, 64), array(64, 64), transpose_a=strides[0] == 1)
    expected = dry_run(all_checks()["matmul"], plain, FLOAT32, target)
    planned = dry_run(STRIDED, strided_case(Strided((64, 64), strides), array(64, 64)), FLOAT32, target)
    assert [each[:2] for each in planned] == [each[:2] for each in expected]


def test_out_may_be_the_source_of_a_lazy_copy_but_not_of_a_view(any_driver):
    x, w = normal(7, 7), normal(7, 7, seed=1)
    out, weight = pz.to_device(x), pz.to_device(w)
    assert_close(kernels.matmul(out.T, weight, out=out), x.T @ w)
    with pytest.raises(pz.PuzzleError, match="shares memory"):
        kernels.matmul(View(out._view((0,), 42), (7, 7), (-7, 1)), weight, out=out)


def test_a_compiled_product_keeps_its_strides_and_its_epilogue(any_driver):
    def function(net, x):
        return net.norm(x[:, 2:9] @ net.linear.weight.T)

    net = scrambled(Net(function, linear=nn.Linear(7, 7), norm=nn.BatchNorm1d(7))).eval()
    launches = compiled_launches(net, normal(5, 11), backward=False)[0]
    # Through the View, the weight's rows are not the batch norm's channels.
    assert "folded_weight" not in launches
    assert sum("matmul" in each for each in launches) == 1
    net = Net(
        lambda net, x: net.relu(x[:, 2:9] @ net.linear.weight.T), linear=nn.Linear(7, 7), relu=nn.ReLU()
    )
    assert compiled_launches(net, normal(5, 11), backward=False)[0] == ["matmul+relu"]


@pytest.mark.sweep
def test_random_strides(driver):
    random = np.random.default_rng(0)

    def operand(*shape):
        """A permuted array with gaps, in which an axis may run backward or stand still."""
        order, steps = random.permutation(len(shape)), random.choice([1, 1, 1, 2, -1, 0], len(shape))
        spans = [2 * shape[axis] if steps[axis] == 2 else shape[axis] for axis in order]
        strides = {axis: math.prod(spans[place + 1 :]) * steps[axis] for place, axis in enumerate(order)}
        return Strided(shape, tuple(int(strides[axis]) for axis in range(len(shape))))

    for _ in range(20):
        m, n, k = map(int, random.choice([1, 8, 37], 3))
        a, b = [((), ()), ((3,), ()), ((2, 3), (2, 1))][random.integers(3)]
        verify(STRIDED, strided_case(operand(*a, m, k), operand(*b, k, n)), FLOAT32, driver)
