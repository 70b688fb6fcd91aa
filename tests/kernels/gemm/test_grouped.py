"""Grouped products in every mix of formats and transpositions."""

import itertools

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from tests.autograd.oracle import assert_close, normal

FORMATS = "gbp", "bgp"
GROUPS, ROWS, DEPTH, COLUMNS = 3, 5, 7, 19


def stored(matrices, layout, transposed=False):
    return pz.to_device(np.einsum(f"{'gpb' if transposed else 'gbp'}->{layout}", matrices))


def in_one_launch(kernel, *args):
    with pz.profile() as profile:
        result = kernel(*args)
    assert [launch.kernel for launch in profile.launches] == ["mul_tensor_batch"]
    return result


@pytest.mark.parametrize("transpose_b", [False, pytest.param(True, marks=pytest.mark.full)])
@pytest.mark.parametrize("transpose_a", [False, pytest.param(True, marks=pytest.mark.full)])
def test_products_of_matrices(driver, transpose_a, transpose_b):
    groups = (GROUPS, GROUPS), (1, GROUPS), (GROUPS, 1)
    for format_a, format_b, format_out, (left, right) in itertools.product(FORMATS, FORMATS, FORMATS, groups):
        a, b = normal(left, ROWS, DEPTH), normal(right, DEPTH, COLUMNS)
        before, bias = normal(GROUPS, ROWS, COLUMNS), normal(left, COLUMNS)
        operands = stored(a, format_a, transpose_a), stored(b, format_b, transpose_b), format_a, format_b
        settings = transpose_a, transpose_b, 0.5, -2, pz.to_device(bias)
        out = stored(before, format_out)
        assert in_one_launch(kernels.mul_tensor_batch, *operands, out, format_out, *settings) is out
        assert_close(np.einsum(f"{format_out}->gbp", out.get()), 0.5 * a @ b - 2 * before + bias[:, None])


@pytest.mark.parametrize("transpose", [False, pytest.param(True, marks=pytest.mark.full)])
def test_products_with_vectors(driver, transpose):
    for layout, (left, right) in itertools.product(FORMATS, [(GROUPS, GROUPS), (1, GROUPS), (GROUPS, 1)]):
        matrices, vecs = normal(left, ROWS, DEPTH), normal(right, DEPTH)
        before, bias = normal(GROUPS, ROWS), normal(right, ROWS, seed=1)
        operands = stored(matrices, layout, transpose), pz.to_device(vecs), pz.to_device(before), layout
        options = transpose, 0.5, -2, pz.to_device(bias)
        out = in_one_launch(kernels.mul_tensor_on_vec_group, *operands, *options)
        assert_close(out, 0.5 * (matrices @ vecs[..., None])[..., 0] - 2 * before + bias)
