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


class Bottleneck(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        width, stride = outputs // 4, 2 if outputs == 2 * inputs else 1
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = nn.Conv2d(width, outputs, 1, bias=False), nn.BatchNorm2d(outputs)
        shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential(*shortcut) if inputs != outputs else nn.Identity()

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())).relu_()
        return self.bn3(self.conv3(y)).add_(self.downsample(x)).relu_()


def resnet(block, width, depths, classes):
    layers = OrderedDict(conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False), bn1=nn.BatchNorm2d(64))
    layers.update(relu=nn.ReLU(inplace=True), maxpool=nn.MaxPool2d(3, 2, 1))
    widths = 64, width, 2 * width, 4 * width, 8 * width
    for stage, depth in enumerate(depths, start=1):
        inputs, outputs = widths[stage - 1 : stage + 1]
        others = (block(outputs, outputs) for _ in range(depth - 1))
        layers[f"layer{stage}"] = nn.Sequential(block(inputs, outputs), *others)
    layers.update(avgpool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(8 * width, classes))
    return nn.Sequential(layers)


def resnet18(classes=1000):
    return resnet(Block, 64, (2, 2, 2, 2), classes)


def resnet50(classes=1000):
    return resnet(Bottleneck, 256, (3, 4, 6, 3), classes)


class VitBlock(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.norm1 = heads, nn.LayerNorm(width, 1e-6)
        self.attn = nn.ModuleDict({"qkv": nn.Linear(width, 3 * width), "proj": nn.Linear(width, width)})
        self.norm2 = nn.LayerNorm(width, 1e-6)
        self.mlp = nn.Sequential(
            OrderedDict(fc1=nn.Linear(width, 4 * width), act=nn.GELU(), fc2=nn.Linear(4 * width, width))
        )

    def forward(self, x):
        operands = self.attn.qkv(self.norm1(x)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        y = nn.functional.scaled_dot_product_attention(*operands.unbind())
        x = x + self.attn.proj(y.transpose(1, 2).flatten(2))
        return x + self.mlp(self.norm2(x))


class Vit(nn.Module):
    def __init__(self, classes, width, depth, heads):
        super().__init__()
        self.cls_token, self.pos_embed = (nn.Parameter(torch.zeros(1, tokens, width)) for tokens in (1, 197))
        self.patch_embed = nn.Sequential(OrderedDict(proj=nn.Conv2d(3, width, 16, 16)))
        self.blocks = nn.Sequential(*(VitBlock(width, heads) for _ in range(depth)))
        self.norm, self.head = nn.LayerNorm(width, 1e-6), nn.Linear(width, classes)

    def forward(self, x):
        tokens = self.cls_token.expand(len(x), -1, -1), self.patch_embed(x).flatten(2).transpose(1, 2)
        return self.head(self.norm(self.blocks(torch.cat(tokens, 1) + self.pos_embed)[:, 0]))


def vit(classes=1000):
    return Vit(classes, 768, 12, 12)


class Outputs(nn.Module):
    """Of a recurrent layer, without its last state."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x)[0]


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


def with_state(state, peer):
    peer.load_state_dict({key: torch.from_numpy(array) for key, array in state.items()})
    return peer


def with_weights_of(net, peer):
    return with_state(net.state_dict(), peer)
