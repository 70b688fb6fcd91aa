"""The benchmark nets in PyTorch, with the same parameter names as ours."""

from collections import OrderedDict

import torch
from torch import nn


def cnn():
    layers = OrderedDict()
    for block, (inputs, outputs) in enumerate([(1, 32), (32, 64)], start=1):
        layers[f"conv{block}"] = nn.Conv2d(inputs, outputs, 3, padding=1)
        layers[f"bn{block}"] = nn.BatchNorm2d(outputs)
        layers[f"relu{block}"] = nn.ReLU(inplace=True)
        layers[f"pool{block}"] = nn.MaxPool2d(2)
    layers.update(flatten=nn.Flatten(), fc1=nn.Linear(3136, 128), relu3=nn.ReLU(), fc2=nn.Linear(128, 10))
    return nn.Sequential(layers)


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential(*shortcut) if stride > 1 else nn.Identity()

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


def resnet18(classes=1000):
    layers = OrderedDict(conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False), bn1=nn.BatchNorm2d(64))
    layers.update(relu=nn.ReLU(inplace=True), maxpool=nn.MaxPool2d(3, 2, 1))
    for stage, (inputs, outputs) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], start=1):
        layers[f"layer{stage}"] = nn.Sequential(Block(inputs, outputs), Block(outputs, outputs))
    layers.update(avgpool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(512, classes))
    return nn.Sequential(layers)


def unit(inputs, outputs, size, stride=1, groups=1):
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU6(inplace=True))


class Inverted(nn.Module):
    def __init__(self, inputs, outputs, stride, expansion):
        super().__init__()
        width = inputs * expansion
        widen = [unit(inputs, width, 1)] if expansion > 1 else []
        narrow = nn.Conv2d(width, outputs, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv = nn.Sequential(*widen, unit(width, width, 3, stride, width), *narrow)
        self.adds_input = stride == 1 and inputs == outputs

    def forward(self, x):
        return x + self.conv(x) if self.adds_input else self.conv(x)


def mobilenet_v2(classes=1000):
    features, inputs = [unit(3, 32, 3, 2), Inverted(32, 16, 1, 1)], 16
    for outputs, blocks, stride in (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1):
        for block in range(blocks):
            features.append(Inverted(inputs, outputs, 1 if block else stride, 6))
            inputs = outputs
    layers = OrderedDict(features=nn.Sequential(*features, unit(inputs, 1280, 1)))
    layers.update(avgpool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten())
    layers.update(classifier=nn.Sequential(nn.Identity(), nn.Linear(1280, classes)))
    return nn.Sequential(layers)


def odd(layers):
    """Of either library's layers. No channel count is a multiple of a vector."""

    def block(inputs, outputs, size, stride=1):
        conv = layers.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        return conv, layers.BatchNorm2d(outputs), layers.ReLU(inplace=True)

    sizes = (
        (3, 19, 5),
        (19, 37, 3),
        (37, 75, 3, 2),
        (75, 75, 3),
        (75, 151, 1),
        (151, 101, 3, 2),
        (101, 203, 3),
    )
    head = layers.AdaptiveAvgPool2d(1), layers.Flatten(), layers.Linear(203, 11)
    return layers.Sequential(*(layer for each in sizes for layer in block(*each)), *head)


def with_weights_of(net, peer):
    peer.load_state_dict({key: torch.from_numpy(array) for key, array in net.state_dict().items()})
    return peer
