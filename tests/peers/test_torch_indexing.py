"""Sorts, running products, writes and scatters, against PyTorch."""

import numpy as np
import pytest

import puzzlelib as pz
from tests.autograd.oracle import assert_same, normal
from tests.peers.comparison import compare

pytestmark = pytest.mark.full

THEIR_NAMES = {"sum": "sum", "prod": "prod", "mean": "mean", "max": "amax", "min": "amin"}


@pytest.mark.parametrize(("axis", "descending"), [(0, False), (-1, True)])
def test_equal_values_keep_their_order(driver, torch, axis, descending):
    def theirs(x):
        return x.sort(dim=axis, descending=descending, stable=True).values

    compare(torch, lambda x: pz.sort(x, axis, descending), theirs, np.round(normal(9, 70)))


@pytest.mark.parametrize("axis", [0, 1])
def test_running_products_with_zeros(driver, torch, axis):
    x = np.where(normal(40, 50) > 2, 0, 1 + normal(40, 50, seed=1) / 4).astype(np.float32)
    compare(torch, lambda x: x.cumprod(axis), lambda x: x.cumprod(axis), x)


def test_writes(driver, torch):
    def function(x, value):
        y = x * 2
        y[:, 1:3] = value
        y[y > 1] = 0.5
        y[x < 0] = x[x < 0] ** 2
        y[[3, 0], 2:] *= 3
        return y

    compare(torch, function, function, normal(5, 7), normal(2))


def test_rows_are_searched_each_by_itself(driver, torch):
    rows, values = np.sort(np.round(3 * normal(4, 30))), np.round(3 * normal(4, 9))
    expected = torch.searchsorted(torch.tensor(rows), torch.tensor(values), side="right")
    assert_same(pz.searchsorted(pz.to_device(rows), pz.to_device(values), "right"), expected.numpy())


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("reduce", THEIR_NAMES)
@pytest.mark.parametrize(("axis", "shape"), [(0, (90, 4)), (1, (5, 6))], ids=str)
def test_scatters(driver, torch, reduce, include_self, axis, shape):
    """With ties and zeros. PyTorch lets an element of x that is left out share a tie, so those have none."""
    indices = np.random.default_rng(0).integers(0, 3, shape)
    x, src = (np.round(1.5 * normal(*each)) / 4 + 1 for each in ((6, 4), shape))
    x[0, 0] = src[0, :2] = src[1, 0] = 0
    x += 0 if include_self else 0.1

    def theirs(x, src):
        return x.scatter_reduce(
            axis, torch.tensor(indices), src, THEIR_NAMES[reduce], include_self=include_self
        )

    if axis == 1:  # PyTorch has a gradient only where the other axes agree
        x = x[:5]
    compare(torch, lambda x, src: x.scatter(axis, indices, src, reduce, include_self), theirs, x, src)


@pytest.mark.parametrize(
    ("dtype", "reduce"),
    [("int64", "max"), ("int8", "min"), ("int32", "prod"), ("bool", "max"), ("float16", "mean")],
)
def test_scatters_of_other_dtypes(any_driver, torch, dtype, reduce):
    indices = np.random.default_rng(0).integers(0, 4, (8, 3))
    x, src = (np.round(2 * normal(*shape)).astype(dtype) for shape in ((6, 4), (9, 3)))
    wide = [torch.tensor(each).double() for each in (x, src)]
    expected = wide[0].scatter_reduce(
        0, torch.tensor(indices), wide[1], THEIR_NAMES[reduce], include_self=False
    )
    actual = pz.scatter(pz.to_device(x), 0, indices, pz.to_device(src), reduce, False)
    assert_same(actual, expected.numpy().astype(dtype))
