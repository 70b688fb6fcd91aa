"""Generated, hand-written and unfused kernels side by side: python -m benchmarks.fusion

Bandwidth counts each argument and result once, and is a share of that of a copy in the same run.
"""

import argparse
from functools import partial

import numpy as np

import puzzlelib as pz
from benchmarks import fused_functions as functions
from benchmarks.timing import medians
from puzzlelib import kernels
from puzzlelib.autograd.nested import tensors_in
from puzzlelib.kernels.cores.map import Map
from puzzlelib.kernels.norms.normalize import FILE, two_sums

SHAPE = 64, 64, 56, 56


def norm_sums(xp, axes, dy, x, mean, inverse_std):
    return (dy * ((x - mean) * inverse_std)).sum(axes), dy.astype(np.float32).sum(axes)


def norm_gradient(xp, axes, dy, x, mean, inverse_std, weight, dweight, dbias):
    return ((dy - ((x - mean) * inverse_std * dweight + dbias) * 1e-5) * (inverse_std * weight)).astype(
        dy.dtype
    )


def relu_gradient(xp, axes, dy, y):
    return xp.where(y > 0, dy, 0)


def own_norm_gradient(axes, dy, *others):
    Map(FILE, "batch_norm_backward")((dy, *others, 1e-5), dx := dy._new())
    return dx


# The functions that a layer has a hand-written kernel for, with their arguments' kinds.
TWINS = {
    norm_sums: ("aavv", lambda axes, *inputs: two_sums("gradient_terms", inputs, axes)),
    norm_gradient: ("aavvvvv", own_norm_gradient),
    relu_gradient: ("aa", lambda axes, dy, y: kernels.relu_backward(dy, y)),
    functions.l2_penalty: (
        "aa",
        lambda axes, gradient, weight: kernels.add_scaled(gradient, weight, beta=0.05),
    ),
}


def compare(function, kinds, twin, layout, dtype, rounds):
    axes, arrays = functions.arguments(kinds, (4, *SHAPE[1:]), layout, dtype)
    tensors = [pz.to_device(each) for each in arrays]
    tensors = [pz.cat([each] * (SHAPE[0] // 4)) if each.ndim == 4 else each for each in tensors]
    calls = [partial(each, pz, axes, *tensors) for each in (kernels.fuse(function), function)]
    calls += [partial(twin, axes, *tensors)] if twin else []
    results, *others = ([y.astype(np.float32).reshape(-1) for y in tensors_in(call())] for call in calls)
    for other in others:
        for ours, expected in zip(results, other, strict=True):
            assert float(abs(ours - expected).max()) <= 3e-3 * float(abs(expected).max())
    large = pz.zeros((2, *SHAPE))
    copy, fused, unfused, *own = medians([(call, pz.synchronize) for call in (large.copy, *calls)], rounds)
    bandwidth = (
        sum(each.nbytes for each in (*tensors, *tensors_in(calls[0]()))) / fused / (2 * large.nbytes / copy)
    )
    cells = f"{fused * 1e3:.2f} | {bandwidth:.0%} | " + (f"{own[0] / fused:.2f}×" if own else "")
    print(
        f"| {function.__name__} | {layout} {np.dtype(dtype)} | {cells} | {unfused / fused:.1f}× |", flush=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the functions' names")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print("| Function | | ms | Bandwidth | Speed over hand-written | Over unfused |\n" + "|---" * 6 + "|")
    cases = [(each, kinds, None) for each, kinds in functions.CASES.items() if "a" in kinds]
    for function, kinds, twin in cases + [(each, *rest) for each, rest in TWINS.items()]:
        if any(name in function.__name__ for name in options.names or [""]):
            for layout in ("NCHW", "NHWC")[: 1 + ("v" in kinds)]:
                for dtype in np.float32, np.float16:
                    compare(function, kinds, twin, layout, dtype, options.rounds)


if __name__ == "__main__":
    main()
