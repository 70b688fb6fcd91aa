"""Voxels and a window on the host, which stand for a rulebook in a check's case."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..kernels.sparse.rulebook import Rulebook, Window, rulebook_for, window_of
from ..kernels.sparse.sites import Sites, sites_at
from ..opencl import Driver, Shape, to_device
from .dry_run import DryDriver
from .record import Host


@dataclass(frozen=True, eq=False)
class Scene:
    indices: Host
    grid: Shape
    window: Window
    is_inverse: bool = False

    @staticmethod
    def of(rules: Rulebook) -> "Scene":
        sites = rules.outputs if rules.is_inverse else rules.inputs
        return Scene(sites.indices.get(), sites.grid, rules.window, rules.is_inverse)

    def rulebook(self, driver: Driver) -> Rulebook:
        rules = rulebook_for(sites_at(to_device(self.indices, driver=driver), self.grid), self.window)
        if isinstance(driver, DryDriver) and rules.outputs is not rules.inputs:  # it cannot count them
            count, (grid, indices, keys, _) = len(replace(self, is_inverse=False).pairs()[0]), rules.outputs
            rules = replace(rules, outputs=Sites(grid, indices[:count], keys[:count], None))
        return rules.inverse() if self.is_inverse else rules

    def pairs(self) -> tuple[Host, list[tuple[Host, Host]]]:
        """The output's indices, and for each tap its input rows and output rows."""
        window, grid = self.window, self.window.grid_after(self.grid)
        batch, places, reached = self.indices[:, :1], self.indices[:, 1:].astype(np.int64), []
        for tap in np.ndindex(window.taps):
            shift = np.multiply(tap, window.dilation) - window.padding
            if window.kind == "transposed":
                to, rest = places * window.stride + shift, np.zeros_like(places)
            else:
                to, rest = np.divmod(places - shift, window.stride)
            (rows,) = np.nonzero(((to >= 0) & (to < grid[1:]) & (rest == 0)).all(1))
            reached.append((rows, _keys(np.hstack([batch, to])[rows], grid)))
        is_kept = window.kind == "submanifold"
        keys = _keys(self.indices, grid) if is_kept else np.unique(np.concatenate([to for _, to in reached]))
        order, pairs = np.argsort(keys), []
        for rows, to in reached:
            found = np.isin(to, keys)
            pairs.append((rows[found], order[np.searchsorted(keys, to[found], sorter=order)]))
        if self.is_inverse:
            return self.indices, [(outputs, inputs) for inputs, outputs in pairs]
        return np.stack(np.unravel_index(keys, grid), 1), pairs

    def __repr__(self) -> str:
        return f"{len(self.indices)} voxels in {self.grid} under {self.window}"


def _keys(indices: Host, grid: Shape) -> Any:
    return np.ravel_multi_index(tuple(indices.T), grid)


def random_voxels(count: int, grid: Shape, seed: int = 0) -> Host:
    """Distinct, in no order."""
    keys = np.random.default_rng(seed).choice(math.prod(grid), count, replace=False)
    return np.stack(np.unravel_index(keys, grid), 1).astype(np.int32)


def scene(
    count: int, grid: Shape, kind: str, taps: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1
) -> Scene:
    return Scene(
        random_voxels(count, grid), grid, window_of(kind, len(grid) - 1, taps, stride, padding, dilation)
    )
