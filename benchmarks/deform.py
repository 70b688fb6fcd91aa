"""Modulated deformable 3×3 convolution at BEVFormer's sizes, beside torchvision: python -m benchmarks.deform

Forward and backward. With --error, it compares both with float64 instead, which takes several minutes.
"""

import argparse
import sys

import numpy as np
import torch
from torchvision.ops import DeformConv2d, deform_conv2d

import puzzlelib as pz
from benchmarks.speed import announce, crossed, keep_freed_memory, nothing, report
from benchmarks.timing import medians
from puzzlelib import kernels
from puzzlelib.checks.records.deform import passes as reference

IMAGES = (256, 58, 100), (512, 29, 50)
# A layer's arguments, its offset groups, and whether it gets a mask
LAYERS = [
    ((19, 7, 3, 1, 1), 1, True),
    ((6, 4, (2, 3), (2, 1), (0, 2), (1, 2), 2, False), 3, False),
    ((12, 6, 1, 2, 0, 1, 2), 4, True),
]
RESULTS = "output", "input", "offset", "mask", "weight", "bias"


def operands(batch, channels, *sizes):
    """dy, x, offset, mask, weight and bias."""
    random, image = np.random.default_rng(0), (batch, channels, *sizes)
    bounds = {"dy": 5, "x": 5, "offset": 2, "mask": 5, "weight": 1 / np.sqrt(9 * channels), "bias": 1}
    shapes = image, image, (batch, 18, *sizes), (batch, 9, *sizes), (channels, channels, 3, 3), channels
    return [
        random.uniform(-most, most, shape).astype(np.float32)
        for most, shape in zip(bounds.values(), shapes, strict=True)
    ]


def ours(dy, *inputs):
    y = kernels.modulated_deform_conv2d(*inputs, 1, 1)
    return y, *kernels.modulated_deform_conv2d_backward(dy, *inputs[:4], 1, 1)


def theirs(dy, *arrays):
    x, offset, mask, weight, bias = inputs = [torch.from_numpy(each).requires_grad_() for each in arrays]
    y = deform_conv2d(x, offset, weight, bias, padding=1, mask=mask)
    return [each.numpy() for each in (y.detach(), *torch.autograd.grad(y, inputs, torch.from_numpy(dy)))]


def dense(dy, x, offset, mask, weight, bias):
    kernels.conv(x, weight, bias, 1, 1)
    kernels.conv_backward_data(dy, weight, x.shape, 1, 1)
    kernels.conv_backward_weights(dy, x, weight.shape, 1, 1)


def exact(*arrays):
    """An image at a time, for the sake of memory."""
    weight, bias = (each.astype(float) for each in arrays[4:])
    parts = []
    for image in range(len(arrays[0])):
        dy, *inputs = (each[image : image + 1].astype(float) for each in arrays[:4])
        parts.append(
            (reference.forward(*inputs, weight, bias, 1, 1), *reference.backward(dy, *inputs, weight, 1, 1))
        )
    columns = list(zip(*parts, strict=True))
    return [*map(np.concatenate, columns[:4]), *map(sum, columns[4:])]


def errors(results, expected):
    """The largest and the root mean square of each, over the root mean square of its values."""
    gaps = [(np.asarray(a) - b) / np.sqrt(np.mean(b**2)) for a, b in zip(results, expected, strict=True)]
    return np.array([(abs(gap).max(), np.sqrt(np.mean(gap**2))) for gap in gaps])


def compare_errors():
    print(
        "| Shape | Of | Our largest | Our RMS | Over torchvision's largest | Over its RMS |\n"
        + "|---" * 6
        + "|"
    )
    ratios = []
    for shape in [(batch, *image) for image in IMAGES for batch in (6, 12)]:
        arrays = operands(*shape)
        expected = exact(*arrays)
        own = errors(ours(*map(pz.to_device, arrays)), expected)
        ratios.append(own / errors(theirs(*arrays), expected))
        for name, (largest, typical), over in zip(RESULTS, own, ratios[-1], strict=True):
            print(
                f"| {crossed(shape)} | {name} | {largest:.1e} | {typical:.1e} | "
                f"{over[0]:.2g} | {over[1]:.2g} |",
                flush=True,
            )
    if not np.max(ratios) <= 2:
        sys.exit("an error is more than twice torchvision's")


def compare_layers():
    """Random points never fall exactly on −1, which is where torchvision differs from mmcv."""
    random = np.random.default_rng(0)
    for arguments, offset_groups, has_mask in LAYERS:
        layer, peer = pz.modules.DeformConv2d(*arguments), DeformConv2d(*arguments)
        layer.load_state_dict({name: each.numpy() for name, each in peer.state_dict().items()})
        x = random.standard_normal((3, arguments[0], 9, 11), np.float32)
        dy = random.standard_normal(torch.nn.Conv2d(*arguments)(torch.tensor(x)).shape, np.float32)
        points = offset_groups * np.prod(layer.kernel_size)
        shapes = [(3, numbers * points, *dy.shape[2:]) for numbers in (2, 1)[: 1 + has_mask]]
        arrays = [x, *(2 * random.standard_normal(shape, np.float32) for shape in shapes)]
        inputs = [torch.tensor(each, requires_grad=True) for each in arrays]
        expected = [
            y := peer(*inputs),
            *torch.autograd.grad(y, [*inputs, *peer.parameters()], torch.tensor(dy)),
        ]
        results = [layer(*map(pz.to_device, arrays)), *layer.backward(pz.to_device(dy))]
        for result, wanted in zip(
            results + [each.grad for each in layer.parameters()], expected, strict=True
        ):
            wanted = wanted.detach().numpy()
            np.testing.assert_allclose(result.get(), wanted, 0, 1e-5 * abs(wanted).max(), equal_nan=False)


def race(shape, options):
    arrays = operands(*shape)
    tensors = [pz.to_device(each) for each in arrays]
    for name, result, expected in zip(RESULTS, ours(*tensors), theirs(*arrays), strict=True):
        # A rounded point may fall into the next cell, where its gradient is another.
        assert np.mean(~(abs(result.get() - expected) <= 1e-4 * abs(expected).max())) < 1e-4, name
    contestants = [
        (lambda: ours(*tensors), pz.synchronize),
        (lambda: dense(*tensors), pz.synchronize),
        (lambda: theirs(*arrays), nothing),
    ]
    own, plain, peer = medians(contestants, options.rounds)
    report(crossed(shape), own, peer, f"our dense convolution: {plain * 1e3:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--error", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    keep_freed_memory()
    compare_layers()
    if options.error:
        compare_errors()
    else:
        announce()
        for image in IMAGES:
            race((6, *image), options)


if __name__ == "__main__":
    main()
