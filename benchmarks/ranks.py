"""Two ranks of one thread beside one, on the same global batch: python -m benchmarks.ranks

The ceiling is two processes that take half the batch each and never talk.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import puzzlelib as pz
from puzzlelib import ranks

# The model, the batch, and the steps of one sample.
WORKLOADS = [
    ("cnn", (128, 1, 28, 28), 20),
    ("cnn", (512, 1, 28, 28), 6),
    ("resnet18", (16, 3, 224, 224), 2),
    ("resnet18", (64, 3, 224, 224), 1),
]


def epoch_of(name, shape, steps, world):
    (batch, *image), net = shape, getattr(pz.models, name)()
    x = np.random.default_rng(0).standard_normal((batch * steps, *image), np.float32)
    trainer = pz.Trainer(net, pz.costs.CrossEntropyLoss(), pz.optim.SGD(net.parameters(), 1e-3, 0.9))
    trainer._stepper.world = world
    return lambda: trainer.fit((x, np.arange(len(x)) % 10), batch_size=batch, progress=False)


def timed(call):
    """Until all ranks are done. One that waits sleeps, and leaves the caches to the other."""
    from mpi4py.MPI import COMM_WORLD

    COMM_WORLD.Barrier()
    start = time.perf_counter()
    call()
    pz.synchronize()
    seconds, done = time.perf_counter() - start, COMM_WORLD.Ibarrier()
    while not done.Test():
        time.sleep(0.002)
    return max(COMM_WORLD.allgather(seconds))


def on_each_rank(rounds):
    world, alone = ranks.join(), ranks.World()
    print("| Step | One rank, ms | Two ranks, ms | Ratio | Ceiling |\n" + "|---" * 5 + "|")
    for name, shape, steps in WORKLOADS:
        whole, half = (epoch_of(name, (shape[0] // n, *shape[1:]), steps, alone) for n in (1, 2))
        calls = (lambda: None) if world.rank else whole, epoch_of(name, shape, steps, world), half
        samples = [[timed(call) / steps for call in calls] for _ in range(1 + rounds)][1:]
        one, two, apart = map(statistics.median, zip(*samples, strict=True))
        figures = f"{one * 1e3:.1f} | {two * 1e3:.1f} | {one / two:.2f}× | {one / apart:.2f}×"
        print(f"| {name}, {'×'.join(map(str, shape))} | {figures} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    rounds = parser.parse_args().rounds
    if ranks.join().size > 1:
        on_each_rank(rounds)
        return
    # Bound to a core, one rank cannot run its Python beside its kernels.
    launcher = [Path(sys.executable).with_name("mpiexec"), "-n", "2", "-bind-to", "hwthread"]
    command = [*launcher, sys.executable, "-m", "benchmarks.ranks", *sys.argv[1:]]
    subprocess.run(command, env=os.environ | {"POCL_MAX_PTHREAD_COUNT": "1"}, check=True)


if __name__ == "__main__":
    main()
