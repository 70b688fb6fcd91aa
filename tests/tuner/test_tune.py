"""The search, with a made-up clock so that no test depends on real timings."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import kernels
from puzzlelib import modules as nn
from puzzlelib.checks.tables import Overrides, overriding
from puzzlelib.errors import BuildError
from puzzlelib.kernels.gemm import choice, core, gpu_schedule
from puzzlelib.kernels.gemm.tiles import TILES, Tile
from puzzlelib.opencl import driver as driver_module
from puzzlelib.tuner import search

DEFAULT, WRONG, UNBUILDABLE, WINNER = (
    (16, 16, 1, 4, 16, 48),
    *((*TILES[i], 48) for i in (8, 7, 5)),
)
X = np.random.default_rng(0).standard_normal((9, 35), np.float32)


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.setenv("PUZZLELIB_CACHE_DIR", str(tmp_path))
    choice._tunable.cache_clear(), choice._ranked.cache_clear()
    yield tmp_path / "tuning.json"
    choice._tunable.cache_clear(), choice._ranked.cache_clear()


def use(schedule, monkeypatch):
    monkeypatch.setattr(driver_module, "_default", driver := pz.Driver(schedule=schedule, debug=False))
    return driver


@pytest.fixture
def contest(monkeypatch):
    """Four candidates. The two that would be fastest write nothing, and do not build."""
    times = {DEFAULT: 4.0, WRONG: 1.0, UNBUILDABLE: 1.0, WINNER: 2.0}
    real_plan = core._plan

    def plan(*args):
        if args[-1] == UNBUILDABLE:
            raise BuildError("no room for its registers")
        planned = real_plan(*args)
        idle = planned.multiply._replace(launch=planned.multiply.launch._replace(groups=0))
        return planned._replace(multiply=idle) if args[-1] == WRONG else planned

    monkeypatch.setattr(gpu_schedule, "candidates", lambda *args: list(times))
    monkeypatch.setattr(core, "_plan", plan)
    monkeypatch.setattr(
        search, "device_seconds", lambda driver, *args: times[[*driver.runtime.tuning.choices.values()][-1]]
    )
    use("gpu", monkeypatch)
    return times


def tune(budget=1e6):
    return pz.tune(nn.Linear(35, 18).eval(), X, budget=budget, progress=False)


def tune_with_wrong_answers():
    with pytest.warns(UserWarning, match="wrong answers.*selftest --json"):
        report = tune()
    assert not report.sound
    return report


def test_the_fastest_right_candidate_wins_and_a_new_driver_uses_it(contest, monkeypatch):
    report = tune_with_wrong_answers()
    (result,) = report.results
    assert (result.choice, result.tried, result.default_seconds, result.seconds) == (WINNER, 4, 4, 2)
    assert "is nan" in result.discarded[0]
    assert "no room for its registers" in str(report)

    driver = use("gpu", monkeypatch)
    nn.Linear(35, 18)(pz.to_device(X))
    (kernel,) = (each for each in driver.runtime.programs._kernels if each.function == "gemm")
    assert f"#define TILE_M {Tile(*WINNER[:-1]).m}\n" in kernel.source


def test_a_gain_within_the_noise_keeps_the_default(contest):
    contest[WINNER] = 3.95
    assert tune_with_wrong_answers().results[0].choice == DEFAULT


def test_a_wrong_default_is_replaced(contest):
    del contest[DEFAULT]
    assert tune_with_wrong_answers().results[0].choice == WINNER


def test_nothing_is_stored_if_nothing_is_right(contest, table):
    del contest[DEFAULT], contest[WINNER]
    assert tune_with_wrong_answers().results[0].choice is None
    assert not table.exists()


def test_the_budget_ends_the_search(contest, table, monkeypatch):
    clock = iter(range(1000))
    monkeypatch.setattr(search, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    assert tune(budget=3).results[0].tried == 1
    assert tune(budget=0.5).unreached == 1


def test_it_covers_the_backward_pass_and_leaves_the_net_and_the_random_numbers_alone(monkeypatch, table):
    use("cpu", monkeypatch)
    net = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.Dropout(), nn.Conv2d(3, 4, 3))
    x = np.random.default_rng(0).standard_normal((2, 2, 7, 7))
    before = net.state_dict()
    assert not table.exists()

    pz.manual_seed(1)
    report = pz.tune(net, x, budget=1e6, progress=False)
    after_tuning = kernels.fill_uniform(pz.empty(4)).get()
    pz.manual_seed(1)

    labels = sorted(each.problem.split()[1] for each in report.results if each.problem.endswith("algorithm"))
    assert labels == ["conv", "conv", "conv_backward_data", "conv_backward_weights", "conv_backward_weights"]
    assert report.sound
    assert np.array_equal(after_tuning, kernels.fill_uniform(pz.empty(4)).get())
    assert all(np.array_equal(before[key], value) for key, value in net.state_dict().items())
    assert all(parameter.grad is None for parameter in net.parameters())


@pytest.mark.parametrize(("winner", "products"), [(0, ["conv"]), (2, [])], ids=["implicit", "winograd"])
def test_the_products_that_are_tuned_are_those_of_the_winning_algorithm(monkeypatch, winner, products):
    def seconds(driver, *args):
        return 1 + (next(iter(driver.runtime.tuning.choices.values())) != (winner,))

    use("cpu", monkeypatch)
    monkeypatch.setattr(search, "device_seconds", seconds)
    net, x = nn.Conv2d(2, 3, 3).eval(), pz.ones((2, 2, 7, 7))
    algorithm, *others = pz.tune(net, x, budget=1e6, progress=False).results
    assert (algorithm.choice, algorithm.tried) == ((winner,), 3)
    assert [each.problem.split()[1] for each in others] == products
    with pz.profile() as profile:
        net(x)
    assert [each.kernel for each in profile.launches] == (products or ["winograd"])


def test_a_strided_operand_is_tuned_under_the_key_that_the_net_asks_for(monkeypatch):
    class Transposing(nn.Linear):
        def forward(self, x):
            return x @ self.weight.T

    driver = use("cpu", monkeypatch)
    monkeypatch.setattr(search, "device_seconds", lambda *args: 1)
    net = Transposing(35, 18, bias=False).eval()
    report = pz.tune(net, X, budget=1e6, progress=False)
    with overriding(driver, table := Overrides()):
        net(pz.to_device(X))
    assert report.sound
    assert [each.problem for each in report.results] == list(table.asked)
    assert list(table.asked) == ["cpu matmul float32 1x9x18x35 strided:depth strided:depth"]


def test_bad_arguments_are_named(any_driver):
    with pytest.raises(pz.PuzzleError, match="budget"):
        tune(budget=0)
    with pytest.raises(pz.PuzzleError, match="takes a Module"):
        pz.tune(X, nn.ReLU())
