"""Kernels that arithmetic or scattered access bounds, beside PyTorch: python -m benchmarks.kernels [NAME ...]

Each runs the large case of its check record, as `puzzlelib bench` does. Results are compared first.
"""

import argparse

import numpy as np
import torch
from torch.nn import functional

import puzzlelib as pz
from benchmarks.speed import announce, keep_freed_memory, nothing, report
from benchmarks.timing import medians
from puzzlelib.autograd.nested import tensors_in
from puzzlelib.checks import all_checks
from puzzlelib.checks.record import LARGE
from puzzlelib.checks.verify import host_arguments
from puzzlelib.opencl.dtypes import FLOAT32

aten = torch.ops.aten
RANDOM = {
    "fill_uniform": torch.Tensor.uniform_,
    "fill_normal": torch.Tensor.normal_,
}


def sample(x, theta, size, aligned):
    return functional.grid_sample(
        x, functional.affine_grid(theta, (*x.shape[:2], *size), aligned), align_corners=aligned
    )


def sample_backward_theta(dy, x, theta, aligned):
    return torch.autograd.grad(sample(x, theta.requires_grad_(), dy.shape[2:], aligned), theta, dy)[0]


def ctc(log_probs, *integers):
    loss = functional.ctc_loss(log_probs.requires_grad_(), *integers)
    torch.autograd.grad(loss, log_probs)
    return loss.detach()


PEERS = {
    **{name: getattr(torch, name) for name in ("exp", "log", "sin", "cos", "tanh", "sigmoid")},
    **{name: getattr(functional, name) for name in ("silu", "elu", "softplus", "gelu")},
    "sin_backward": lambda dy, x: x.cos().mul_(dy),
    "cos_backward": lambda dy, x: x.sin().mul_(dy).neg_(),
    "silu_backward": aten.silu_backward,
    "softplus_backward": aten.softplus_backward,
    "gelu_backward": aten.gelu_backward,
    "tanh_gelu": lambda x: functional.gelu(x, approximate="tanh"),
    "tanh_gelu_backward": lambda dy, x: aten.gelu_backward(dy, x, approximate="tanh"),
    "power": torch.pow,
    "base_backward": lambda dy, a, b: a.pow(b - 1).mul_(b).mul_(dy),
    "exponent_backward": lambda dy, a, b: a.pow(b).mul_(a.log()).mul_(dy),
    "softmax": lambda x: x.softmax(-1),
    "cross_entropy": functional.cross_entropy,
    "bce": functional.binary_cross_entropy_with_logits,
    "ctc": ctc,
    "lrn": lambda x, size, *response, **_: functional.local_response_norm(x, size, *response[:3]),
    "subtract_mean": lambda x, size, padded: x - functional.avg_pool2d(x, size, 1, size // 2, False, padded),
    "adaptive_max_pool": functional.adaptive_max_pool2d,
    "sort_keys": lambda keys, limit: keys.sort(stable=True)[0],
    "affine_sample": sample,
    "affine_backward_theta": sample_backward_theta,
    **RANDOM,
}


def time_kernel(name, rounds):
    check = all_checks()[name]
    host = host_arguments(check.scaled(LARGE), FLOAT32)
    ours, theirs = host.map(pz.to_device, np.ndarray), host.map(torch.tensor, np.ndarray)
    contestants = [
        (lambda: ours.into(check.run), pz.synchronize),
        (lambda: theirs.into(PEERS[name]), nothing),
    ]
    result, expected = next(iter(tensors_in(contestants[0][0]()))).get(), contestants[1][0]().numpy()
    if name in RANDOM:
        result, expected = (np.quantile(each, [0.01, 0.5, 0.99]) for each in (result, expected))
    tolerance = 2e-3 if name in RANDOM else 1e-4
    np.testing.assert_allclose(result, expected, tolerance, tolerance * abs(expected).mean(), equal_nan=False)
    report(name, *medians(contestants, rounds))
    pz.default_driver().pool.release()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(PEERS))
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    if unknown := set(options.names) - set(PEERS):
        parser.error(f"unknown kernel {unknown.pop()}")
    keep_freed_memory()
    announce()
    for name in options.names or PEERS:
        time_kernel(name, options.rounds)


if __name__ == "__main__":
    main()
