"""Our speed over PyTorch's on the CPU: python -m benchmarks.speed [WORKLOAD ...] [--profile] [--chart FILE]

Results are compared before anything is timed. Nothing else should be running.
"""

import argparse
import ctypes
import math
import statistics
from functools import partial

import torch

import puzzlelib as pz
from benchmarks import chart, tinygrad_cnn, workloads
from benchmarks.timing import medians

# batch, rows, columns, depth, transpositions
GEMMS = [
    *((1, size, size, size, "NN") for size in (256, 512, 1024, 2048)),
    *((1, size, size, size, form) for size in (1024, 2048) for form in ("NT", "TN", "TT")),
    (1, 1000, 999, 1001, "NN"),
    (1, 32, 4096, 1024, "NT"),
    (1, 4096, 32, 1024, "NN"),
    (1, 64, 64, 32768, "TN"),
    (1, 1, 4096, 4096, "NT"),
    (64, 128, 128, 64, "NT"),
]
DIGITS, PHOTOS, ODD = (128, 1, 28, 28), (16, 3, 224, 224), (7, 3, 97, 61)


def nothing():
    pass


def crossed(sizes):
    return "×".join(map(str, sizes))


def report(name, ours, theirs, note=""):
    times = (f"{each * 1e3:.{max(0, 2 - math.floor(math.log10(each * 1e3)))}f}" for each in (ours, theirs))
    print(f"| {name} | {' | '.join(times)} | {theirs / ours:.2f}× | {note} |", flush=True)


def keep_freed_memory():
    """glibc would hand each large result of PyTorch's back to the system, and its page faults be timed."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mmap_max, trim_threshold = -4, -1
        mallopt(mmap_max, 0)
        mallopt(trim_threshold, -1)


def announce():
    driver = pz.default_driver()
    if driver.schedule == "cpu":
        torch.set_num_threads(driver.device.max_compute_units)
    print(f"{driver}, {driver.device.max_compute_units} compute units")
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads\n")
    print("| Workload | Ours, ms | Peer, ms | Ratio | |\n|---|---|---|---|---|")


def race(options, ours, peers):
    """Our time, then the fastest peer's time and name."""
    contestants = [(ours, pz.synchronize), *((peer, nothing) for peer in peers.values())]
    our_time, *their_times = medians(contestants, options.rounds)
    if options.profile:
        with pz.profile() as profile:
            ours()
        print(profile.table(options.profile))
    return our_time, *min(zip(their_times, peers, strict=True))


def gemm(options):
    ratios = []
    for *sizes, form in GEMMS:
        ours, theirs, _ = race(options, *workloads.product(*sizes, form))
        name = f"gemm {crossed(sizes[sizes[0] == 1 :])} {form}"
        report(name, ours, theirs, f"{2e-9 * math.prod(sizes) / ours:.0f} GFLOP/s")
        ratios.append(theirs / ours)
    print(f"| gemm, geometric mean | | | {statistics.geometric_mean(ratios):.2f}× | |")
    return {"gemm, geometric mean": statistics.geometric_mean(ratios)}


def nets(cases, options):
    ratios = {}
    for title, make, net, shape in cases:
        name = f"{title}, {crossed(shape)}"
        ours, theirs, layout = race(options, *make(net, shape))
        report(name, ours, theirs, layout)
        ratios[name] = theirs / ours
    return ratios


def step(net, shape):
    return f"{net} step", workloads.training, net, shape


def inference(net, shape):
    return f"{net} inference", workloads.inference, net, shape


def scaling(options):
    """Ours alone: the time for each image must not grow with the batch."""
    for name, image in ("cnn", DIGITS[1:]), ("resnet18", PHOTOS[1:]):
        net, batches = workloads.our_net(name), (16, 48, 160)
        steps = [workloads.our_step(net, *workloads.batch_of((size, *image))) for size in batches]
        times = medians([(each, pz.synchronize) for each in steps], math.ceil(options.rounds / 4))
        for size, time in zip(batches, times, strict=True):
            print(
                f"| {name} step, batch {size} | {time * 1e3:.1f} | | | {time / size * 1e3:.3g} ms an image |"
            )
    return {}


def tinygrad(options):
    net, batch = workloads.our_net("cnn"), workloads.batch_of(DIGITS)
    theirs, wait = tinygrad_cnn.step_and_wait(net.state_dict(), *batch)
    ours = workloads.our_step(net, *batch)
    workloads.expect_same_losses(ours, [lambda: theirs().item()])
    times = medians([(ours, pz.synchronize), (theirs, wait)], options.rounds)
    report(f"cnn step, {crossed(DIGITS)}", *times, "tinygrad on the same OpenCL device")
    return {}


_LSTM = "lstm forward and backward", partial(workloads.sequences, updates=False), workloads.lstm
_TRANSFORMER = "transformer step", partial(workloads.sequences, updates=True), workloads.transformer

# Each returns the ratios for the chart.
WORKLOADS = {
    "cnn": partial(nets, [step("cnn", DIGITS)]),
    "resnet18": partial(nets, [step("resnet18", PHOTOS)]),
    "inference": partial(nets, [inference("resnet18", (size, *PHOTOS[1:])) for size in (1, 16)]),
    "mobilenet": partial(nets, [step("mobilenet_v2", PHOTOS)]),
    "lstm": partial(nets, [(*_LSTM, (64, 32, 256))]),
    "transformer": partial(nets, [(*_TRANSFORMER, (16, 128, 256))]),
    "gemm": gemm,
    "odd": partial(
        nets, [*(step(net, ODD) for net in ("odd", "resnet18", "mobilenet_v2")), inference("odd", ODD)]
    ),
    "tinygrad": tinygrad,
    "scaling": scaling,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--profile", nargs="?", const="kernel", choices=["kernel", "layer"])
    parser.add_argument("--chart", metavar="FILE", help="draw the ratios as SVG")
    parser.add_argument("--default-malloc", action="store_true", help="let PyTorch pay for its page faults")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {unknown.pop()}")
    if not options.default_malloc:
        keep_freed_memory()
    announce()
    ratios = {}
    for name in options.workloads or WORKLOADS:
        ratios |= WORKLOADS[name](options)
        pz.default_driver().pool.release()
    if options.chart:
        chart.draw(ratios, options.chart)


if __name__ == "__main__":
    main()
