import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib.errors import ArgumentError
from puzzlelib.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn, update_bn
from tests.autograd.oracle import assert_close, normal


def test_launches_do_not_grow_with_the_layers_and_buffers_of_any_type_are_copied(driver):
    net = nn.Sequential(*(nn.BatchNorm1d(3) for _ in range(20)))
    net.register_buffer("large", np.int64([2**40 + 1]))
    net.register_buffer("mask", np.array([True, False, True]))
    average = AveragedModel(net)
    average.module.large.fill(0), average.module.mask.fill(False)
    with pz.profile() as profile:
        average.update_parameters(net)
    assert len(profile.launches) == 5
    assert (average.module.large.item(), average.module.mask.get().tolist()) == (
        2**40 + 1,
        [True, False, True],
    )


def test_an_infinite_mask_stays_and_a_half_net_has_an_average_in_float32(any_driver):
    net = nn.Linear(1, 1, bias=False).half()
    net.register_buffer("mask", np.float16([0, -np.inf]))
    average = AveragedModel(net, multi_avg_fn=get_ema_multi_avg_fn(1 - 2**-16), use_buffers=True).float()
    for value in 1, 2:
        net.weight.detach().fill(value)
        average.update_parameters(net)
    assert (average.module.weight.item(), average.module.mask.get().tolist()) == (1 + 2**-16, [0, -np.inf])


def test_a_replayed_average_has_the_new_weights(any_driver):
    net, x = nn.Sequential(nn.Linear(6, 9), nn.BatchNorm1d(9)).eval(), pz.to_device(normal(5, 6))
    average = AveragedModel(net, multi_avg_fn=get_ema_multi_avg_fn(0))
    fast = pz.compile(average.module)
    with pz.no_grad():
        for value in range(5):
            net[0].weight.fill(value), net[1].running_mean.fill(value)
            average.update_parameters(net)
            assert_close(fast(x), net(x).get())


def test_bad_arguments(any_driver):
    average = AveragedModel(nn.Linear(2, 3))
    with pytest.raises(ArgumentError, match="other weights or buffers"):
        average.update_parameters(nn.Linear(3, 2))
    assert average.n_averaged.item() == 0
    with pytest.raises(ArgumentError, match="decay is a number from 0 to 1"):
        get_ema_multi_avg_fn(2)


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_update_bn_takes_batches_as_a_trainer_does_and_refuses_none(any_driver, dtype):
    norm, x = nn.BatchNorm1d(3), np.arange(12, dtype=dtype).reshape(4, 3)
    loader = iter([((x,), "unused"), x + 2])
    update_bn(loader, norm)
    assert_close(norm.running_mean, x.mean(0) + 1)
    with pytest.raises(ArgumentError, match="gave no batch"):
        update_bn(loader, norm)
