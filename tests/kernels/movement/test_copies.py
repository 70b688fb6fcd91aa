"""Copies and gathers, beyond their records."""

import contextlib

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib.checks.dry_run import DryDriver, gpu_target
from puzzlelib.compiler import lazily
from puzzlelib.errors import OutOfRangeError
from puzzlelib.kernels.movement.gather import gather, gather_backward
from tests.autograd.oracle import assert_same, normal

# Of a (2, 37, 35) array: our launcher, NumPy's form, and the launches that it takes.
COPIES = {
    "concatenate": (lambda x: [kernels.concatenate([x, x], 2)], lambda x: [np.concatenate([x, x], 2)], 2),
    "depth_concat": (lambda x: [kernels.depth_concat([x, x])], lambda x: [np.concatenate([x, x], 1)], 2),
    "split": (lambda x: kernels.split(x, (30, 7), 1), lambda x: np.split(x, [30], 1), 2),
    "depth_split": (
        lambda x: kernels.depth_split(x, [(2, 30, 35), (2, 7, 33)]),
        lambda x: [x[:, :30], x[:, 30:, 1:-1]],
        2,
    ),
    "tile": (lambda x: [kernels.tile(x, 2, 1)], lambda x: [np.tile(x, (2, 1))], 1),
    "moveaxis": (
        lambda x: [kernels.moveaxis(x, 0, 1, x._new((37, 2, 35)))],
        lambda x: [np.moveaxis(x, 0, 1)],
        1,
    ),
}


def turned(x):
    return x.transpose(0, 2, 1)


@pytest.mark.parametrize("name", COPIES)
def test_a_copy_of_a_lazy_copy_reads_its_source(name):
    run, _, launches = COPIES[name]
    driver = DryDriver(gpu_target("other"))
    run(turned(pz.empty((2, 35, 37), driver=driver)))
    assert len(driver.launches) == launches


@pytest.mark.parametrize("traced", [False, True])
def test_and_has_its_values(driver, traced):
    x = normal(2, 35, 37)
    for run, expected, _ in COPIES.values():
        with lazily(driver) if traced else contextlib.nullcontext():
            results = run(turned(pz.to_device(x)[:, ::-1]))
        for ours, theirs in zip(results, expected(turned(x[:, ::-1])), strict=True):
            assert_same(ours, theirs)


def test_the_source_of_a_lazy_copy_may_be_the_destination(driver):
    x = normal(37, 37)
    out = pz.to_device(x)
    assert_same(kernels.concatenate([out[:, 30:], out[:, :30]], 1, out), np.roll(x, -30, 1))
    out = pz.to_device(x)
    assert_same(kernels.transpose(out[:, ::-1], None, out), x[:, ::-1].T)


def test_a_lazy_copy_may_be_the_destination(driver):
    x, y = normal(37, 35), normal(37, 35)
    source = pz.to_device(x)
    assert_same(kernels.concatenate([pz.to_device(y).T], 0, source.T), y.T)
    assert_same(source, x)


def test_int16_as_indices_and_as_values(driver):
    places, x = np.array([[299, 0, 128]], np.int16), normal(1, 300)
    indices, numbers = pz.to_device(places), np.arange(-300, 0, dtype=np.int16)[None]
    assert_same(kernels.embed(pz.to_device(x.T), indices), x.T[places])
    assert_same(gather(pz.to_device(numbers), 1, indices), numbers[0, places])
    taken, scattered = gather(pz.to_device(x), 1, indices), np.where(np.isin(range(300), places), x, 0)
    assert_same(gather_backward(taken, 1, indices, 300), scattered)
    assert_same(kernels.max_unpool(taken[None], indices[None], 300), scattered[None])
    with pytest.raises(OutOfRangeError, match="index -1 is out of range"):
        kernels.embed(pz.to_device(x.T), pz.to_device(np.int16([-1]))).get()
