"""Residual nets (He, Zhang, Ren and Sun, 2016), with the parameter names of torchvision and timm."""

from collections.abc import Sequence
from typing import Any

from .. import modules as nn
from ..opencl import Tensor
from .initial import he_conv
from .pretrained import Classifier, Pretrained, fetch_state, fill


def _shortcut(inputs: int, outputs: int, stride: int) -> nn.Sequential | None:
    if stride == 1 and inputs == outputs:
        return None
    return nn.Sequential(he_conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))


class BasicBlock(nn.Module):
    expansion = 1

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        self.conv1, self.bn1 = he_conv(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.relu = nn.ReLU(inplace=True)
        self.conv2, self.bn2 = he_conv(outputs, outputs, 3), nn.BatchNorm2d(outputs)
        self.downsample = _shortcut(inputs, outputs, stride)

    def forward(self, x: Tensor) -> Any:
        y = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class Bottleneck(nn.Module):
    """The stride is on the 3×3 convolution, which is known as version 1.5."""

    expansion = 4

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        width = outputs // self.expansion
        self.conv1, self.bn1 = he_conv(inputs, width, 1), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = he_conv(width, width, 3, stride), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = he_conv(width, outputs, 1), nn.BatchNorm2d(outputs)
        self.relu = nn.ReLU(inplace=True)
        self.downsample = _shortcut(inputs, outputs, stride)

    def forward(self, x: Tensor) -> Any:
        y = self.relu(self.bn1(self.conv1(x)))
        y = self.bn3(self.conv3(self.relu(self.bn2(self.conv2(y)))))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class ResNet(Classifier):
    def __init__(
        self, block: type[BasicBlock | Bottleneck], depths: Sequence[int], num_classes: int, in_channels: int
    ) -> None:
        def stage(inputs: int, outputs: int, depth: int, stride: int) -> nn.Sequential:
            first = block(inputs, outputs, stride)
            return nn.Sequential(first, *(block(outputs, outputs, 1) for _ in range(depth - 1)))

        width = 64 * block.expansion
        self.conv1, self.bn1 = he_conv(in_channels, 64, 7, stride=2), nn.BatchNorm2d(64)
        self.relu, self.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(3, stride=2, padding=1)
        self.layer1 = stage(64, width, depths[0], stride=1)
        self.layer2 = stage(width, 2 * width, depths[1], stride=2)
        self.layer3 = stage(2 * width, 4 * width, depths[2], stride=2)
        self.layer4 = stage(4 * width, 8 * width, depths[3], stride=2)
        self.avgpool, self.fc = nn.AdaptiveAvgPool2d((1, 1)), nn.Linear(8 * width, num_classes)

    def forward(self, x: Tensor) -> Any:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.avgpool(self.layer4(self.layer3(self.layer2(self.layer1(x)))))
        return self.fc(x.reshape(x.shape[:2]))


def _filled(net: ResNet, model: str, pretrained: Pretrained) -> ResNet:
    if pretrained:
        fill(net, model, fetch_state(model, pretrained), head="fc")
    return net


def resnet18(num_classes: int = 1000, *, in_channels: int = 3, pretrained: Pretrained = False) -> ResNet:
    """ResNet-18. `pretrained` is True for timm/resnet18.a1_in1k from Hugging Face, or the path of a file."""
    return _filled(ResNet(BasicBlock, (2, 2, 2, 2), num_classes, in_channels), "resnet18", pretrained)


def resnet34(num_classes: int = 1000, *, in_channels: int = 3) -> ResNet:
    """ResNet-34, with random weights."""
    return ResNet(BasicBlock, (3, 4, 6, 3), num_classes, in_channels)


def resnet50(num_classes: int = 1000, *, in_channels: int = 3, pretrained: Pretrained = False) -> ResNet:
    """ResNet-50. `pretrained` is True for timm/resnet50.a1_in1k from Hugging Face, or the path of a file."""
    return _filled(ResNet(Bottleneck, (3, 4, 6, 3), num_classes, in_channels), "resnet50", pretrained)
