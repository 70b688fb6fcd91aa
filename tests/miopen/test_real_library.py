"""Against the real libMIOpen that PUZZLELIB_MIOPEN_LIB names."""

import collections
import os

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs, dispatch, optim
from puzzlelib import modules as nn
from puzzlelib.checks.miopen import miopen_checks
from puzzlelib.checks.verify import host_arguments, verify
from puzzlelib.cli import main
from puzzlelib.dispatch.request import Request
from puzzlelib.miopen import benchmark_conv
from puzzlelib.miopen.library import Declined
from puzzlelib.miopen.session import session_of
from puzzlelib.opencl.dtypes import FLOAT32
from puzzlelib.opencl.intercept import Interceptor
from puzzlelib.opencl.recording import intercepting
from tests.conftest import as_default

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(not os.environ.get("PUZZLELIB_MIOPEN_LIB"), reason="PUZZLELIB_MIOPEN_LIB is not set"),
]


@pytest.fixture(scope="module")
def shared():
    return pz.Driver(backend="miopen", debug=True)


@pytest.fixture
def miopen(shared, monkeypatch):
    return as_default(shared, monkeypatch)


def miopen_launches(profile):
    labels = (launch.kernel.split() for launch in profile.launches)
    return collections.Counter(label[1] for label in labels if label[0] == "miopen")


@pytest.mark.parametrize("name", miopen_checks())
def test_check_records(miopen, name):
    check, ran = miopen_checks()[name], 0
    for case in check.samples:
        try:
            with pz.profile() as profile:
                verify(check, case, FLOAT32, miopen)
        except Declined as error:
            assert "is not used for" in str(error), case
        else:
            assert name.replace("depthwise", "conv") in miopen_launches(profile), case
            ran += 1
    assert ran >= 2
    for case, text, error in check.bad:
        if case.kwargs.get("lengths") is None and case.kwargs.get("wanted") is not False:
            with pytest.raises(error) as caught:
                host_arguments(case, FLOAT32).map(pz.to_device, np.ndarray).into(check.run)
            assert text in str(caught.value)


def cnn(across):
    return nn.Sequential(
        *(
            nn.Conv2d(3, 8, 3, padding=1),
            nn.BatchNorm2d(8),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.MapLRN(3, alpha=0.5),
        ),
        *(nn.Conv2d(8, 8, 3, padding=1), nn.LocalResponseNorm(3, alpha=0.5) if across else nn.Identity()),
        *(nn.ConvTranspose2d(8, 4, 3, stride=2, padding=1, bias=False), nn.InstanceNorm2d(4, affine=True)),
        *(nn.AvgPool2d(3, 2, 1), nn.Flatten(), nn.Softmax(1), nn.Linear(4 * 6 * 6, 5)),
    )


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.stack, self.head = kind(6, 9, 2, batch_first=True, bidirectional=True), nn.Linear(18, 5)

    def forward(self, x):
        return self.head(self.stack(x)[0].mean(1))


@pytest.mark.parametrize("kind", ["cnn", "LSTM", "GRU"])
def test_training_gives_the_same_losses(miopen, monkeypatch, kind, tmp_path):
    across = session_of(miopen).library.version >= (2, 18)
    random = np.random.default_rng(0)
    x = random.standard_normal((6, 3, 12, 12) if kind == "cnn" else (6, 4, 6), np.float32)
    labels = random.integers(0, 5, 6)

    def train(driver):
        as_default(driver, monkeypatch)
        net = cnn(across) if kind == "cnn" else Recurrent(getattr(nn, kind))
        trainer = pz.Trainer(net, costs.CrossEntropyLoss(), optim.SGD(net.parameters(), lr=0.2, momentum=0.9))
        return trainer, [float(trainer.step(x, labels)) for _ in range(8)]

    ours, expected = train(pz.Driver(backend="opencl"))
    asked = collections.Counter()
    theirs, losses = train(miopen)
    np.testing.assert_allclose(losses, expected, rtol=1e-4, equal_nan=False)
    assert losses[-1] < losses[0]

    pz.save(tmp_path / "net.safetensors", theirs.net)
    pz.load(tmp_path / "net.safetensors", ours.net)
    np.testing.assert_allclose(ours.predict(x), theirs.predict(x), atol=1e-5, equal_nan=False)

    # Each call that a step asks for is MIOpen's.
    class Observer(Interceptor):
        def call(self, function, args, kwargs):
            asked.update([function.miopen.__name__] if isinstance(function, Request) else [])
            return NotImplemented

    with intercepting(Observer()):
        ours.step(x, labels)
    with pz.profile() as profile:
        theirs.step(x, labels)
    assert len(asked) == (15 if kind == "cnn" else 1)
    assert miopen_launches(profile) == asked + collections.Counter(rnn_backward=2 * asked["rnn"])


def test_max_pooling_keeps_nan(miopen):
    x = pz.to_device(np.array([[[[1, np.nan, np.inf, 2], [5, 6, 3, np.nan]]]], np.float32))
    dispatch.max_pool(x, 2)
    with pz.profile() as profile:
        y, places = dispatch.max_pool(x, 2)
    assert miopen_launches(profile) == {"max_pool": 1}
    assert np.isnan(y.get()).all() and places.get().ravel().tolist() == [1, 7]


def test_views_at_aligned_offsets_are_not_copied(miopen):
    x = np.random.default_rng(0).standard_normal((3, 1024), np.float32)
    view = pz.to_device(x)[1:]
    dispatch.softmax(view)
    miopen.pool.reset_peak()
    y = dispatch.softmax(view)
    assert miopen.pool.peak == miopen.pool.live
    np.testing.assert_allclose(y.get(), np.exp(x[1:]) / np.exp(x[1:]).sum(1, keepdims=True), rtol=1e-5)


def test_a_retained_recurrent_pass_runs_twice(miopen):
    layer = nn.LSTM(3, 4)
    loss = (layer(pz.ones((2, 2, 3)))[0] ** 2).sum()
    loss.backward(retain=True)
    once = layer.weight_hh_l0.grad.get()
    loss.backward()
    np.testing.assert_allclose(layer.weight_hh_l0.grad.get(), 2 * once, rtol=1e-6, equal_nan=False)


def test_find_runs_once_and_the_benchmark_lists_algorithms(miopen):
    x, weight = pz.ones((2, 3, 10, 10)), pz.ones((4, 3, 3, 3))
    with pz.profile() as profile:
        assert all((dispatch.conv(x, weight).get() == 27).all() for _ in range(3))
    assert miopen_launches(profile)["find"] == 1
    for algorithms in benchmark_conv(x.shape, weight.shape).values():
        assert any(each.fault is None and each.seconds > 0 for each in algorithms)


def test_the_tuner_and_the_doctor(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("PUZZLELIB_CACHE_DIR", str(tmp_path))
    as_default(pz.Driver(), monkeypatch)
    net = nn.Sequential(nn.BatchNorm1d(4), nn.MaxPool1d(2), Recurrent(nn.LSTM), nn.Softmax(1))
    report = pz.tune(net, np.ones((5, 4, 12), np.float32), budget=120)
    contests = [each for each in report.results if each.problem.endswith("provider")]
    assert len(contests) == 7 and not any(each.discarded for each in contests)
    assert main(["doctor"]) == 0
    assert "with shared buffers" in " ".join(capsys.readouterr().out.split())
