"""What is recorded, how long it lives, and where gradients go."""

import operator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib.errors import ArgumentError, DTypeError, GradientError
from tests.autograd.oracle import assert_close, assert_same, leaf, normal

pytestmark = pytest.mark.usefixtures("any_driver")
A, B, DY, DZ = (normal(4, 3, seed=seed) for seed in range(4))


def test_gradients_add_up_over_paths_and_passes():
    a, b = leaf(A), leaf(B)
    for passes in 1, 2:
        product = a * b
        (product * product + product + a).backward(pz.to_device(DY))
        assert_close(a.grad, passes * DY * (2 * A * B * B + B + 1))
        assert_close(b.grad, passes * DY * (2 * A * A * B + A))
    assert product.grad is None


def test_several_outputs_of_which_one_feeds_another():
    a = leaf(A)
    y = a * a
    pz.backward([y, y * a, y.sum(), a], [pz.to_device(DY), pz.to_device(DZ), None, pz.to_device(B)])
    assert_close(a.grad, DY * 2 * A + DZ * 3 * A * A + 2 * A + B)


def test_a_second_backward_needs_retain():
    a, dy = leaf(A), pz.to_device(DY)
    y = a * a
    y.backward(dy, retain=True)
    y.backward(dy)
    with pytest.raises(GradientError, match=r"multiply.*retain=True"):
        (y + a).backward(dy)
    assert_close(a.grad, 4 * A * DY)


def test_detach_cuts_the_record_and_shares_memory():
    a = leaf(A)
    (a.detach() * a).backward(pz.to_device(DY))
    assert_close(a.grad, A * DY)
    a.detach().fill(0)
    assert_same(a, np.zeros_like(A))


def test_no_grad_nests_decorates_and_ends_with_an_error():
    a = leaf(A)
    with pytest.raises(KeyError), pz.no_grad():
        with pz.no_grad():
            pass
        assert not (a * a).requires_grad
        raise KeyError
    assert not pz.no_grad()(operator.mul)(a, a).requires_grad
    assert (a * a).requires_grad


def test_no_grad_holds_for_one_thread():
    a = leaf(A)
    with pz.no_grad(), ThreadPoolExecutor(1) as thread:
        assert thread.submit(operator.mul, a, a).result().requires_grad


def test_backward_refuses_what_it_cannot_do():
    a = leaf(A)
    y = a * a
    for attempt, error, text in [
        (y.backward, ArgumentError, r"\(4, 3\) is not one number"),
        (lambda: y.backward(pz.empty(3)), ArgumentError, r"\(4, 3\).*\(3,\)"),
        (lambda: y.backward(DY), DTypeError, "to_device"),
        (lambda: pz.backward([y, y], [y]), ArgumentError, "1 gradients for 2"),
        (lambda: y.detach().backward(y), GradientError, "no gradient to compute"),
        (lambda: setattr(y, "requires_grad", False), ArgumentError, "detach"),
        (lambda: leaf(np.arange(3)), DTypeError, "int64"),
    ]:
        with pytest.raises(error, match=text):
            attempt()
    assert a.grad is None


def test_a_leaf_that_is_frozen_after_the_forward_pass_gets_nothing():
    a, b = leaf(A), leaf(B)
    y = a * b
    b.requires_grad = False
    y.backward(pz.to_device(DY))
    assert b.grad is None
    assert_close(a.grad, B * DY)


def test_augmented_assignment_makes_a_new_tensor_where_it_is_recorded():
    a, start = leaf(A), pz.to_device(B)
    total = start
    total += a
    middle = total
    total *= a
    total.backward(pz.to_device(DY))
    assert_same(start, A + B)
    assert_same(middle, A + B)
    assert_close(a.grad, (2 * A + B) * DY)
    with pytest.raises(ArgumentError, match="cannot broadcast"):
        operator.iadd(start[0], a)


def test_a_write_that_would_lose_a_gradient_is_refused():
    a, plain = leaf(A), pz.to_device(B)
    for write in (
        lambda: operator.iadd(a, 1),
        lambda: a.fill(0),
        lambda: a[1:].fill(0),
        lambda: operator.setitem(plain.astype(int), 0, a[0]),
    ):
        with pytest.raises(GradientError, match="no_grad"):
            write()
    with pz.no_grad():
        a += plain
    assert a.requires_grad
    assert_same(a, A + B)


@pytest.mark.parametrize(
    "write",
    [
        lambda b: b.fill(0),
        lambda b: operator.iadd(b, b),
        lambda b: operator.setitem(b, np.s_[:, 1:], 0),
        lambda b: b.reshape(-1)[5:].fill(0),
        kernels.fill_uniform,
    ],
    ids=["fill", "+=", "strided", "view", "kernel"],
)
def test_backward_after_a_saved_tensor_was_overwritten_changes_nothing(write):
    a, b, c = leaf(A), pz.to_device(B), leaf(A)
    y = a * b + c
    write(b)
    with pytest.raises(GradientError, match=r"multiply.*overwritten"):
        y.backward(pz.to_device(DY))
    assert a.grad is c.grad is None


def test_what_the_gradient_does_not_read_may_be_overwritten():
    a, b, c = leaf(A), pz.to_device(B), pz.to_device(B)
    y = a * b + c
    c.fill(0)
    a.detach().fill(0)
    y.backward(pz.to_device(DY))
    assert_close(a.grad, B * DY)


def test_a_raw_kernel_refuses_to_lose_a_gradient():
    a = leaf(A)
    for recorded in a, a * a:
        with pytest.raises(GradientError, match=r"kernels\.relu records nothing"):
            kernels.relu(recorded)
    with pz.no_grad():
        assert_same(kernels.relu(a), np.maximum(A, 0))
    assert_same(kernels.argmax(a, 1), A.argmax(1))


@pytest.mark.parametrize("negate", [False, True], ids=["the caller's gradient", "one made on the way"])
def test_gradients_share_no_memory(negate):
    a, b, c, dy = leaf(A), leaf(B), leaf(A.ravel()), pz.to_device(DY)
    y = a + b + c.reshape(4, 3)
    (-y if negate else y).backward(dy)
    expected = -DY if negate else DY
    for tensor in a, b, c:
        assert_same(tensor.grad, expected.reshape(tensor.shape))
        tensor.grad.fill(0)
    assert_same(dy, DY)


def test_a_leafs_own_gradient_can_be_the_upstream_one():
    a, b = leaf(A), leaf(B)
    a.grad = pz.to_device(DY)
    (a + -b).backward(a.grad)
    assert_same(a.grad, 2 * DY)
    assert_same(b.grad, -DY)


def test_a_long_chain_needs_no_recursion():
    a = leaf(A)
    for backward in False, True:
        y = a
        for _ in range(20_000):
            y = y.reshape(4, 3)
        if backward:
            y.backward(pz.to_device(DY))
        del y
    assert_same(a.grad, DY)
