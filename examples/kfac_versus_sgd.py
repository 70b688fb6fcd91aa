"""Count the steps that K-FAC and SGD with momentum need to reach a training loss, each at its best rate."""

import argparse
import math
import time

import numpy as np

import puzzlelib as pz
from puzzlelib import costs, data, optim
from puzzlelib import modules as nn

BATCH, WINDOW = 256, 10
RATES = 0.01, 0.03, 0.1, 0.2, 0.3
OPTIMIZERS = {
    "SGD": lambda net, lr: optim.SGD(net.parameters(), lr, momentum=0.9),
    "K-FAC": lambda net, lr: optim.KFAC(net, lr),
}


def make_net():
    pz.manual_seed(0)
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 5, stride=2, padding=2), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, stride=2, padding=1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 64), nn.ReLU(), nn.Linear(64, 10)),
    )


def race(make_optimizer, lr, samples, goal, most_steps):
    """The steps and seconds until the mean of the last WINDOW losses is at `goal`."""
    net, random, losses = make_net(), np.random.default_rng(0), []
    trainer = pz.Trainer(net, costs.CrossEntropyLoss(), make_optimizer(net, lr))
    start = time.perf_counter()
    for step in range(1, most_steps + 1):
        losses.append(float(trainer.step(*samples[random.choice(len(samples), BATCH, replace=False)])))
        if np.mean(losses[-WINDOW:]) <= goal:
            return step, time.perf_counter() - start
        if not losses[-1] < 10 * losses[0]:
            break
    return math.inf, math.inf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="of 28×28 images in 10 classes")
    parser.add_argument("--loss", type=float, default=0.2, help="the goal")
    parser.add_argument("--steps", type=int, default=1000, help="give up after so many")
    options = parser.parse_args()

    samples, best = data.load(options.data).train, {}
    for name, make in OPTIMIZERS.items():
        race(make, RATES[0], samples, 0, 2)  # builds the kernels, which is not to be timed
        results = [(*race(make, lr, samples, options.loss, options.steps), lr) for lr in RATES]
        for steps, seconds, lr in results:
            print(
                f"{name} at {lr}:", f"{steps} steps, {seconds:.1f} s" if steps < math.inf else "not reached"
            )
        best[name] = min(results)
    summary = (f"{name} {steps} steps in {seconds:.1f} s" for name, (steps, seconds, _) in best.items())
    print(f"best to a loss of {options.loss}:", ", ".join(summary))


if __name__ == "__main__":
    main()
