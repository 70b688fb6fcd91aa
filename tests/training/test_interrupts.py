"""Whatever line of a step raises, the state is that from before the step or from after it."""

import gc
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn
from puzzlelib.compiler import lazy
from puzzlelib.compiler.family import Family
from puzzlelib.compiler.replayer import Replayer
from puzzlelib.errors import NonFiniteError
from puzzlelib.kernels.pointwise.random import continue_from, upcoming_stream
from puzzlelib.opencl.recording import state
from puzzlelib.training import backups, checkpoints

X = np.random.default_rng(0).normal(size=(16, 8)).astype(np.float32)
LABELS = np.arange(16) % 3
FOLDERS = str(Path(pz.__file__).parent), __file__


class Averaging(nn.Module):
    """Changes one buffer in place, and replaces another."""

    def __init__(self):
        self.register_buffer("total", pz.zeros(8))
        self.register_buffer("calls", pz.zeros(8))

    def forward(self, x):
        self.total += self.calls
        self.calls = self.calls + 1
        return x


class Momentum(optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {"lr": 0.1})

    def step(self):
        with pz.no_grad():
            for parameter in self.param_groups[0]["params"]:
                own = self.state[parameter]
                own.setdefault("velocity", pz.zeros(parameter.shape))
                own["velocity"] += parameter.grad
                own["count"] = own.get("count", 0) + 1
                parameter -= 0.1 * own["velocity"]


def two_groups(net):
    """Their state differs, so the update takes two launches."""
    first, *others = net.parameters()
    return optim.Adam([{"params": [first], "amsgrad": True}, {"params": others}], lr=0.01)


def make(optimizer=two_groups, **settings):
    pz.manual_seed(0)
    net = nn.Sequential(Averaging(), nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 3))
    return pz.Trainer(net, costs.CrossEntropyLoss(), optimizer(net), **settings)


def flat(value):
    if isinstance(value, dict):
        return {key: flat(each) for key, each in value.items()}
    return value.tobytes() if isinstance(value, np.ndarray) else value


def state_of(trainer):
    scale = trainer._stepper.scale
    return flat(
        {
            "net": trainer.net.state_dict(),
            "optimizer": trainer.optimizer._snapshot()["state"],
            "scale": scale.state.get() if scale else np.array([2**16, 0, 0, 0, 0], np.float32),
        }
    )


def run_until(work, is_the_place, error=None):
    """Raise `error` before the line at which `is_the_place` is first true."""

    def trace(frame, event, argument):
        name = frame.f_code.co_filename
        if not (name.startswith(FOLDERS) or name.endswith("contextlib.py")):
            return None
        if event == "line" and is_the_place((name, frame.f_lineno)):
            raise error
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(earlier)


def places_in(work, every_visit):
    """Each line, with the number of the visit: the first and the last, or all."""
    visits = {}
    run_until(work, lambda line: visits.update({line: visits.get(line, 0) + 1}))
    return [
        (line, visit)
        for line, count in visits.items()
        for visit in (range(1, count + 1) if every_visit else {1, count})
    ]


def is_interrupted(work, place, kind):
    (wanted, visit), seen = place, []
    try:
        run_until(work, lambda line: line == wanted and (seen.append(line) or len(seen) == visit), kind())
    except kind:
        return True
    return False


def surroundings(trainer):
    fields = [getattr(state, name) for name in type(state).__annotations__]
    handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
    turn = vars(trainer.net).get("_turn")
    return (
        fields,
        handlers,
        gc.isenabled(),
        set(pz.default_driver().runtime.traces),
        turn and turn.lock._is_owned(),
    )


@pytest.fixture(autouse=True)
def own_driver(monkeypatch):
    """An exception from a trace function can skip `__exit__`, as no signal can, and so keep its lock."""
    monkeypatch.setattr(pz.opencl.driver, "_default", driver := pz.Driver(schedule="cpu", debug=False))
    yield
    for lock in (driver.runtime.lock, pz.autograd.engine._accumulating, pz.kernels.pointwise.random._lock):
        while lock._is_owned():
            lock.release()


