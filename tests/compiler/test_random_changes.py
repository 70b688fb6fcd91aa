"""Whatever changes between steps, a replayed run has the bits of one that is traced each time."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn
from puzzlelib.kernels.pointwise.random import upcoming_stream
from puzzlelib.training import checkpoints
from tests.autograd.oracle import normal
from tests.compiler.twins import Net

X, LABELS = normal(40, 5), np.arange(40) % 3


class Run:
    """Each public method is a change or a call, and takes a random generator."""

    def __init__(self, seed, replay, is_users, **options):
        pz.manual_seed(seed)
        self.layers = nn.Sequential(
            nn.Linear(5, 7), nn.BatchNorm1d(7), nn.ReLU(), nn.Dropout(0.3), nn.Linear(7, 3)
        )
        net = (
            Net(lambda net, x: net.inner(x) * net.gain, inner=self.layers, gain=1.5)
            if is_users
            else self.layers
        )
        self.cost = costs.WeightedSum([costs.CrossEntropyLoss(ignore_index=2), costs.CrossEntropyLoss()])
        self.optimizer = optim.Adam(net.parameters(), 0.01)
        self.trainer = pz.Trainer(net, self.cost, self.optimizer, replay=replay, **options)
        self.fast, self._schedule = (
            pz.compile(net, replay=replay),
            optim.lr_scheduler.ExponentialLR(self.optimizer, 0.99),
        )
        self.seen, self._saved, self._size = [], None, 8

    def _note(self, *values):
        self.seen += [np.asarray(each).tobytes() for each in values if each is not None]

    def _batch(self, random):
        start = random.integers(20)
        return X[start : start + self._size], LABELS[start : start + self._size]

    def step(self, random):
        for _ in range(3):
            x, labels = self._batch(random)
            self._note(self.trainer.step(x, labels), *(each.grad for each in self.layers.parameters()))
            self._schedule.step()

    def step_on_views(self, random):
        wide, labels = pz.to_device(np.tile(X, 2)), pz.to_device(LABELS)
        for start in random.integers(20, size=3).tolist():
            rows = slice(start, start + self._size)
            self._note(self.trainer.step(wide[rows, 2:7], labels[rows]))

    def fit(self, random):
        sizes = {"batch_size": int(random.choice([6, 9])), "accumulate": int(random.choice([1, 2]))}
        (epoch,) = self.trainer.fit(
            (X, LABELS), (X, LABELS), progress=False, on_step=self._schedule.step, **sizes
        )
        self._note(epoch.train_loss, epoch.train_accuracy, epoch.val_loss)

    def infer(self, random):
        self._note(self.trainer.predict(X, batch_size=16))
        with pz.no_grad():
            self._note(*(self.fast(pz.to_device(self._batch(random)[0])) for _ in range(3)))

    def resize(self, random):
        self._size = int(random.integers(3, 20))

    def vary_sizes_and_rates(self, random):
        for _ in range(4):
            self.resize(random), self.change_dropout(random)
            self._note(self.trainer.step(*self._batch(random)))

    def change_dropout(self, random):
        self.layers[3].p = float(random.choice([0, 0.1, 0.25, 0.5]))

    def change_numbers(self, random):
        self.layers[1].momentum, self.trainer.net.gain = random.choice([None, 0.1, 0.3]), random.random()
        self.cost.weights[1] = random.random()

    def change_mode(self, random):
        random.choice([self.trainer.net.train, self.layers[1].train])(bool(random.integers(2)))

    def freeze(self, random):
        self.layers[int(random.integers(2))].requires_grad_(bool(random.integers(2)))

    def swap_layer(self, random):
        self.layers[2] = nn.Tanh() if random.integers(2) else nn.ReLU()

    def replace_weight(self, random):
        self.layers[4].weight = nn.Parameter(normal(3, 7, seed=int(random.integers(9))))
        if random.integers(2):  # or else its gradients add up
            self.optimizer.param_groups[0]["params"][-2] = self.layers[4].weight
        self._saved = None

    def overwrite(self, random):
        self.layers[1].running_mean = pz.full(7, random.random())
        self.layers[0].bias.detach().fill(random.random())

    def hook_for_a_while(self, random):
        """Not for long, since nothing replays meanwhile."""
        if random.integers(2):
            hook = self.layers[2].register_forward_hook(lambda _, x, y: self._note(y) or 2 * y)
        else:
            hook = self.layers[4].bias.register_post_accumulate_grad_hook(self._note)
        self.step(random), self.fit(random), self.infer(random)
        hook.remove()

    def reseed(self, random):
        pz.manual_seed(int(random.integers(9)))

    def save_or_resume(self, random):
        if self._saved and random.integers(2):
            checkpoints.restore(self.trainer._stepper, self._saved)
        else:
            self._saved = checkpoints.capture(self.trainer._stepper)


ACTIONS = [name for name in vars(Run) if not name.startswith("_")]


def seen_in(seed, replay, is_users=False, **options):
    run, random = Run(seed, replay, is_users, **options), np.random.default_rng(seed)
    for action in random.permutation(ACTIONS * 2).tolist():
        getattr(run, action)(random)
        run.step(random)
        run.seen += action, upcoming_stream(), *(each.tobytes() for each in run.layers.state_dict().values())
    return run.seen


def check(replays, seed, is_users=False, **options):
    expected = seen_in(seed, False, is_users, **options)
    assert not replays
    assert seen_in(seed, is_users or None, is_users, **options) == expected
    assert len(replays) > 20


@pytest.mark.parametrize(("driver", "seed"), [("cpu", 0), ("cpu", 1), ("plain cpu", 1)], indirect=["driver"])
def test_random_changes(driver, replays, seed):
    check(replays, seed, is_users=seed == 1)


@pytest.mark.full
@pytest.mark.parametrize(
    "driver",
    ["cpu", *(pytest.param(each, marks=pytest.mark.sweep) for each in ("gpu", "plain gpu"))],
    indirect=True,
)
def test_random_changes_in_half_with_clipping(driver, replays):
    check(replays, 2, precision="fp16", max_grad_norm=0.5)


@pytest.mark.sweep
@pytest.mark.parametrize("driver", ["plain cpu", "gpu"], indirect=True)
@pytest.mark.parametrize("seed", range(3, 40))
def test_many_random_changes(driver, replays, seed):
    check(replays, seed, is_users=seed % 2 == 1, precision="fp16" if seed % 3 == 0 else "fp32")
