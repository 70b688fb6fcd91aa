"""Mixed precision beside float32: a training step's memory and time, or the accuracy on Fashion-MNIST.

python -m benchmarks.precision [--profile] [--accuracy SEEDS]
"""

import argparse
import contextlib
import csv
import gc
import io
import statistics
import tempfile
from pathlib import Path

import puzzlelib as pz
from benchmarks.timing import medians
from puzzlelib import cli
from puzzlelib.training.trainer import PRECISIONS


def accuracy(precision, seed=0):
    """On the test images, after `puzzlelib train`."""
    options = f"--data fashion-mnist --epochs 3 --precision {precision} --seed {seed}".split()
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.redirect_stdout(io.StringIO()):
            if cli.main(["train", *options, "--out", folder]):
                raise RuntimeError(f"training in {precision} failed")
        epochs = list(csv.DictReader(Path(folder, "metrics.csv").read_text().splitlines()))
    return float(epochs[-1]["val_accuracy"])


def print_accuracies(seeds):
    print(f"| Precision | {' | '.join(f'Seed {seed}' for seed in seeds)} | Mean |")
    print("|---" * (len(seeds) + 2) + "|")
    for precision in PRECISIONS:
        found = [accuracy(precision, seed) for seed in seeds]
        cells = (f"{each:.2%}" for each in (*found, statistics.mean(found)))
        print(f"| {precision} | {' | '.join(cells)} |", flush=True)


def print_steps(rounds, profiles):
    from benchmarks import workloads  # these need PyTorch
    from benchmarks.memory import our_peak
    from benchmarks.speed import DIGITS, PHOTOS

    def row(name, title, figures, ratios):
        cells = (f"{each:.1f} ({ratio:.2f}×)" for each, ratio in zip(figures, ratios, strict=True))
        print(f"| {name} | {title} | {' | '.join(cells)} |", flush=True)

    print(f"| Step | | {' | '.join(PRECISIONS)} |\n" + "|---" * (len(PRECISIONS) + 2) + "|")
    for name, shape in ("resnet18", PHOTOS), ("cnn", DIGITS):
        peaks, doubled = (
            [our_peak(name, (n * shape[0], *shape[1:]), precision=each)[0] / 2**20 for each in PRECISIONS]
            for n in (1, 2)
        )
        activations = [double - single for single, double in zip(peaks, doubled, strict=True)]
        for title, sizes in ("Activations, MiB", activations), ("Peak, MiB", peaks):
            row(name, title, sizes, [each / sizes[0] for each in sizes])
        batch = workloads.batch_of(shape)
        steps = [workloads.our_step(workloads.our_net(name), *batch, precision=each) for each in PRECISIONS]
        times = [1e3 * each for each in medians([(each, pz.synchronize) for each in steps], rounds)]
        row(name, "ms (speed)", times, [times[0] / each for each in times])
        for step in steps if profiles else ():
            with pz.profile() as profile:
                step()
            print(profile.table("kernel"))
        steps = step = None
        gc.collect()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--profile", action="store_true")
    parser.add_argument("--accuracy", type=int, metavar="SEEDS", help="train with this many seeds instead")
    options = parser.parse_args()
    if options.accuracy:
        print_accuracies(range(options.accuracy))
    else:
        print_steps(options.rounds, options.profile)


if __name__ == "__main__":
    main()
