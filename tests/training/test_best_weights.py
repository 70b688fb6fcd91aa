"""Early stopping, plateaus and averages in `fit`."""

import numpy as np
import pytest

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn
from puzzlelib.errors import ArgumentError
from puzzlelib.optim.lr_scheduler import ReduceLROnPlateau
from puzzlelib.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from tests.training.runs import DATA, outcome, stateful

ONES = np.ones((4, 1), np.float32)


def overshooting():
    """Each epoch adds 1 to the weight. It is best for the validation at 3."""
    net = nn.Linear(1, 1, bias=False)
    net.weight.detach().fill(0)
    trainer = pz.Trainer(net, costs.L1Loss(), optim.SGD(net.parameters(), 1))
    return trainer, lambda **options: trainer.fit((ONES, 100 * ONES), (ONES, 3 * ONES), **options)


@pytest.mark.parametrize(("epochs", "run", "kept"), [(20, 5, 3), (4, 4, 3), (2, 2, 2), (0, 0, 0)])
def test_it_stops_and_keeps_the_best_weights(any_driver, capsys, epochs, run, kept):
    trainer, fit = overshooting()
    assert len(fit(epochs=epochs, patience=2)) == run
    assert trainer.net.weight.item() == kept
    assert (f"kept the weights of epoch {kept}, whose val_loss" in capsys.readouterr().out) == bool(epochs)


def test_a_checkpoint_has_the_best_weights_and_the_last(any_driver, tmp_path):
    def resumed(**options):
        trainer, fit = overshooting()
        history = fit(checkpoint=tmp_path / "run", resume=True, progress=False, **options)
        return [each.val_loss for each in history], trainer.net.weight.item()

    assert resumed(epochs=4, patience=2) == ([2, 1, 0, 1], 3)
    assert resumed(epochs=20, patience=2) == resumed(epochs=20, patience=2) == ([2, 1, 0, 1, 2], 3)
    assert resumed(epochs=20, patience=3) == ([2, 1, 0, 1, 2, 3], 3)
    assert resumed(epochs=8, patience=1, monitor="train_loss")[1] == 8
    assert resumed(epochs=9)[1] == 9
    assert resumed(epochs=20, patience=1) == ([2, 1, 0, *range(1, 9)], 10)


def test_more_accuracy_is_better(any_driver):
    trainer, fit = stateful()
    accuracies = [each.val_accuracy for each in fit(epochs=12, patience=12, monitor="val_accuracy")]
    assert trainer.evaluate(DATA).accuracy == max(accuracies) > min(accuracies)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"patience": 0}, "patience must be at least 1"),
        ({"monitor": "train_loss"}, "needs a patience"),
        ({"patience": 1, "monitor": "loss"}, "val_accuracy"),
        ({"patience": 1, "monitor": "val_accuracy"}, "has no val_accuracy"),
    ],
)
def test_bad_options(any_driver, options, text):
    trainer, fit = overshooting()
    with pytest.raises(ArgumentError, match=text):
        fit(progress=False, **options)
    with pytest.raises(ArgumentError, match="pass val_data"):
        trainer.fit((ONES, ONES), patience=1)


def test_a_plateau_survives_a_resume(any_driver, tmp_path):
    def rates(epochs, **options):
        trainer, fit = overshooting()
        plateau = ReduceLROnPlateau(trainer.optimizer, factor=0.5, patience=1)
        fit(epochs=epochs, on_epoch=lambda epoch: plateau.step(epoch.val_loss), progress=False, **options)
        return plateau.get_last_lr(), trainer.net.weight.item()

    assert rates(4, checkpoint=tmp_path / "run") == ([1], 4)
    assert rates(7, resume=tmp_path / "run") == rates(7) == ([0.25], 6)


def test_an_average_survives_a_resume_and_is_not_lost_unnoticed(any_driver, tmp_path):
    def run(epochs, **options):
        trainer, fit = stateful()
        average = AveragedModel(trainer.net, multi_avg_fn=get_ema_multi_avg_fn(0.9), use_buffers=True)
        fit(lambda: average.update_parameters(trainer.net), epochs, **options)
        assert average.n_averaged.item() == 5 * epochs
        return outcome(trainer), {key: each.tobytes() for key, each in average.state_dict().items()}

    run(1, checkpoint=tmp_path / "run")
    assert run(3, resume=tmp_path / "run") == run(3)
    with pytest.raises(ArgumentError, match="has 1 AveragedModel of the net, and this run has 0"):
        stateful()[1](resume=tmp_path / "run")


@pytest.mark.parametrize("is_compiled", ["average", "trainer"])
def test_a_checkpoint_has_the_average_of_a_compiled_twin_but_not_of_a_relative(
    any_driver, tmp_path, is_compiled
):
    def counts(epochs):
        net = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
        own, trained = (pz.compile(net) if is_compiled == each else net for each in ("average", "trainer"))
        relative = nn.Sequential(net[0], nn.Linear(1, 1, bias=False))
        averages = {AveragedModel(each): each for each in (own, relative)}
        pz.Trainer(trained, costs.L1Loss(), optim.SGD(net.parameters(), 1)).fit(
            (ONES, ONES),
            epochs=epochs,
            on_step=lambda: [each.update_parameters(source) for each, source in averages.items()],
            checkpoint=tmp_path / "run",
            resume=True,
        )
        return [each.n_averaged.item() for each in averages]

    assert (counts(2), counts(3)) == ([2, 2], [3, 1])
