"""`autocast`: its blocks, its types, and its copies of Parameters."""

import contextlib
import gc
import threading
import weakref

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn
from puzzlelib.errors import DTypeError
from tests.autograd.oracle import assert_close, assert_same, leaf, normal

X, BF16 = normal(16, 6), np.dtype(pz.bfloat16)


def product_type():
    x = pz.to_device(X)
    return (x @ x.T).dtype


def test_the_innermost_block_decides(any_driver):
    half, seen = pz.autocast(np.float16), []
    with half:
        for block in pz.autocast(pz.bfloat16), pz.autocast(enabled=False), pz.autocast(np.float32), half:
            with block:
                seen.append(product_type())
            seen.append(product_type())
        with pytest.raises(KeyError), pz.autocast(pz.bfloat16, enabled=False):
            raise KeyError(product_type())
        assert product_type() == np.float16
    assert seen[::2] == [BF16, np.float32, np.float32, np.float16]
    assert seen[1::2] == [np.float16] * 4
    assert product_type() == np.float32


def test_a_decorated_function_changes_only_its_own_thread(any_driver):
    inside, left, seen = threading.Event(), threading.Event(), []

    @pz.autocast(pz.bfloat16)
    def work(waits):
        if waits:
            inside.set()
            left.wait(60)
        seen.append(product_type())

    thread = threading.Thread(target=work, args=[True])
    thread.start()
    inside.wait(60)
    seen.append(product_type())
    work(False)
    left.set()
    thread.join()
    assert seen == [np.float32, BF16, BF16]


@pytest.mark.parametrize("wrong", [None, "cuda", np.float64, np.int16, product_type])
def test_what_is_no_narrow_float_is_refused(wrong):
    with pytest.raises(DTypeError, match=r"autocast takes a dtype, puzzlelib\.bfloat16 or np\.float16"):
        pz.autocast(wrong)


def test_other_mistakes():
    with pytest.raises(DTypeError, match="autocast cannot decorate a generator"):
        pz.autocast(np.float16)(lambda: (yield))
    with pytest.raises(DTypeError, match="enabled is True or False"):
        pz.autocast(np.float16, enabled="no")


def test_a_product_converts_each_operand_once_and_no_double(any_driver):
    x, weight = pz.to_device(X, BF16), pz.to_device(X.T.copy())
    with pz.autocast(pz.bfloat16):
        with pz.profile() as mixed:
            x @ weight
        with pz.profile() as plain:
            x @ weight.astype(BF16)
        assert (pz.to_device(X, np.float16) @ weight).dtype == BF16
        assert (pz.to_device(X, np.float64) @ weight).dtype == np.float64
    assert len(mixed.launches) == len(plain.launches)


def test_a_cost_has_its_targets_and_its_result_in_float32(any_driver):
    y, target = pz.to_device(np.ones(4), BF16), np.full(4, 1.001, np.float32)
    with pz.autocast(pz.bfloat16):
        losses = costs.MSELoss()(y, target), costs.MSELoss()(input=y, target=pz.to_device(target))
    for loss in losses:
        assert loss.dtype == np.float32
        assert_close(loss, ((1 - target) ** 2).mean())


@pytest.mark.parametrize("is_inside", [False, True])
def test_gradients_are_float32_and_the_uses_of_a_parameter_add_up_in_it(any_driver, is_inside):
    weight, x = leaf(np.ones((1, 1), np.float32)), leaf(np.ones((1, 1), np.float32))
    with pz.autocast(pz.bfloat16):
        loss = sum((x @ weight).sum() * factor for factor in (1, 1, 1024, 1))
        if is_inside:
            loss.backward()
    if not is_inside:
        loss.backward()
    for each in weight, x:
        assert_same(each.grad, np.full((1, 1), 1027, np.float32))


def test_a_backward_pass_in_the_block_is_not_cast(any_driver):
    seen = []

    class Watched(pz.Function):
        forward = staticmethod(lambda ctx, x: x.copy())
        backward = staticmethod(lambda ctx, dy: seen.append(product_type()) or dy)

    with pz.autocast(pz.bfloat16):
        Watched.apply(leaf(X)).sum().backward()
        seen.append(product_type())
    assert seen == [np.float32, BF16]


def test_a_loop_within_one_block_sees_its_updates_and_keeps_no_input(any_driver):
    def losses(outer, inner):
        pz.manual_seed(0)
        layer, found = nn.Linear(6, 8), []
        optimizer = optim.SGD(layer.parameters(), 0.5)
        with outer:
            for _ in range(3):
                optimizer.zero_grad()
                with inner:
                    loss = costs.MSELoss()(layer(x := leaf(X)), np.ones((16, 8)))
                loss.backward()
                optimizer.step()
                found.append(float(loss))
            memory = weakref.ref(x._storage)
            layer(pz.to_device(X))
            del x, loss
            gc.collect()
            assert memory() is None
        return found

    block, nothing = pz.autocast(pz.bfloat16), contextlib.nullcontext()
    each_step = losses(nothing, block)
    assert each_step[2] < each_step[0] / 1.5
    assert losses(block, nothing) == each_step


def test_attention_takes_a_query_and_keys_of_different_types(any_driver):
    layer, wide = nn.MultiheadAttention(6, 2), pz.to_device(X)
    narrow = wide.astype(BF16)
    with pz.autocast(pz.bfloat16):
        expected = layer(narrow, narrow, narrow.copy())[0].get()
        for inputs in (wide, narrow, narrow), (narrow, wide, wide):
            assert_same(layer(*inputs)[0], expected)
    with pytest.raises(DTypeError, match="query is float32 but key is bfloat16"):
        layer(wide, narrow, narrow)
