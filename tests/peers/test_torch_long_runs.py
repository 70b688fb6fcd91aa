"""Plateaus, averages of weights and per-sample data sets against PyTorch."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib import optim
from puzzlelib.data import PerSample
from tests.autograd.oracle import assert_close, normal
from tests.data.test_per_sample import Made

pytestmark = pytest.mark.full


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"patience": 0, "factor": 0.9, "threshold": 0.2, "eps": 1e-3},
        {
            "patience": 2,
            "factor": 0.5,
            "threshold": 0.3,
            "threshold_mode": "abs",
            "cooldown": 3,
            "min_lr": [0.01, 2],
        },
    ],
)
def test_a_plateau(torch, any_driver, mode, settings):
    def rates(package, parameter):
        optimizer = package.SGD([{"params": [parameter()]}, {"params": [parameter()], "lr": 0.5}], lr=1)
        plateau = package.lr_scheduler.ReduceLROnPlateau(optimizer, mode, **settings)
        for metric in [*normal(60).cumsum(), np.nan, *normal(60, seed=1).cumsum()]:
            plateau.step(metric)
            yield plateau.get_last_lr(), [group["lr"] for group in optimizer.param_groups]

    ours = list(rates(optim, lambda: nn.Parameter(np.ones(1))))
    assert ours == list(rates(torch.optim, lambda: torch.ones(1, requires_grad=True)))
    assert ours[-1] != ours[0]


def halfway(averages, weights, count):
    for average, weight in zip(averages, weights, strict=True):
        average += (weight - average) / 2


@pytest.mark.parametrize(
    ("kind", "use_buffers"), [("mean", False), ("ema", False), ("ema", True), ("own", False)]
)
def test_an_average(torch, driver, kind, use_buffers):
    nets = [each.Sequential(each.Linear(6, 9), each.BatchNorm1d(9)) for each in (nn, torch.nn)]
    packages, placers = (optim.swa_utils, torch.optim.swa_utils), (pz.to_device, torch.tensor)
    results = []
    for net, swa, place in zip(nets, packages, placers, strict=True):
        function = {"ema": swa.get_ema_multi_avg_fn(0.8), "own": halfway}.get(kind)
        average = swa.AveragedModel(net, multi_avg_fn=function, use_buffers=use_buffers)
        for seed in range(4):
            state = {
                key: place(abs(normal(*x.shape, seed=seed))) for key, x in net.state_dict().items() if x.ndim
            }
            net.load_state_dict(state, strict=False)
            average.update_parameters(net)
        before = {key: np.asarray(x).copy() for key, x in average.state_dict().items()}
        swa.update_bn([(place(normal(5, 6, seed=seed)), 0) for seed in range(3)], average.eval())
        assert not average.module[1].training and average.module[1].momentum == 0.1
        results.append((before, average.state_dict()))
    for ours, theirs in zip(*results, strict=True):
        assert list(ours) == list(theirs)
        for key in ours:
            assert_close(pz.to_device(ours[key]), np.asarray(theirs[key]))


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_workers_draw_different_numbers_from_pytorch(torch):
    dataset, before = Made(lambda index: (torch.rand(3), index)), torch.get_rng_state()
    alone, shared = (PerSample(dataset, num_workers=count)[np.arange(4)][0] for count in (0, 2))
    assert np.array_equal(alone, shared) and np.unique(shared).size == 12
    assert torch.equal(before, torch.get_rng_state())
