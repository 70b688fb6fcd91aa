"""The workloads by which a GPU is judged. Each makes its net on the default Driver, and returns one call."""

from functools import partial

import numpy as np

import puzzlelib as pz
from puzzlelib import costs, kernels, models, optim
from puzzlelib import modules as nn
from puzzlelib.checks.scenes import random_voxels
from puzzlelib.training.trainer import PRECISIONS


class Work(partial):
    """The call, with what another library needs to make the same."""

    def given(self, inputs, net=None, optimizer=None):
        self.inputs, self.net, self.optimizer = inputs, net, optimizer
        return self


def noise(*shape, precision="fp32"):
    return kernels.fill_normal(pz.empty(shape, PRECISIONS[precision]))


def step_of(net, cost, x, targets, **options):
    trainer = pz.Trainer(net, cost, optim.SGD(net.parameters(), 1e-3, 0.9), **options)
    return Work(trainer.step, x, targets).given((x, targets), net, trainer.optimizer)


def classifier(name, *shape, **options):
    labels = pz.to_device(np.arange(shape[0], dtype=np.int64) % 10)
    return step_of(getattr(models, name)(), costs.CrossEntropyLoss(), noise(*shape), labels, **options)


def inference(name, *shape, **options):
    fast, x = pz.compile(getattr(models, name)().eval(), **options), noise(*shape)
    return Work(pz.no_grad()(lambda: fast(x))).given((x,), fast)


class Outputs(nn.Module):
    """Of a recurrent layer, without its last state."""

    def __init__(self, layer):
        self.layer = layer

    def forward(self, x):
        return self.layer(x)[0]


def recurrent(steps, batch, width, replay=True, **options):
    x, targets = (noise(steps, batch, width) for _ in range(2))
    return step_of(Outputs(nn.LSTM(width, width, 2)), costs.MSELoss(), x, targets, replay=replay, **options)


def encoder(batch, length, width, heads, **options):
    layer = nn.TransformerEncoderLayer(width, heads, 4 * width, dropout=0, batch_first=True)
    x, targets = (noise(batch, length, width) for _ in range(2))
    return step_of(nn.TransformerEncoder(layer, 4), costs.MSELoss(), x, targets, **options)


def product(m, n, k, form, precision="fp32"):
    """`form` has N or T for each operand."""
    flip_a, flip_b = (letter == "T" for letter in form)
    a, b = (
        noise(*shape, precision=precision)
        for shape in ((k, m) if flip_a else (m, k), (n, k) if flip_b else (k, n))
    )
    return Work(kernels.matmul, a, b, transpose_a=flip_a, transpose_b=flip_b).given((a, b))


def attention(*shape, precision="fp32"):
    """Both passes, causal. The shape is (batch, heads, length, head_dim)."""
    dy, *operands = (noise(*shape, precision=precision) for _ in range(4))

    def both():
        y, saved = kernels.attention(*operands, is_causal=True)
        return y, *kernels.attention_backward(dy, *operands, y, saved)

    return Work(both).given((dy, *operands))


def dcn(batch, channels, *image):
    """Both passes of a modulated deformable 3×3 convolution."""
    dy, x, offset, mask = (noise(batch, each, *image) for each in (channels, channels, 18, 9))
    weight, bias = noise(channels, channels, 3, 3), noise(channels)

    def both():
        y = kernels.modulated_deform_conv2d(x, offset, mask, weight, bias, 1, 1)
        return y, *kernels.modulated_deform_conv2d_backward(dy, x, offset, mask, weight, 1, 1)

    return Work(both).given((dy, x, offset, mask, weight, bias))


def subm(count, *grid):
    """The forward pass from 64 to 64 channels, with its rulebook."""
    return _subm(random_voxels(count, (1, *grid), 0), grid)


def subm_of_scan(path):
    return _subm(*scanned_cloud(path)[:2])


def _subm(voxels, grid):
    indices, layer = pz.to_device(voxels), nn.SubMConv3d(64, 64, 3, bias=False)
    features = noise(len(indices), 64)
    call = pz.no_grad()(lambda: layer(nn.SparseConvTensor(features, indices, grid, 1)).features)
    return Work(call).given((features, indices), layer)


def scanned_cloud(path):
    """The voxels of 0.1 m that hold a point, their grid, and the batch size."""
    points = np.load(path)["pc"][:, :3]
    corners = [*points.min(0), *points.max(0) + 0.1]
    voxelizer = nn.PointToVoxel([0.1] * 3, corners, 3, len(points), 1)
    return np.pad(voxelizer(points)[1].get(), [(0, 0), (1, 0)]), voxelizer.grid_size, 1


WORKLOADS = {
    "cnn": lambda **options: classifier("cnn", 128, 1, 28, 28, **options),
    "resnet18-16": lambda **options: classifier("resnet18", 16, 3, 224, 224, **options),
    "resnet18-128": lambda **options: classifier("resnet18", 128, 3, 224, 224, **options),
    "mobilenet-64": lambda **options: classifier("mobilenet_v2", 64, 3, 224, 224, **options),
    "resnet18-inference": lambda **options: inference("resnet18", 1, 3, 224, 224, **options),
    "lstm": partial(recurrent, 64, 32, 256),
    "transformer": partial(encoder, 16, 128, 256, 4),
    "dcn": partial(dcn, 6, 256, 58, 100),
    "subm": partial(subm, 100_000, 1600, 1600, 120),
}
