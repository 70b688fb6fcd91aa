"""Deformable convolution beyond its check records."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib import modules as nn
from puzzlelib.checks import all_checks
from puzzlelib.checks.dry_run import DryDriver, dry_run, gpu_target
from puzzlelib.checks.record import uniform
from puzzlelib.checks.records.deform import passes as deform
from puzzlelib.checks.verify import verify
from puzzlelib.errors import ArgumentError
from puzzlelib.opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from tests.autograd.oracle import assert_close, assert_same, differences, normal
from tests.kernels.test_many_compute_units import Meter

X = normal(2, 19, 4, 5)
FORWARD, BACKWARD = (all_checks()[f"modulated_deform_conv2d{each}"] for each in ("", "_backward"))


def test_the_reference_has_the_gradients_of_its_own_output():
    geometry = (2, 1), (0, 2), (1, 2), 2
    shapes = (1, 6, 4, 3), (1, 12, 2, 5), (1, 6, 2, 5), (4, 3, 1, 2), (4,)
    arrays, dy = [normal(*shape).astype(float) for shape in shapes], normal(1, 4, 2, 5).astype(float)
    expected = differences(lambda *each: deform.forward(*each, *geometry), arrays, dy)
    for gradient, wanted in zip(deform.backward(dy, *arrays[:4], *geometry), expected, strict=True):
        assert_close(gradient, wanted, 1e-7)


def test_zero_offsets_and_a_mask_of_ones_are_a_plain_convolution(driver):
    layer, plain = nn.DeformConv2d(19, 7, 3, padding=1), nn.Conv2d(19, 7, 3, padding=1)
    plain.load_state_dict(layer.state_dict())
    x, dy = pz.to_device(X), pz.to_device(normal(2, 7, 4, 5))
    assert_close(layer(x, pz.zeros((2, 18, 4, 5)), pz.ones((2, 9, 4, 5))), plain(x))
    assert_close(layer.backward(dy)[0], plain.backward(dy))
    for ours, expected in zip(layer.parameters(), plain.parameters(), strict=True):
        assert_close(ours.grad, expected.grad)


@pytest.mark.parametrize(
    ("down", "y", "slope"),
    [(-0.5, 1.5, 3), (-1, 0, 0), (-1.5, 0, 0), (1, 0, 0), (3e38, 0, 0), (-(2.0**31), 0, 0)],
)
def test_the_border_is_mmcvs(driver, down, y, slope):
    one, offset = pz.ones((1, 1, 1, 1)), pz.to_device(np.float32([down, 0]).reshape(1, 2, 1, 1))
    assert float(kernels.modulated_deform_conv2d(3 * one, offset, None, one)) == y
    assert kernels.modulated_deform_conv2d_backward(one, 3 * one, offset, None, one)[1].get().flat[0] == slope


@pytest.mark.full
def test_positions_in_a_wide_half_image_are_float32(driver):
    """Half has no 590.25."""
    x = np.float16(np.arange(600) % 2).reshape(1, 1, 1, 600)
    offset = np.float16([0, 0.25]).reshape(1, 2, 1, 1).repeat(600, 3)
    y = kernels.modulated_deform_conv2d(
        *map(pz.to_device, (x, offset)), None, pz.ones((1, 1, 1, 1), np.float16)
    )
    assert y.get().ravel()[:-2].tolist() == [0.25, 0.75] * 299


@pytest.mark.parametrize("compute_units", [1, 2, 132])
def test_a_sample_reaches_split_k(compute_units):
    """Its second pass then adds the bias, and stores rows that straddle the images."""
    check, target = all_checks()["modulated_deform_conv2d"], gpu_target("other", compute_units)
    launches = [each for case in check.samples for each in dry_run(check, case, FLOAT32, target)]
    assert "reduce_split_k" in [each.kernel.function for each in launches]


@pytest.mark.parametrize("name", ["modulated_deform_conv2d", "modulated_deform_conv2d_backward"])
@pytest.mark.parametrize("memory", [128 << 10, 1 << 20], ids=["parts of images", "several images"])
def test_chunks(driver, monkeypatch, name, memory):
    monkeypatch.setattr(driver.runtime, "target", driver.runtime.target._replace(memory_bytes=memory))
    check = all_checks()[name]
    for case in check.samples[:2]:
        verify(check, case, FLOAT32, driver)


def anywhere(*shape):
    return uniform(*shape, low=-6, high=6)


# Each with the bytes of its workspaces, which its image's copies exceed.
TOO_LARGE = {
    "slices of a group": (deform.Layer((2, 19, 4, 5), (7, 19, 3, 3)), 1024),
    "whole groups": (deform.Layer((2, 12, 7, 6), (12, 2, 2, 1), 2, (2, 0, 1, 6), offsets=anywhere), 1024),
    "single channels": (deform.Layer((2, 6, 7, 6), (4, 3, 1, 2), 3, (3, 1, 2, 2), has_mask=False), 1024),
    "bands of pixels": (deform.Layer((2, 2, 11, 13), (3, 2, 1, 2), 1, (4, 0, 1, 1), offsets=anywhere), 256),
}


def limit_workspaces(monkeypatch, driver, size):
    monkeypatch.setattr(driver.runtime, "target", driver.runtime.target._replace(memory_bytes=8 * size))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *(
            pytest.param(name, FLOAT32, marks=pytest.mark.full)
            for name in ("whole groups", "single channels")
        ),
        pytest.param("bands of pixels", FLOAT16, marks=pytest.mark.full),
        *(
            pytest.param(name, dtype, marks=pytest.mark.sweep)
            for name, dtypes in {
                "slices of a group": (FLOAT32, FLOAT16, BFLOAT16, FLOAT64),
                "whole groups": (FLOAT16,),
                "single channels": (FLOAT16,),
                "bands of pixels": (FLOAT32,),
            }.items()
            for dtype in dtypes
        ),
    ],
    ids=str,
)
def test_images_that_are_too_large_to_copy(driver, monkeypatch, name, dtype):
    layer, size = TOO_LARGE[name]
    limit_workspaces(monkeypatch, driver, size)
    for check, case in (FORWARD, layer.forward()), (BACKWARD, layer.backward()):
        launches = dry_run(check, case, dtype, driver.runtime.target)
        assert any("#define IN_PLACE 1" in each.kernel.source for each in launches)
        assert verify(check, case, dtype, driver) <= 1


@pytest.mark.full
def test_small_shares_of_a_half_gradient_are_not_lost_between_chunks(any_driver, monkeypatch):
    """All points fall on the last pixel, one in each chunk. Half has no 2049."""
    limit_workspaces(monkeypatch, any_driver, 128)
    dy, offset = np.ones((1, 1, 1, 41), np.float16), np.zeros((1, 2, 1, 41), np.float16)
    dy.flat[0], offset[0, 1] = 2048, np.arange(40, -1, -1)
    dy, offset, weight = map(pz.to_device, (dy, offset, np.ones((1, 1, 1, 1), np.float16)))
    dx, *_ = kernels.modulated_deform_conv2d_backward(
        dy, dy, offset, None, weight, wanted=[True] + [False] * 4
    )
    assert dx.get().ravel().tolist() == [0] * 40 + [2088]


def huge(x, weight, dtype, stride, offset_groups=1, groups=1):
    return pytest.param(
        deform.Layer(x, weight, offset_groups, (stride, 1, 1, groups)), dtype, id=f"{x}-{dtype}"
    )


@pytest.mark.parametrize(
    ("layer", "dtype"),
    [  # The strides only save chunks, which take time to plan.
        huge((1, 256, 512, 512), (64, 256, 3, 3), FLOAT32, 12),
        huge((2, 96, 700, 700), (96, 4, 3, 3), FLOAT16, 16, offset_groups=2, groups=24),
        huge((1, 3, 16384, 16384), (8, 3, 3, 3), FLOAT32, 100),
        huge((1, 1, 8192, 8192), (8, 1, 3, 3), FLOAT16, 50),
    ],
)
@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
def test_the_workspace_does_not_grow_with_the_image(schedule, layer, dtype):
    target = gpu_target("other", 8)._replace(schedule=schedule, memory_bytes=4 << 30)
    for check, case in (FORWARD, layer.forward()), (BACKWARD, layer.backward()):
        tensors = DryDriver(target, dry=(meter := Meter())).run(check, case, dtype)
        assert meter.peak - sum(each.nbytes for each in tensors) < 64e6


def test_gradients_that_are_not_wanted_cost_nothing(any_driver):
    layer = nn.DeformConv2d(19, 7, 3, padding=1)
    with pz.profile() as profile:
        layer(pz.to_device(X), pz.zeros((2, 18, 4, 5))).sum().backward()
    assert not {"move_points", "sum_segments"} & {launch.kernel for launch in profile.launches}
    assert layer.weight.grad is not None


def test_the_pack_has_mmcvs_names_and_layout_and_starts_as_half_a_convolution(any_driver):
    layer = nn.ModulatedDeformConv2dPack(19, 7, 3, padding=1)
    state = layer.state_dict()
    assert list(state) == ["weight", "bias", "conv_offset.weight", "conv_offset.bias"]
    assert not any(state[name].any() for name in list(state)[1:])
    assert_close(layer(pz.to_device(X)), kernels.conv(pz.to_device(X), layer.weight.detach(), None, 1, 1) / 2)

    predicted = np.broadcast_to(normal(27, 1, 1), (2, 27, 4, 5))
    layer.load_state_dict(state | {"conv_offset.bias": predicted[0, :, 0, 0]})
    masks = 1 / (1 + np.exp(-predicted[:, 18:]))
    assert_close(
        layer(pz.to_device(X)), deform.forward(X, predicted[:, :18], masks, state["weight"], None, 1, 1)
    )
    first = layer.backward(dy := pz.to_device(normal(2, 7, 4, 5)), retain=True)
    assert_same(layer.backward(dy), first)
    _, doffset, dmask, *_ = deform.backward(dy.get(), X, predicted[:, :18], masks, state["weight"], 1, 1)
    expected = np.concatenate([doffset, dmask * masks * (1 - masks)], 1).sum((0, 2, 3))
    assert_close(layer.conv_offset.bias.grad, 2 * expected)
    with pytest.raises(ArgumentError, match="deform_groups=2 must divide"):
        nn.ModulatedDeformConv2dPack(19, 7, 3, deform_groups=2)


@pytest.mark.full
@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
@pytest.mark.parametrize(
    "shape", [(1, 256, 58, 100), (12, 256, 58, 100), (12, 512, 29, 50), (4096, 8, 14, 14)], ids=str
)
def test_the_workspace_is_under_64_megabytes(monkeypatch, schedule, shape):
    driver = pz.Driver(schedule=schedule, debug=False)
    monkeypatch.setattr(driver.runtime, "launch", lambda *arguments: None)
    x, offset, mask = (
        pz.empty((shape[0], channels, *shape[2:]), driver=driver) for channels in (shape[1], 18, 9)
    )
    weight = pz.empty((shape[1], shape[1], 3, 3), driver=driver)
    driver.pool.reset_peak()
    results = [kernels.modulated_deform_conv2d(x, offset, mask, weight, None, 1, 1)]
    assert driver.pool.peak - driver.pool.live < 64e6
    results.append(kernels.modulated_deform_conv2d_backward(x, x, offset, mask, weight, 1, 1))
    assert driver.pool.peak - driver.pool.live < 64e6