def check_every_line(trainer, work, *, steps_before, kind=KeyboardInterrupt, every_visit=False):
    for _ in range(steps_before):
        work()
    saved, stream = checkpoints.capture(trainer._stepper), upcoming_stream()

    def go_back():
        checkpoints.restore(trainer._stepper, saved)
        continue_from(stream)

    go_back()
    before = state_of(trainer)
    work()
    work()  # which leaves the plans as they then stay
    go_back()
    places, after = places_in(work, every_visit), state_of(trainer)
    expected, outcomes = surroundings(trainer), set()
    assert before != after and len(places) > 100
    go_back()
    for place in places:
        was_hit = is_interrupted(work, place, kind)
        assert surroundings(trainer) == expected, place
        now = state_of(trainer)
        assert now in (before, after), place
        outcomes.add((was_hit, now == after))
        if now == after:
            go_back()
    assert outcomes >= {(True, False), (True, True)}
    work()
    assert state_of(trainer) == after


def stepping(trainer):
    return lambda: trainer.step(X, LABELS)


@pytest.mark.full
def test_ctrl_c_at_each_line_of_a_step():
    check_every_line(trainer := make(), stepping(trainer), steps_before=1)


@pytest.mark.parametrize("steps_before", [3, pytest.param(0, marks=pytest.mark.full)])
def test_ctrl_c_at_each_line_of_a_replayed_step(steps_before):
    check_every_line(trainer := make(replay=True), stepping(trainer), steps_before=steps_before)


@pytest.mark.sweep
@pytest.mark.parametrize("is_symbolic", [False, True])
def test_ctrl_c_at_each_line_of_a_recording(is_symbolic):
    trainer = make(replay=True)

    def step():
        trainer._stepper.passes._replayer = Replayer(True)
        trainer.step(X, LABELS)

    with pytest.MonkeyPatch.context() as patch:
        if is_symbolic:  # the batch's size, in the samples and in the labels
            patch.setattr(
                Family, "varying_in", lambda _, numbers, *rest: {len(numbers) - 3, len(numbers) - 1}
            )
            patch.setattr(lazy, "lower", uninterruptible(lazy.lower))
        check_every_line(trainer, step, steps_before=1)


def uninterruptible(function):
    """Planning changes nothing, and has thousands of lines."""

    def call(*arguments):
        tracer = sys.gettrace()
        sys.settrace(None)
        try:
            return function(*arguments)
        finally:
            sys.settrace(tracer)

    return call


VARIANTS = {
    "eager": {"compile": False},
    "half": {"precision": "fp16"},
    "own optimizer": {"optimizer": lambda net: Momentum(net.parameters())},
}


@pytest.mark.sweep
@pytest.mark.parametrize("variant", VARIANTS)
def test_ctrl_c_at_each_line_of_other_steps(variant):
    check_every_line(trainer := make(**VARIANTS[variant]), stepping(trainer), steps_before=1)


@pytest.mark.full
def test_an_error_at_each_line_of_a_first_step(monkeypatch):
    monkeypatch.setattr(backups, "_FEWEST", 1)
    check_every_line(trainer := make(), stepping(trainer), steps_before=0, kind=MemoryError)


@pytest.mark.sweep
def test_ctrl_c_at_each_line_of_fit():
    trainer = make()
    trainer.net[0] = nn.Identity()  # it would count the validation too

    def fit():
        try:
            trainer.fit((X, LABELS), (X, LABELS), shuffle=False, progress=False)
        finally:
            assert all(module.training for module in trainer.net.modules())

    check_every_line(trainer, fit, steps_before=1)


@pytest.mark.sweep
def test_ctrl_c_at_each_line_of_kfac():
    trainer = make(lambda net: optim.KFAC(net, lr=0.01, momentum=0.9, refresh=1))
    check_every_line(trainer, stepping(trainer), steps_before=1)


@pytest.mark.sweep
@pytest.mark.parametrize("settings", [{}, {"replay": True}, {"compile": False}], ids=str)
def test_ctrl_c_at_each_visit_of_each_line(settings):
    check_every_line(trainer := make(**settings), stepping(trainer), steps_before=1, every_visit=True)


