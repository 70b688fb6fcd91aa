"""The most memory that a training step has in use, beside PyTorch: python -m benchmarks.memory

Both count weights, gradients, momentum, the batch, activations and workspaces, at their own allocator.
"""

import gc
import itertools

import torch
from torch.profiler import ProfilerActivity, profile

import puzzlelib as pz
from benchmarks import workloads
from benchmarks.speed import PHOTOS

STEPS = 3


def our_peak(name, shape=PHOTOS, **options):
    """With what the pool has taken from the device, free blocks included."""
    pool = pz.default_driver().pool
    gc.collect()
    pool.release()
    pool.reset_peak()
    step = workloads.our_step(workloads.our_net(name), *workloads.batch_of(shape), **options)
    for _ in range(STEPS):
        float(step())
    return pool.peak, pool.live + pool.held


def their_peak(name, layout):
    net = workloads.our_net(name)
    gc.collect()
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True, acc_events=True) as trace:
        step = workloads.their_step(
            workloads.their_net(name, net, layout), *workloads.batch_of(PHOTOS), layout
        )
        for _ in range(STEPS):
            step()
        del step
        gc.collect()
    events = [each for each in trace.profiler.kineto_results.events() if each.name() == "[memory]"]
    return max(itertools.accumulate(each.nbytes() for each in sorted(events, key=lambda e: e.start_ns())))


def main():
    print(f"PyTorch {torch.__version__}, at the smaller of its layouts. MiB.\n")
    print("| Step | Ours | With the pool's free blocks | Uncompiled | PyTorch | Share |\n" + "|---" * 6 + "|")
    for name in "resnet18", "mobilenet_v2":
        (peak, taken), (uncompiled, _) = our_peak(name), our_peak(name, compile=False)
        theirs = min(their_peak(name, layout) for layout in workloads.LAYOUTS.values())
        cells = " | ".join(f"{each / 2**20:.0f}" for each in (peak, taken, uncompiled, theirs))
        print(f"| {name} | {cells} | {peak / theirs:.0%} |", flush=True)


if __name__ == "__main__":
    main()
