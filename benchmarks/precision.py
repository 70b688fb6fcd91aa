"""A training step in mixed precision beside float32: python -m benchmarks.precision [--profile]"""

import argparse
import gc

import puzzlelib as pz
from benchmarks import workloads
from benchmarks.memory import our_peak
from benchmarks.speed import DIGITS, PHOTOS
from benchmarks.timing import medians
from puzzlelib.training.trainer import PRECISIONS


def activations(name, shape, precision):
    """The peak's growth from this batch to one twice as large, and the peak itself."""
    single, double = (our_peak(name, (n * shape[0], *shape[1:]), precision=precision)[0] for n in (1, 2))
    return double - single, single


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    print("| Step | | fp32 | fp16 | fp16 over fp32 |\n" + "|---" * 5 + "|")
    for name, shape in ("resnet18", PHOTOS), ("cnn", DIGITS):
        memory = [activations(name, shape, each) for each in PRECISIONS]
        for title, single, half in zip(("Activations, MiB", "Peak, MiB"), *memory, strict=True):
            print(f"| {name} | {title} | {single / 2**20:.0f} | {half / 2**20:.0f} | {half / single:.2f}× |")
        batch = workloads.batch_of(shape)
        steps = [workloads.our_step(workloads.our_net(name), *batch, precision=each) for each in PRECISIONS]
        single, half = medians([(each, pz.synchronize) for each in steps], options.rounds)
        print(f"| {name} | ms | {single * 1e3:.1f} | {half * 1e3:.1f} | {single / half:.2f}× the speed |")
        for step in steps if options.profile else ():
            with pz.profile() as profile:
                step()
            print(profile.table("kernel"))
        steps = step = None
        gc.collect()


if __name__ == "__main__":
    main()
