"""Sizes and names. tests/peers compares what the models compute."""

import zlib

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import models
from puzzlelib.checks.dry_run import DryDriver, gpu_target
from puzzlelib.checks.tiles import OneTile
from puzzlelib.errors import ArgumentError
from puzzlelib.kernels.gemm.tiles import TILES
from puzzlelib.opencl import driver as driver_module

pytestmark = pytest.mark.usefixtures("any_driver")


def size(net):
    return sum(parameter.size for parameter in net.parameters())


def test_the_cnn_has_the_benchmarks_size():
    assert size(models.cnn()) == (9 + 3) * 32 + (32 * 9 + 3) * 64 + 3137 * 128 + 129 * 10


@pytest.mark.full
def test_the_cnn_takes_images_of_any_size():
    net = models.cnn(7, in_channels=3, image_size=(9, 14))
    assert net(pz.zeros((2, 3, 9, 14))).shape == (2, 7)


def test_the_cnn_refuses_images_that_pool_to_nothing():
    with pytest.raises(ArgumentError, match="3×28"):
        models.cnn(image_size=(3, 28))


def test_resnet18_has_torchvisions_size_names_and_initialisation():
    net = models.resnet18()
    state = net.state_dict()
    assert (size(net), len(state)) == (11_689_512, 122)
    assert state["layer2.0.downsample.0.weight"].shape == (128, 64, 1, 1)
    assert state["layer4.1.bn2.running_var"].shape == (512,)
    for key, weight in state.items():
        if weight.ndim == 4:
            assert weight.std() == pytest.approx(np.sqrt(2 / weight[:, 0].size), rel=0.05), key


# torchvision 0.28's number of parameters, and the CRC-32 of its keys joined by spaces.
@pytest.mark.parametrize(
    ("name", "settings", "parameters", "keys"),
    [
        ("resnet34", {}, 21_797_672, 2431623350),
        ("resnet50", {}, 25_557_032, 3871506564),
        ("mobilenet_v2", {}, 3_504_872, 2257829165),
        ("mobilenet_v2", {"width_mult": 0.35}, 1_677_128, 2257829165),
        ("mobilenet_v2", {"width_mult": 1.4}, 6_108_776, 2257829165),
        pytest.param("vgg11", {"batch_norm": True}, 132_868_840, 3205469797, marks=pytest.mark.full),
        pytest.param("vgg16", {}, 138_357_544, 485591232, marks=pytest.mark.full),
        pytest.param("vgg19", {}, 143_667_240, 512102430, marks=pytest.mark.full),
    ],
)
def test_torchvisions_size_and_names(any_driver, name, settings, parameters, keys):
    net = getattr(models, name)(**settings)
    assert (size(net), zlib.crc32(" ".join(net._stored_tensors()).encode())) == (parameters, keys)
    del net
    any_driver.pool.release()


@pytest.mark.parametrize(("name", "billions"), [("resnet34", 3.66), ("resnet50", 4.09), ("vgg11", 7.61)])
def test_the_strides_give_torchvisions_multiply_adds(monkeypatch, name, billions):
    driver = DryDriver(gpu_target("other"), OneTile(TILES[0], 4096))  # so, without Winograd
    monkeypatch.setattr(driver_module, "_default", driver)
    assert getattr(models, name)().eval()(pz.empty((1, 3, 224, 224))).shape == (1, 1000)
    assert driver.runtime.flops / 2e9 == pytest.approx(billions, abs=0.005)


def test_lenet_has_the_originals_size():
    assert models.lenet().fc1.weight.shape == (1024, 800)
    assert models.lenet(image_size=(12, 32)).fc1.weight.shape == (1024, 32 * 6)
    with pytest.raises(ArgumentError, match="11×28"):
        models.lenet(image_size=(11, 28))


def test_unet_refuses_images_that_pool_to_nothing():
    with pytest.raises(ArgumentError, match=r"8×8 or more, got shape \(1, 3, 7, 9\)"):
        models.unet(width=2, depth=3)(pz.zeros((1, 3, 7, 9)))
