"""Submanifold convolution beside spconv's CPU build: python -m benchmarks.sparse [--scan FILE.npz]

3×3×3 from 32 to 64 channels, with the rulebook. The scan holds (points, 3) coordinates in metres, as `pc`.
"""

import argparse
import gc

import numpy as np
import spconv.pytorch as spconv
import torch

import puzzlelib as pz
from benchmarks.gpu_workloads import scanned_cloud
from benchmarks.speed import announce, keep_freed_memory, nothing, report
from benchmarks.timing import medians
from puzzlelib import modules as nn
from puzzlelib.checks.scenes import random_voxels


def random_cloud(count, shape):
    """`count` voxels in each of two samples."""
    samples = [random_voxels(count, (1, *shape), seed) for seed in (0, 1)]
    samples[1][:, 0] = 1
    return np.concatenate(samples), shape, 2


class Workload:
    def __init__(self, indices, shape, batch_size, algo=None):
        random = np.random.default_rng(0)
        self.layer, self.grid = nn.SubMConv3d(32, 64, 3, bias=False, algo=algo), (shape, batch_size)
        self.features = pz.to_device(random.standard_normal((len(indices), 32), np.float32))
        self.dy = pz.to_device(random.standard_normal((len(indices), 64), np.float32))
        self.indices = pz.to_device(indices)

    def forward(self):
        with pz.no_grad():
            return self.layer(nn.SparseConvTensor(self.features, self.indices, *self.grid)).features

    def both(self):
        self.layer.zero_grad()
        self.layer(nn.SparseConvTensor(self.features, self.indices, *self.grid))
        self.layer.backward(self.dy)

    def peer(self):
        layer = spconv.SubMConv3d(32, 64, 3, bias=False)
        layer.load_state_dict({"weight": torch.tensor(self.layer.weight.get())})
        inputs = torch.tensor(self.features.get()), torch.tensor(self.indices.get())
        call = torch.no_grad()(lambda: layer(spconv.SparseConvTensor(*inputs, *self.grid)).features)
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # on more, its results are wrong
        np.testing.assert_allclose(self.forward().get(), call().numpy(), atol=1e-4, equal_nan=False)
        torch.set_num_threads(threads)
        return call

    def peak(self):
        pool = pz.default_driver().pool
        gc.collect()
        pool.release()
        pool.reset_peak()
        before = pool.live
        self.both()
        return pool.peak - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scan")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    keep_freed_memory()
    announce()
    clouds = {"random": random_cloud(120_000, (15, 400, 400))}
    if options.scan:
        clouds["scan"] = scanned_cloud(options.scan)
    for name, cloud in clouds.items():
        work = Workload(*cloud)
        masked = [Workload(*cloud, algo).forward for algo in list(nn.ConvAlgo)[1:]]
        contestants = [
            (work.peer(), nothing),
            *((each, pz.synchronize) for each in (work.forward, work.both, *masked)),
        ]
        theirs, forward, both, *others = medians(contestants, options.rounds)
        note = f"backward {both / forward - 1:.2f}× forward; "
        note += f"with masks {others[0] * 1e3:.0f} and {others[1] * 1e3:.0f} ms"
        report(f"{name}, {len(cloud[0]):,} voxels", forward, theirs, note)
        if options.profile:
            with pz.profile() as profile:
                work.both()
            print(profile.table("kernel"))

    works = [Workload(*random_cloud(12_000 * n, (15, 40 * n, 400))) for n in (1, 10, 100)]
    times = medians([(work.both, pz.synchronize) for work in works], options.rounds)
    for work, time in zip(works, times, strict=True):
        name, peak = f"both passes, {len(work.indices):,} voxels", work.peak() / 2**20
        print(f"| {name} | {time * 1e3:.1f} | | | {peak:.0f} MiB |")


if __name__ == "__main__":
    main()
