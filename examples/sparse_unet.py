"""Train a sparse U-Net to label the voxels of point clouds, and compare it with an MLP on single voxels.

The labels are not annotations. They are derived from local geometry: whether the occupied voxels around
each one form a line, a level surface, an upright surface or none of these. The part of each cloud with the
largest x is held out.
"""

import argparse
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

import puzzlelib as pz
from puzzlelib import costs, optim
from puzzlelib import modules as nn

CLASSES = "line", "level", "upright", "scattered"
RADIUS, FEATURES, CROP = 2, 5, 3000


def read_points(path):
    """The finite (x, y, z) of a .npy, a .npz with one array, or KITTI's .bin of (x, y, z, reflectance)."""
    if path.suffix.lower() == ".bin":
        if path.stat().st_size % 16:
            raise ValueError("a KITTI file has four float32 numbers for each point")
        points = np.fromfile(path, "<f4").reshape(-1, 4)
    elif path.suffix.lower() not in (".npy", ".npz"):
        raise ValueError("expected a .npy, .npz or .bin file")
    else:
        points = np.load(path)
        if not isinstance(points, np.ndarray):
            if len(points) != 1 and "pc" not in points:
                raise ValueError(f"expected one array, or one named pc, got {list(points)}")
            points = points["pc" if "pc" in points else next(iter(points))]
    if points.ndim != 2 or points.shape[1] < 3 or points.dtype.kind not in "fiu":
        raise ValueError(f"expected (points, 3 or more) numbers, got {points.dtype} {points.shape}")
    points = points[np.isfinite(points[:, :3]).all(1), :3].astype(np.float64)
    if not len(points):
        raise ValueError("it has no points")
    return (points - points.min(0)).astype(np.float32)  # a map's coordinates would lose their digits


def voxels_of(points, side):
    """Each voxel's (z, y, x), and what it knows by itself: its points' number and centre, and its height."""
    voxelizer = nn.PointToVoxel([side] * 3, [0, 0, 0, *points.max(0) + side], 3, len(points), 8)
    voxels, places, counts = (each.get() for each in voxelizer(points))
    centres = voxels.sum(1) / counts[:, None]
    within = centres / side - places[:, ::-1] - 0.5
    height = (centres[:, 2] - np.median(centres[:, 2])) / (centres[:, 2].std() + side)
    return places, np.c_[counts / 4, 4 * within, height].astype(np.float32)


def labels_of(places):
    """From the principal axes of the occupied voxels in a cube of RADIUS."""
    shape = places.max(0) + 2 * RADIUS + 1
    keys = np.ravel_multi_index((places + RADIUS).T, shape)
    steps = np.array(list(np.ndindex((2 * RADIUS + 1,) * 3)))
    occupied = np.isin(
        keys[:, None] + np.ravel_multi_index(steps.T, shape) - np.ravel_multi_index([RADIUS] * 3, shape), keys
    )
    shares = occupied / occupied.sum(1, keepdims=True)
    mean = shares @ steps
    squares = (shares @ (steps[:, :, None] * steps[:, None]).reshape(-1, 9)).reshape(-1, 3, 3)
    spreads, axes = np.linalg.eigh(squares - mean[:, :, None] * mean[:, None])
    is_line, is_flat = spreads[:, 1] < 0.25 * spreads[:, 2], spreads[:, 0] < 0.25 * spreads[:, 1]
    return np.select([is_line, is_flat & (abs(axes[:, 0, 0]) > 0.7), is_flat], [0, 1, 2], 3)


def as_batch(places, features, labels):
    places = places - places.min(0)
    x = nn.SparseConvTensor(features, np.pad(places, [(0, 0), (1, 0)]), places.max(0) + 8, 1)
    return x, labels


