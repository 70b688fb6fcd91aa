"""Sharing memory with pyopencl.array."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest

import puzzlelib as pz
from puzzlelib.errors import ArgumentError, DTypeError
from tests.autograd.oracle import assert_same, normal


def test_a_view_goes_out_with_its_offset(any_driver):
    a = normal(4, 3)
    x = pz.to_device(a)
    shared = x[1:][1:].to_pyopencl()
    assert_same(shared.get(), a[2:])
    shared.set(-a[2:])
    assert_same(x, np.concatenate([a[:2], -a[2:]]))


def test_an_array_keeps_the_memory_of_a_dropped_tensor(any_driver):
    shared = pz.to_device(normal(4, 3)).to_pyopencl()
    pz.zeros((4, 3))
    assert_same(shared.get(), normal(4, 3))


def test_a_view_comes_in_with_its_offset(driver):
    a = normal(4, 3)
    array = cl_array.to_device(driver.queue, a)
    x = pz.from_pyopencl(array[1:])
    assert x.driver is driver
    assert_same(x + x, 2 * a[1:])
    x[1:].fill(5)
    a[2:] = 5
    assert_same(array.get(), a)


def test_an_overlap_is_seen_through_a_round_trip(any_driver):
    a = normal(5000)
    x = pz.to_device(a)
    pz.from_pyopencl(x.to_pyopencl())[1:] = x[:-1]
    assert_same(x[1:], a[:-1])


def test_a_foreign_queue_gets_one_driver(any_driver):
    queue = cl.CommandQueue(cl.Context([any_driver.device]))
    array = cl_array.to_device(queue, normal(4, 3))
    x, y = pz.from_pyopencl(array), pz.from_pyopencl(array[2:])
    assert x.driver is y.driver
    assert x.driver.queue == queue
    assert_same(y, normal(4, 3)[2:])
    with pytest.raises(ArgumentError, match="another OpenCL context"):
        pz.from_pyopencl(array, driver=any_driver)


def test_another_queue_of_the_same_context_can_be_adopted(any_driver):
    array = cl_array.to_device(cl.CommandQueue(any_driver.context), normal(4, 3))
    x = pz.from_pyopencl(array, driver=any_driver)
    assert x.driver is any_driver
    assert_same(x, normal(4, 3))


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_empty_and_0d_round_trips(any_driver, shape):
    assert_same(pz.from_pyopencl(pz.to_device(normal(*shape)).to_pyopencl()), normal(*shape))


def test_what_a_tensor_cannot_be_is_refused(any_driver):
    array = cl_array.to_device(any_driver.queue, normal(4, 3))
    for strided in array.T, array[::2]:
        with pytest.raises(ArgumentError, match="C-contiguous"):
            pz.from_pyopencl(strided)
    with pytest.raises(DTypeError, match="uint16"):
        pz.from_pyopencl(cl_array.empty(any_driver.queue, 3, np.uint16))
