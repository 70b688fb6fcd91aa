"""Train a Wasserstein GAN with a gradient penalty on Fashion-MNIST, and draw its samples."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import puzzlelib as pz
from puzzlelib import data, optim
from puzzlelib import modules as nn

BATCH, NOISE, CRITIC_STEPS, PENALTY = 64, 32, 3, 10


class Generator(nn.Module):
    def __init__(self):
        self.project = nn.Linear(NOISE, 32 * 7 * 7)
        self.enlarge = nn.Sequential(
            *(nn.BatchNorm2d(32), nn.ReLU(), nn.ConvTranspose2d(32, 16, 4, 2, 1)),
            *(nn.BatchNorm2d(16), nn.ReLU(), nn.ConvTranspose2d(16, 1, 4, 2, 1), nn.Tanh()),
        )

    def forward(self, count):
        noise = pz.kernels.fill_normal(pz.empty((count, NOISE)))
        return self.enlarge(self.project(noise).reshape(count, 32, 7, 7))


def make_critic():
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 4, 2, 1), nn.LeakyReLU(0.2), nn.Conv2d(16, 32, 4, 2, 1), nn.LeakyReLU(0.2)),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 64), nn.LeakyReLU(0.2), nn.Linear(64, 1)),
    )


def gradient_penalty(critic, real, fake):
    """How far the critic's slope is from 1, at points between real and fake images."""
    between = fake + (real - fake) * pz.kernels.fill_uniform(pz.empty((BATCH, 1, 1, 1)))
    between.requires_grad = True
    (slope,) = pz.grad(critic(between).sum(), between, create_graph=True)
    return ((((slope * slope).sum((1, 2, 3)) + 1e-12).sqrt() - 1) ** 2).mean()


def train(generator, critic, images, steps, random):
    of_generator, of_critic = (optim.Adam(net.parameters(), 1e-3, (0.5, 0.9)) for net in (generator, critic))
    for step in range(1, steps + 1):
        for _ in range(CRITIC_STEPS):
            real = pz.to_device(images[random.integers(len(images), size=BATCH)])
            with pz.no_grad():
                fake = generator(BATCH)
            gap = critic(real).mean() - critic(fake).mean()
            of_critic.zero_grad()
            (PENALTY * gradient_penalty(critic, real, fake) - gap).backward()
            of_critic.step()

        critic.requires_grad_(False)
        of_generator.zero_grad()
        (-critic(generator(BATCH)).mean()).backward()
        of_generator.step()
        critic.requires_grad_(True)
        if step % 100 == 0:
            print(f"step {step}: the critic's distance is {gap:.2f}", flush=True)


def sliced_distance(a, b):
    """The Wasserstein distance of two sets of images along random directions, on average."""
    directions = np.random.default_rng(1).standard_normal((a[0].size, 256)) / 28
    a, b = (np.sort(each.reshape(len(each), -1) @ directions, axis=0) for each in (a, b))
    return np.abs(a - b).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="such as fashion-mnist (default: the built-in sample)")
    parser.add_argument("--steps", type=int, default=1000, help="of the generator")
    parser.add_argument("--out", type=Path, default=Path("samples.png"))
    options = parser.parse_args()

    splits, random = data.load(options.data), np.random.default_rng(0)
    images, held_out = (each[np.arange(len(each))][0] for each in (splits.train, splits.val))
    images, held_out = (2 * (each - each.min()) / np.ptp(each) - 1 for each in (images, held_out[:1000]))
    pz.manual_seed(0)
    generator = Generator()
    train(generator, make_critic(), images, options.steps, random)

    with pz.no_grad():
        samples = generator.eval()(len(held_out)).get()
    sheet = np.vstack([np.hstack(row) for row in samples[:96].reshape(8, 12, 28, 28)])
    Image.fromarray(((sheet + 1) * 127.5).astype(np.uint8)).save(options.out)
    print(f"{options.out} shows samples")
    real = images[: len(held_out)]
    found = [sliced_distance(each, held_out) for each in (samples, random.permuted(real, axis=0), real)]
    print("held-out distance: samples {:.3f}, independent pixels {:.3f}, real images {:.3f}".format(*found))


if __name__ == "__main__":
    main()
