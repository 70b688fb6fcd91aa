"""Inputs that toolkits get wrong and that a check record cannot express."""

import numpy as np
import pytest

import puzzlelib as pz
from benchmarks import winograd_error
from puzzlelib import kernels
from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import DryDriver, dry_run, gpu_target
from puzzlelib.checks.records.conv.passes import Layer
from puzzlelib.checks.tables import Overrides
from puzzlelib.opencl.dtypes import FLOAT16, FLOAT32


def test_padding_is_zero_even_beside_nan(driver):
    x = np.ones((2, 1, 5, 5), np.float32)
    x[0, 0, 4, 4] = np.nan
    y = kernels.conv(pz.to_device(x), pz.ones((1, 1, 3, 3)), pz.zeros(1), padding=1).get()
    assert np.argwhere(np.isnan(y)).tolist() == [[0, 0, 3, 3], [0, 0, 3, 4], [0, 0, 4, 3], [0, 0, 4, 4]]


def test_the_stride_phases_of_backward_data_multiply_no_zeros():
    layer, driver = Layer((8, 16, 32, 32), (32, 16, 3, 3), stride=2, padding=1), DryDriver(gpu_target("rdna"))
    driver.run(all_checks()["conv_backward_data"], layer.backward_data(), FLOAT32)
    assert driver.runtime.flops == layer.forward().into(all_checks()["conv"].flops)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("forward", "gpu conv float32 1x32x70x16 strided:depth window2d/1:lines"),
        ("backward_data", "gpu conv_backward_data float32 1x16x70x32 strided:lines window2d/1:lines"),
        ("backward_weights", "gpu conv_backward_weights float32 1x32x16x70 planes:depth window2d/1:depth"),
    ],
)
def test_a_pointwise_convolution_is_a_plain_product_under_its_released_key(name, key):
    table, layer = Overrides(), Layer((2, 16, 5, 7), (32, 16, 1, 1))
    check = all_checks()[f"conv_{name}".removesuffix("_forward")]
    launches = dry_run(check, getattr(layer, name)(), FLOAT32, gpu_target("rdna"), table)
    assert launches and not any("im2col_layout" in launch.kernel.source for launch in launches)
    assert key in table.asked


@pytest.mark.parametrize("family", ["nvidia", "rdna", "cdna"])
@pytest.mark.parametrize("name", ["forward", "backward_data", "backward_weights"])
def test_a_matrix_instruction_beats_the_algorithms_in_float32(family, name):
    target = gpu_target(family)._replace(matrix=family.replace("rdna", "rdna3"))
    check = all_checks()[f"conv_{name}".removesuffix("_forward")]
    wide = [Layer((32, count, 56, 56), (count, count, 3, 3), padding=1) for count in (64, 512)]
    for layer in *wide, Layer((32, 3, 224, 224), (64, 3, 7, 7), 2, 3), Layer((32, 3, 32, 32), (16, 3, 3, 3)):
        launches = dry_run(check, getattr(layer, name)(), FLOAT16, target)
        assert any("mma" in launch.kernel.label for launch in launches), layer
    assert "winograd" in dry_run(check, getattr(wide[1], name)(), FLOAT32, target)[0].kernel.label


@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
@pytest.mark.parametrize("name", ["forward", "backward_data", "backward_weights"])
def test_smaller_batches_and_images_build_no_new_program(schedule, name):
    driver = DryDriver(gpu_target("rdna")._replace(schedule=schedule))
    check, counts = all_checks()[f"conv_{name}".removesuffix("_forward")], []
    for batch, height, width in [(128, 56, 56), (37, 56, 56), (1, 56, 56), (3, 17, 23)]:
        driver.run(check, getattr(Layer((batch, 64, height, width), (128, 64, 3, 3), 2, 1), name)(), FLOAT32)
        counts.append(len({launch.kernel.source for launch in driver.launches}))
    assert len(set(counts)) == 1


@pytest.mark.full
@pytest.mark.parametrize("name", winograd_error.PASSES)
@pytest.mark.parametrize("sizes", [(64, 16, 56), (4, 1024, 7)], ids=["many tiles", "many channels"])
def test_winograd_stays_within_its_bound_on_long_sums(driver, name, sizes):
    assert winograd_error.worst_error(driver, name, *sizes) <= 1e-4