def random_crop(cloud, random):
    """The voxels nearest to a random one, of a random number."""
    distances = abs(cloud[0] - cloud[0][random.integers(len(cloud[0]))]).max(1)
    rows = np.argsort(distances, kind="stable")[: random.integers(CROP, 3 * CROP // 2)]
    return [each[rows] for each in cloud]


def block(layer):
    return nn.SparseSequential(layer, nn.BatchNorm1d(layer.out_channels), nn.ReLU())


class Level(nn.SparseModule):
    """Goes down to half the resolution and back, and adds what it finds there."""

    def __init__(self, width, depth):
        def same(key):
            return block(nn.SubMConv3d(width, width, 3, bias=False, indice_key=key))

        self.before, self.after = same(f"level{depth}"), same(f"level{depth}")
        self.below = depth > 0 and nn.SparseSequential(
            block(nn.SparseConv3d(width, width, 2, 2, bias=False, indice_key=f"down{depth}")),
            Level(width, depth - 1),
            block(nn.SparseInverseConv3d(width, width, 2, f"down{depth}", bias=False)),
        )

    def forward(self, x):
        x = self.before(x)
        return self.after(x + self.below(x) if self.below else x)


class Scores(nn.SparseModule):
    def forward(self, x):
        return x.features


def unet(width=32):
    stem = block(nn.SubMConv3d(FEATURES, width, 3, bias=False, indice_key="level2"))
    return nn.SparseSequential(stem, Level(width, 2), nn.Linear(width, len(CLASSES)), Scores())


def mlp(width=64):
    layers = nn.Linear(FEATURES, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
    return nn.SparseSequential(*layers, nn.Linear(width, len(CLASSES)), Scores())


def train(net, clouds, steps):
    optimizer = optim.AdamW(net.parameters())
    schedule = optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, steps)
    trainer, random = pz.Trainer(net, costs.CrossEntropyLoss(), optimizer), np.random.default_rng(0)
    for step in range(1, steps + 1):
        x, labels = as_batch(*random_crop(clouds[random.integers(len(clouds))], random))
        loss = trainer.step(x, labels)
        schedule.step()
        if step % 50 == 0:
            print(
                f"step {step}: {len(labels)} voxels, loss {loss:.3f}, {pz.default_driver().pool}", flush=True
            )


def accuracy(net, clouds):
    with pz.no_grad():
        hits = [net.eval()(x).argmax(1).get() == labels for x, labels in (as_batch(*each) for each in clouds)]
    return np.concatenate(hits).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help=".npy, .npz or KITTI .bin of 4 floats a point")
    parser.add_argument("--voxel", type=float, default=0.1, help="its side, in the points' unit")
    parser.add_argument("--steps", type=int, default=300)
    options = parser.parse_args()

    training, held_out = [], []
    for path in options.files:
        try:
            places, features = voxels_of(read_points(path), options.voxel)
        except (OSError, ValueError, EOFError, BadZipFile) as error:
            parser.error(f"{path}: {error}")
        cloud, edge = (places, features, labels_of(places)), np.quantile(places[:, 2], 0.8)
        # The gap keeps the held-out voxels out of the training labels.
        for clouds, rows in (training, places[:, 2] < edge - RADIUS), (held_out, places[:, 2] >= edge):
            if rows.sum() < 100:
                parser.error(f"{path} has too few voxels along x to split: try a smaller --voxel")
            clouds.append([each[rows] for each in cloud])
    shares = np.bincount(np.concatenate([cloud[2] for cloud in held_out]), minlength=len(CLASSES))
    print(
        "Labels, derived from local geometry:", dict(zip(CLASSES, shares.tolist(), strict=True)), "held out"
    )

    pz.manual_seed(0)
    scores = []
    for net in unet(), mlp():
        train(net, training, options.steps)
        scores.append(accuracy(net, held_out))
    commonest = shares.max() / shares.sum()
    print(f"held-out accuracy: U-Net {scores[0]:.3f}, MLP {scores[1]:.3f}, commonest class {commonest:.3f}")


if __name__ == "__main__":
    main()
