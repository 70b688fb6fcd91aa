"""A small run with every kind of state, for this process and for others."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn
from tests.autograd.oracle import normal

DATA = normal(23, 6), np.arange(23) % 3
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}


def stateful(seed=0, width=9, **options):
    """A Trainer, and its `fit` with a schedule."""
    pz.manual_seed(seed)
    net = nn.Sequential(nn.Linear(6, width), nn.BatchNorm1d(width), nn.Dropout(0.2), nn.Linear(width, 3))
    trainer = pz.Trainer(net, costs.CrossEntropyLoss(), optim.Adam(net.parameters(), 0.01), **options)
    schedule = optim.lr_scheduler.OneCycleLR(trainer.optimizer, 0.02, total_steps=100_000)

    def fit(on_step=lambda: None, epochs=3, **more):
        def step():
            schedule.step()
            on_step()

        return trainer.fit(DATA, DATA, epochs=epochs, batch_size=5, progress=False, on_step=step, **more)

    return trainer, fit


def outcome(trainer):
    figures = [(e.epoch, e.train_loss, e.train_accuracy, e.val_loss) for e in trainer.history]
    weights = {key: array.tobytes() for key, array in trainer.net.state_dict().items()}
    return weights, figures, trainer.loss_scale, trainer.skipped_steps


def start(script, folder, launcher=()):
    command = [*launcher, sys.executable, "-c", f"from tests.training.runs import *\n{script}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, text=True, **pipes)
