"""SparseConvTensor, and calls of our sparse operations on it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ... import modules
from ...errors import ArgumentError, DeviceError, DTypeError
from ...kernels.pointwise.elementwise import convert
from ...kernels.sparse.pairs import grid_of
from ...kernels.sparse.sites import Sites, sites_at
from ...opencl import Tensor
from ..bridge import graph_break, is_transformed, recorded
from ..device import NAME
from ..memory import ours, theirs

_UNKNOWN: Any = None, None


class SparseConvTensor:
    """A batch of grids in which only some voxels have features.

    `features` is (voxels, channels), and `indices` has the (batch, z, y, x) of each voxel. The first layer
    that gets them checks the indices, and waits for the device. `indice_dict` has the rulebooks by their
    `indice_key`. `grid` and `voxel_num` are only handed on.
    """

    def __init__(
        self,
        features: torch.Tensor,
        indices: torch.Tensor,
        spatial_shape: Sequence[int],
        batch_size: int,
        grid: Any = None,
        voxel_num: Any = None,
        indice_dict: dict[Any, Any] | None = None,
    ) -> None:
        self._features, self.indices = features, indices
        self.spatial_shape, self.batch_size = [int(size) for size in spatial_shape], batch_size
        self.grid, self.voxel_num = grid, voxel_num
        self.indice_dict = {} if indice_dict is None else indice_dict

    @property
    def features(self) -> torch.Tensor:
        return self._features

    @features.setter
    def features(self, value: Any) -> None:
        raise ArgumentError("features cannot be set: use x = x.replace_feature(features)")

    @property
    def spatial_size(self) -> int:
        return math.prod(self.spatial_shape)

    def replace_feature(self, feature: torch.Tensor) -> SparseConvTensor:
        """The same voxels and rulebooks, with other features."""
        voxels = self.indices, self.spatial_shape, self.batch_size
        return SparseConvTensor(feature, *voxels, self.grid, self.voxel_num, self.indice_dict)

    def shadow_copy(self) -> SparseConvTensor:
        """Another object with the same members."""
        return self.replace_feature(self.features)

    def dense(self, channels_first: bool = True) -> torch.Tensor:
        """(batch, channels, *spatial_shape), or with the channels last. Absent voxels are 0."""
        return through(lambda x: x.dense(channels_first), self)

    @staticmethod
    def from_dense(x: torch.Tensor) -> SparseConvTensor:
        """The voxels of a (batch, *spatial_shape, channels) tensor in which any channel is other than 0."""
        result: SparseConvTensor = through(modules.SparseConvTensor.from_dense, x)
        return result

    def __add__(self, other: SparseConvTensor | torch.Tensor | float) -> SparseConvTensor:
        """The sum on the union of the voxels. A tensor or a number is added to the features."""
        if not isinstance(other, SparseConvTensor):
            return self.replace_feature(self.features + other)
        if other.indices is self.indices and other.features.shape == self.features.shape:
            total = self.replace_feature(self.features + other.features)
            total.indice_dict = other.indice_dict | self.indice_dict
        else:
            total = through(modules.sparse_add, self, other)
        return total

    __radd__ = __add__

    def __repr__(self) -> str:
        return (
            f"SparseConvTensor(features of shape {list(self.features.shape)}, "
            f"spatial_shape={self.spatial_shape}, batch_size={self.batch_size})"
        )


def expect_sparse(x: object) -> None:
    if not isinstance(x, SparseConvTensor):
        raise DTypeError(f"expected a SparseConvTensor, got {type(x).__name__}")


@graph_break
def through(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function of our Tensors and sparse tensors, which gives one of the two, on PyTorch's."""
    sparse = {place: each for place, each in enumerate(arguments) if isinstance(each, SparseConvTensor)}
    tensors = [each.features if place in sparse else each for place, each in enumerate(arguments)]
    _expect_on_device([each for each in tensors if each is not None] + [x.indices for x in sparse.values()])
    voxels = {place: (_sites_of(x), dict(x.indice_dict)) for place, x in sparse.items()}
    made = []

    def on_features(*given: Any) -> list[Tensor]:
        of = modules.SparseConvTensor._of
        y = function(*(of(x, *voxels[place]) if place in voxels else x for place, x in enumerate(given)))
        if isinstance(y, Tensor):
            return [y]
        made.append((y._sites, y._rulebooks))
        return [y.features]

    (features,) = recorded(on_features, *tensors)
    if not made:
        return features
    sites, rulebooks = made.pop()
    indices = next((x.indices for place, x in sparse.items() if voxels[place][0] is sites), None)
    grid, voxel_num = next(((x.grid, x.voxel_num) for x in sparse.values()), (None, None))
    indices = _indices_of(sites) if indices is None else indices
    return SparseConvTensor(features, indices, sites.grid[1:], sites.grid[0], grid, voxel_num, rulebooks)


def _expect_on_device(tensors: Sequence[Any]) -> None:
    for each in tensors:
        if not isinstance(each, torch.Tensor):
            raise DTypeError(f"expected a torch.Tensor, got {type(each).__name__}")
        if each.device.type != NAME:
            raise DeviceError(
                f"sparse layers run only on {NAME}, and a tensor of shape {list(each.shape)} is on "
                f'{each.device}: move the net, the features and the indices with .to("{NAME}")'
            )
    if is_transformed(tensors):
        raise DeviceError("sparse layers do not work under torch.export, make_fx, torch.func or forward mode")


def _sites_of(x: SparseConvTensor) -> Sites:
    """They stay with the indices' storage, so a sparse tensor made from another's indices shares them."""
    sites: Sites
    stamp, sites = getattr(x.indices.untyped_storage(), "sites", _UNKNOWN)
    grid = grid_of(indices := ours(x.indices), x.spatial_shape, x.batch_size)
    if stamp != _stamp(x.indices) or sites.grid != grid:
        _note_sites(x.indices, sites := sites_at(indices, grid))
    return sites


def _indices_of(sites: Sites) -> torch.Tensor:
    """A copy: programs write into theirs, and rulebooks read ours as late as the backward pass."""
    _note_sites(indices := theirs(convert(sites.indices)), sites)
    return indices


def _note_sites(indices: torch.Tensor, sites: Sites) -> None:
    indices.untyped_storage().sites = _stamp(indices), sites


def _stamp(x: torch.Tensor) -> tuple[Any, ...]:
    """It changes with any write."""
    memory = x.untyped_storage().ours
    return memory.serial, memory.version, x.storage_offset(), x.shape, x.stride(), x.dtype
