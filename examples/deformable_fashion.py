"""Train a net with deformable layers on distorted Fashion-MNIST beside its plain twin, and draw its taps."""

import argparse
import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import puzzlelib as pz
from puzzlelib import costs, data, optim
from puzzlelib import modules as nn

SIDE, BATCH, ZOOM = 40, 64, 8
PLACES = {"red": (2, 2), "lime": (5, 5), "deepskyblue": (7, 3)}  # in the last layer's output


def distorted(images, random):
    """Turned, scaled, sheared and moved at random, on a larger canvas."""
    count, background = len(images), float(images.min())
    angle, zoom = (
        random.uniform(-math.pi / 4, math.pi / 4, count),
        random.uniform(0.8, 1.6, count) * SIDE / 36,
    )
    turn = zoom * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrices = np.moveaxis(turn, 2, 0) + random.uniform(-0.15, 0.15, (count, 2, 2))
    theta = np.concatenate([matrices, random.uniform(-0.35, 0.35, (count, 2, 1))], 2)
    with pz.no_grad():
        return (
            nn.SpatialTf(SIDE)(pz.to_device(images - background), pz.to_device(theta, np.float32))
            + background
        )


def make_net(conv):
    """`conv` makes the last two convolutions."""
    pz.manual_seed(0)
    layers = [nn.Conv2d(1, 16, 3, 2, 1, bias=False), nn.Conv2d(16, 32, 3, 2, 1, bias=False)]
    layers += [conv(32, 48, 3, padding=1, bias=False), conv(48, 64, 3, padding=1, bias=False)]
    blocks = (nn.Sequential(each, nn.BatchNorm2d(each.out_channels), nn.ReLU()) for each in layers)
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


def train(net, samples, steps):
    # At the full rate, the points would soon leave the image.
    groups = [
        [p for name, p in net.named_parameters() if ("offset" in name) == slow] for slow in (False, True)
    ]
    optimizer, random = optim.AdamW([{"params": each} for each in groups if each]), np.random.default_rng(0)
    schedule = optim.lr_scheduler.OneCycleLR(optimizer, [1e-2, 1e-3][: len(optimizer.param_groups)], steps)
    trainer = pz.Trainer(net, costs.CrossEntropyLoss(), optimizer)
    for step in range(1, steps + 1):
        images, labels = samples[random.integers(len(samples), size=BATCH)]
        loss = trainer.step(distorted(images, random), labels)
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss:.3f}", flush=True)
    return trainer


def draw(net, images, path):
    """The taps of the last deformable layer at three places. A dot's area is its mask."""
    with pz.no_grad():
        predicted = net[3][0].conv_offset(net.eval()[:3](pz.to_device(images))).get()
    pixels = np.hstack(images[:, 0] - images.min()) * (255 / np.ptp(images))
    picture = Image.fromarray(pixels.astype(np.uint8)).convert("RGB")
    picture = picture.resize((picture.width * ZOOM, picture.height * ZOOM), Image.Resampling.NEAREST)
    pen, stride = ImageDraw.Draw(picture), SIDE // predicted.shape[2]
    for number, each in enumerate(predicted):
        for colour, place in PLACES.items():
            offsets, scores = np.split(each[:, *place], [18])
            points = (np.add(list(np.ndindex(3, 3)), place) - 1 + offsets.reshape(9, 2)) * stride + 0.5
            for (y, x), mask in zip(points * ZOOM, 1 / (1 + np.exp(-scores)), strict=True):
                radius, left = 1 + 5 * math.sqrt(mask), x + number * SIDE * ZOOM
                if 0 <= x < SIDE * ZOOM:
                    pen.ellipse((left - radius, y - radius, left + radius, y + radius), colour)
    picture.save(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="such as fashion-mnist (default: the built-in sample)")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--out", type=Path, default=Path("sampling-points.png"))
    options = parser.parse_args()

    splits = data.load(options.data)
    images, labels = splits.val[np.arange(len(splits.val))]
    held_out = distorted(images, np.random.default_rng(1)).get(), labels
    nets = [make_net(conv) for conv in (nn.ModulatedDeformConv2dPack, nn.Conv2d)]
    scores = [
        train(net, splits.train, options.steps).evaluate(held_out, batch_size=BATCH).accuracy for net in nets
    ]
    draw(nets[0], held_out[0][:4], options.out)
    print(f"{options.out} shows the learned sampling points")
    print(f"held-out accuracy: deformable {scores[0]:.3f}, plain {scores[1]:.3f}")


if __name__ == "__main__":
    main()
