"""What follows from a record: methods, what a call keeps, Views as operands, and the result's dtype."""

import copy
import pickle

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib.errors import GradientError
from puzzlelib.opencl import recording, tensor
from puzzlelib.opencl.dtypes import torch_result_dtype
from puzzlelib.opencl.intercept import Interceptor
from puzzlelib.opencl.views import View
from puzzlelib.ops import gemm, reducing
from puzzlelib.ops.pointwise import arithmetic, comparisons, functions
from puzzlelib.ops.pointwise.record import Pointwise
from tests.autograd.oracle import assert_close, assert_same, leaf, normal

pytestmark = pytest.mark.usefixtures("any_driver")

A = normal(4, 6)


def test_a_method_binds_its_arguments_as_python_does():
    x = pz.to_device(A)
    assert x.sum(keepdims=True, axis=1).shape == x.sum(1, keepdims=True).shape == (4, 1)
    assert_same(x.clip(max=0), A.clip(max=0))
    for call in (lambda: x.sum(dim=1)), (lambda: x.sum(1, axis=1)), (lambda: x.exp(1)):
        with pytest.raises(TypeError, match=r"Tensor\.(sum|exp)\(\)"):
            call()
    assert not hasattr(x, "tanh_gelu")


def test_functions_and_records_survive_copies():
    assert pickle.loads(pickle.dumps(pz.tanh)) is pz.tanh
    assert copy.deepcopy(functions.relu) is functions.relu


def test_a_call_keeps_only_what_the_wanted_gradients_read():
    a, b = leaf(A), pz.to_device(A + 1)
    doubled = a * 2
    y = doubled * b
    doubled.detach().fill(0)
    y.sum().backward(retain=True)
    assert_close(a.grad, 2 * (A + 1))
    b.fill(0)
    with pytest.raises(GradientError, match=r"multiply.*overwritten"):
        y.sum().backward()


def test_a_list_of_axes_may_change_after_the_call():
    x, axes = leaf(normal(3, 3)), [1, 0]
    y = x.transpose(axes)
    axes.reverse()
    y.backward(pz.to_device(normal(3, 3)))
    assert_same(x.grad, normal(3, 3).T)


def test_a_float_result_without_a_derivative_loses_no_gradient_silently(monkeypatch):
    monkeypatch.setitem(tensor.OPERATIONS, "opaque", None)  # so that it is removed again
    del tensor.OPERATIONS["opaque"]
    opaque = Pointwise("opaque", lambda x: x * 2, {"x": None})
    with pytest.raises(GradientError, match="opaque has no backward"):
        opaque(leaf(A)).sum().backward()


def test_interceptors_see_operations_without_a_gradient_too():
    class Names(Interceptor, list):
        def call(self, function, args, kwargs):
            self.append(function.__name__)
            return NotImplemented

    x, names = pz.to_device(A), Names()
    names.append("before")
    with recording.intercepting(names):
        (~(x + x > 0)).any()
    assert names == ["before", "add", "less", "logical_not", "any"]


@pytest.mark.parametrize(
    ("op", "reference", "launches"),
    [
        (lambda v: arithmetic.add(v, v), lambda v: v + v, 1),
        (functions.exp, np.exp, 1),
        (lambda v: comparisons.less(v, 0), lambda v: v < 0, 1),
        (lambda v: reducing.total(v, (0, 2)), lambda v: v.sum((0, 2)), 1),
        (lambda v: reducing.argmax(v, 1), lambda v: v.argmax(1), 1),
        (lambda v: gemm.matmul(v, v, True), lambda v: v.swapaxes(1, 2) @ v, None),
    ],
)
def test_operands_may_be_views_with_strides_of_0_and_below(op, reference, launches):
    view = View(pz.to_device(A)._view((0,), 18), (2, 4, 3), (0, -6, 2))
    with pz.profile() as profile:
        y = op(view)
    assert_close(y, reference(np.broadcast_to(A[::-1, ::2], (2, 4, 3))))
    assert launches in (None, len(profile.launches))


def test_a_view_loses_no_gradient_silently():
    with pytest.raises(GradientError, match="would be lost"):
        functions.exp(View(leaf(A), (4,), (6,)))


def test_a_caller_may_give_the_dtype():
    a, b = pz.full(3, -100, np.int8), pz.full(3, 200, np.uint8)
    assert (a * b).dtype == np.int32
    assert_same(
        arithmetic.multiply(a, b, torch_result_dtype([a.dtype, b.dtype])), np.full(3, -20000, np.int16)
    )


def test_a_number_is_compared_as_bfloat16_stores_it():
    x = pz.full(2, 0.1, pz.bfloat16)
    assert (x == 0.1).get().all()
    assert (x == pz.bfloat16(0.1)).get().all()
    assert not (x > 0.1).get().any()