def test_an_optimizers_own_step_is_whole_too():
    trainer = make()
    trainer.step(X, LABELS)
    gradients = [(each, each.grad) for each in trainer.net.parameters()]

    def step():
        for parameter, gradient in gradients:
            parameter.grad = gradient
        trainer.optimizer.step()

    check_every_line(trainer, step, steps_before=0)


@pytest.mark.full
@pytest.mark.parametrize("wrap", [pz.compile, lambda net: net], ids=["compiled", "eager"])
def test_a_loop_of_ones_own_goes_on_after_ctrl_c(wrap):
    trainer = make()
    net, x, norm = wrap(trainer.net), pz.to_device(X), trainer.net[2]
    norm.momentum = 1.0  # so that whole statistics are always the same

    def both_passes():
        net.zero_grad()
        trainer.cost(net(x), LABELS).backward()

    def results():
        return [each.get().tobytes() for each in (norm.running_var, net[1].weight.grad)]

    both_passes()
    both_passes()
    places, expected = places_in(both_passes, False), (surroundings(trainer), results())
    for place in places:
        is_interrupted(both_passes, place, KeyboardInterrupt)
        assert norm.running_var.get().tobytes() == expected[1][0], place
        both_passes()
        assert (surroundings(trainer), results()) == expected, place


@pytest.mark.parametrize("fewest", [1, 100], ids=["in one launch", "one by one"])
@pytest.mark.parametrize("compile", [True, False])
def test_a_nan_batch_changes_nothing(monkeypatch, compile, fewest):
    monkeypatch.setattr(backups, "_FEWEST", fewest)
    trainer, bad = make(compile=compile), X.copy()
    bad[3, 0] = np.nan
    trainer.fit((X, LABELS), epochs=2, progress=False)
    before = state_of(trainer)
    with pytest.raises(NonFiniteError, match="input holds NaN"):
        trainer.fit((bad, LABELS), progress=False)
    assert state_of(trainer) == before


def test_statistics_that_overflowed_reach_no_checkpoint(tmp_path):
    trainer = make()
    trainer.net[2].running_var.fill(np.inf)
    with pytest.raises(NonFiniteError, match=r"2\.running_var"):
        trainer.fit((X, LABELS), progress=False, checkpoint=tmp_path / "checkpoint")
    assert not list(tmp_path.iterdir())


def test_many_buffers_are_copied_in_one_launch(monkeypatch):
    net = nn.Sequential(nn.Linear(8, 16), *(nn.BatchNorm1d(16) for _ in range(8)), nn.Linear(16, 3))
    trainer, copies = pz.Trainer(net, costs.CrossEntropyLoss(), optim.Adam(net.parameters())), []
    trainer.step(X, LABELS)
    monkeypatch.setattr(
        pz.default_driver().runtime.stream, "copy", lambda *arguments: copies.append(arguments)
    )
    with pz.profile() as profile:
        trainer.step(X, LABELS)
    assert [each.kernel for each in profile.launches].count("back_up") == 1 and not copies


@pytest.mark.parametrize("value", [1e30, np.nan])
def test_a_wild_value_does_not_spoil_the_statistics_for_good(value):
    norm, bad = nn.BatchNorm1d(8), X.copy()
    bad[3, 0] = value
    norm(pz.to_device(bad))
    assert (norm.running_mean.get()[0], norm.running_var.get()[0]) == (0, 1)
    np.testing.assert_allclose(norm.running_mean.get()[1:], 0.1 * X.mean(0)[1:], atol=1e-6)


def test_lists_in_an_optimizer_of_ones_own_are_put_back():
    class Failing(Momentum):
        def step(self):
            self.sums[0] = self.sums[0] + 1
            self.sums.append(None)
            raise RuntimeError("halfway")

    trainer = make(lambda net: Failing(net.parameters()))
    trainer.optimizer.sums = [0]
    with pytest.raises(RuntimeError, match="halfway"):
        trainer.step(X, LABELS)
    assert trainer.optimizer.sums == [0]


def test_a_generator_that_an_error_left_inside_no_grad_closes_no_other_block():
    def pieces():
        with pz.no_grad():
            yield

    net, held = nn.Module(), pieces()
    net.forward = lambda: next(held) + 1
    with pytest.raises(TypeError):
        net()
    with pz.no_grad():
        held.close()
        assert not state.enabled
    assert state.enabled
