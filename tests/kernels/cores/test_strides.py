"""The cores choose their vectors and their work from the strides."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib.checks.dry_run import DryDriver, gpu_target


@pytest.fixture(params=["gpu", "cpu"])
def launches(request):
    def of(function, *shapes):
        driver = DryDriver(gpu_target("rdna")._replace(schedule=request.param))
        function(*(pz.empty(shape, driver=driver) for shape in shapes))
        return [(launch.kernel, launch.groups) for launch in driver.launches]

    return of


@pytest.mark.parametrize(("axis", "in_memory"), [(0, 1), (1, 0), (None, None)])
@pytest.mark.parametrize("shape", [(4096, 1000), (1_000_000, 3)])
def test_a_transposition_is_reduced_as_its_source_is(launches, shape, axis, in_memory):
    assert launches(lambda x: x.T.sum(axis), shape) == launches(lambda x: x.sum(in_memory), shape)


def test_a_map_takes_a_transposition_in_tiles(launches):
    ((kernel, _),) = launches(lambda x, y: y + x.T, (4096, 1000), (1000, 4096))
    assert "#define TRANSPOSED 2\n" in kernel.source and "#define DENSE_COLUMNS 1\n" in kernel.source


def test_a_slice_needs_no_tiles(launches):
    ((kernel, _),) = launches(lambda x, y: y + x[:, ::-2], (4096, 1000), (4096, 500))
    assert "#define TRANSPOSED 0\n" in kernel.source


@pytest.mark.parametrize("wrap", [lambda function: function, kernels.fuse], ids=["eager", "fused"])
def test_operands_of_two_layouts_in_one_sum(any_driver, wrap):
    x, y = (
        np.random.default_rng(0).integers(-5, 6, shape).astype(np.float32) for shape in ((37, 19), (19, 37))
    )
    result = wrap(lambda a, b: (a * b).sum(0))(pz.to_device(x).T, pz.to_device(y))
    np.testing.assert_array_equal(result.get(), (x.T * y).sum(0))
