"""Comparing a layer's results and gradients with those on the CPU."""

import copy

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import puzzlelib as pz


def on_device(values):
    """Copies of tensors and modules, as leaves."""

    def moved(x):
        if isinstance(x, torch.nn.Module):
            return copy.deepcopy(x).to("opencl")
        return x.detach().to("opencl").requires_grad_(x.requires_grad)

    return tree_map_only((torch.Tensor, torch.nn.Module), moved, values)


def leaves_of(arguments):
    for each in tree_leaves(arguments):
        if isinstance(each, torch.nn.Module):
            yield from (x for x in each.parameters() if x.requires_grad)
        elif isinstance(each, torch.Tensor) and each.requires_grad:
            yield each


def gradients_of(outputs, arguments, **options):
    """For random upstream gradients, which are the same at each call."""
    generator, outputs = torch.Generator().manual_seed(1), [y for y in outputs if y.requires_grad]
    dys = [torch.randn(y.shape, generator=generator).to(y.device, y.dtype) for y in outputs]
    return torch.autograd.grad(outputs, list(leaves_of(arguments)), dys, **options)


def both_passes(function, *arguments):
    outputs = [y for y in tree_leaves(function(*arguments)) if y is not None]
    return [*outputs, *gradients_of(outputs, arguments)]


def assert_close(ours, expected, tolerance=2e-5, **options):
    for a, b in zip(ours, expected, strict=True):
        torch.testing.assert_close(a.cpu(), b.cpu(), rtol=tolerance, atol=tolerance, **options)


def assert_as_on_cpu(function, *arguments, tolerance=2e-5):
    assert_close(both_passes(function, *on_device(arguments)), both_passes(function, *arguments), tolerance)


def launches(function, *arguments):
    with pz.profile() as profile:
        function(*arguments)
    return [each.kernel for each in profile.launches]
