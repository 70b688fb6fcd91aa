"""What the check records leave out: large matrices, and those that are not positive definite."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib.errors import ArgumentError
from tests.autograd.oracle import assert_close, assert_same, normal


def definite(*shape):
    root = normal(*shape, shape[-1])
    return root @ root.swapaxes(-1, -2) / shape[-1] + np.eye(shape[-1], dtype=np.float32) / 10


@pytest.mark.parametrize("size", [128, pytest.param(576, marks=pytest.mark.full)])
def test_large_matrices(driver, size):
    a, b = definite(2, size), normal(2, size, 3)
    factor = kernels.cholesky(pz.to_device(a))
    assert_close(factor, np.linalg.cholesky(a.astype(float)))
    assert_close(kernels.positive_definite_inverse(pz.to_device(a)), np.linalg.inv(a.astype(float)), 5e-5)
    halfway = kernels.solve_triangular(factor, pz.to_device(b), upper=False)
    x = kernels.solve_triangular(factor.swapaxes(1, 2), halfway, upper=True)
    assert_close(x, np.linalg.solve(a.astype(float), b), 5e-5)


@pytest.mark.parametrize(("size", "row", "value"), [(5, 3, -1), (5, 0, np.nan), (150, 140, 0)])
@pytest.mark.parametrize("kernel", [kernels.cholesky, kernels.positive_definite_inverse])
def test_a_matrix_that_is_not_positive_definite_is_reported_by_its_index(driver, kernel, size, row, value):
    a = definite(4, size)
    a[2, row, row] = value
    with pytest.raises(ArgumentError, match=f"matrix 2 is not positive definite.* order {row + 1} "):
        kernel(pz.to_device(a)).get()
    assert np.isfinite(kernel(pz.to_device(a[:2])).get()).all()


@pytest.mark.parametrize(("size", "whole"), [(576, 4), pytest.param(4608, 36, marks=pytest.mark.full)])
def test_diagonal_blocks_at_the_usual_sizes(driver, size, whole):
    a, end = normal(size, size), 128 * whole
    blocks, last = kernels.diagonal_blocks(pz.to_device(a), 128)
    assert_same(blocks, np.stack([a[at : at + 128, at : at + 128] for at in range(0, end, 128)]))
    assert_same(last, a[end:, end:])
