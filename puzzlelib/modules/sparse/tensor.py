"""SparseConvTensor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from ...autograd.nested import WithFeatures
from ...errors import ArgumentError, DTypeError
from ...kernels.launch import expect_floats, expect_tensor
from ...kernels.movement.indices import IndexRule, Indices
from ...kernels.sparse.pairs import grid_of
from ...kernels.sparse.rulebook import Rulebook
from ...kernels.sparse.sites import (
    Sites,
    as_coordinates,
    keys_by_row,
    ranks_of,
    sites_among,
    sites_at,
    sites_flagged,
)
from ...opencl import INT32, Driver, Tensor, to_device
from ...ops.movement.gathering import take
from ...ops.movement.joining import cat
from ...ops.movement.scattering import scatter_rows


class SparseConvTensor(WithFeatures):
    """A batch of grids in which only some voxels have features.

    `features` is (voxels, channels), and `indices` has the (batch, z, y, x) of each voxel, with 1 to 4
    spatial axes. Either may be a host array. Making one waits for the device, which checks the indices.
    """

    _rulebooks: dict[Any, Rulebook]  # by indice_key

    def __init__(
        self, features: Tensor | ArrayLike, indices: Indices, spatial_shape: Sequence[int], batch_size: int
    ) -> None:
        if not isinstance(features, Tensor):
            features = to_device(features, driver=indices.driver if isinstance(indices, Tensor) else None)
        indices = as_coordinates(indices, features.driver)
        self._set_up(features, sites_at(indices, grid_of(indices, spatial_shape, batch_size)), {})

    def _set_up(self, features: Tensor, sites: Sites, rulebooks: dict[Any, Rulebook]) -> None:
        expect_tensor("features", features)
        if features.ndim != 2 or features.shape[0] != sites.voxels:
            raise ArgumentError(f"features must have shape ({sites.voxels}, channels), got {features.shape}")
        sites.keys.driver.runtime.expect_own(features, "a sparse tensor")
        self._features, self._voxels, self._rulebooks = features, sites, rulebooks

    @property
    def _is_intact(self) -> bool:
        return self._voxels.indices._storage.version <= 1

    @property
    def _sites(self) -> Sites:
        if not self._is_intact:
            raise ArgumentError("the indices of a sparse tensor were changed: make a new one from a copy")
        return self._voxels

    @staticmethod
    def _of(features: Tensor, sites: Sites, rulebooks: dict[Any, Rulebook]) -> SparseConvTensor:
        x = object.__new__(SparseConvTensor)
        x._set_up(features, sites, rulebooks)
        return x

    @property
    def features(self) -> Tensor:
        return self._features

    @features.setter
    def features(self, value: Any) -> None:
        raise ArgumentError("features cannot be set: use x = x.replace_feature(features)")

    @property
    def indices(self) -> Tensor:
        return self._sites.indices

    @property
    def spatial_shape(self) -> list[int]:
        return list(self._sites.grid[1:])

    @property
    def batch_size(self) -> int:
        return self._sites.grid[0]

    @property
    def spatial_size(self) -> int:
        return math.prod(self.spatial_shape)

    def replace_feature(self, feature: Tensor) -> SparseConvTensor:
        """The same voxels and rulebooks, with other features."""
        return self._of(feature, self._sites, self._rulebooks)

    def to(self, driver: Driver) -> SparseConvTensor:
        """A copy on another Driver, without the rulebooks."""
        if driver is self.features.driver:
            return self
        return SparseConvTensor(
            self.features.to(driver), self.indices.to(driver), self.spatial_shape, self.batch_size
        )

    def dense(self, channels_first: bool = True) -> Tensor:
        """(batch, channels, *spatial_shape), or with the channels last. Absent voxels are 0."""
        expect_floats(features=self.features)
        grid = self._sites.grid
        rows = scatter_rows(self.features, keys_by_row(self._sites), math.prod(grid), True)
        y = rows.reshape(*grid, rows.shape[1])
        return y.transpose(0, len(grid), *range(1, len(grid))) if channels_first else y

    @staticmethod
    def from_dense(x: Tensor) -> SparseConvTensor:
        """The voxels of a (batch, *spatial_shape, channels) Tensor in which any channel is other than 0."""
        expect_tensor("x", x)
        if not 3 <= x.ndim <= 6 or not x.size:
            raise ArgumentError(f"expected (batch, 1 to 4 spatial axes, channels), got shape {x.shape}")
        sites, rows = sites_flagged(x.any(-1).astype(INT32), x.shape[:-1]), x.reshape(-1, x.shape[-1])
        return SparseConvTensor._of(take(rows, 0, sites.keys, IndexRule(rows.shape[0])), sites, {})

    def __add__(self, other: SparseConvTensor | Tensor | float) -> SparseConvTensor:
        """As `sparse_add`. A Tensor or a number is added to the features."""
        if isinstance(other, SparseConvTensor):
            return sparse_add(self, other)
        return self.replace_feature(self.features + other)

    __radd__ = __add__

    def __repr__(self) -> str:
        voxels, channels = self.features.shape
        return (
            f"SparseConvTensor({voxels} voxels of {channels} {self.features.dtype} channels, "
            f"spatial_shape={self.spatial_shape}, batch_size={self.batch_size})"
        )


def expect_sparse(x: object) -> None:
    if not isinstance(x, SparseConvTensor):
        raise DTypeError(f"expected a SparseConvTensor, got {type(x).__name__}")


def sparse_add(first: SparseConvTensor, *others: SparseConvTensor) -> SparseConvTensor:
    """The sum, on the union of the voxels. If an operand has them all, it keeps its order and rulebooks."""
    terms = first, *others
    for term in terms:
        expect_sparse(term)
        if (term._sites.grid, term.features.shape[1]) != (first._sites.grid, first.features.shape[1]):
            raise ArgumentError(f"cannot add {first} and {term}")
    if all(term._sites is first._sites for term in others):
        total = first.replace_feature(sum((term.features for term in others), first.features))
        total._rulebooks = {key: rules for term in terms[::-1] for key, rules in term._rulebooks.items()}
        return total
    keys = cat([keys_by_row(term._sites) for term in terms])
    sites, rulebooks = sites_among(keys, first._sites.grid), {}
    if complete := next((term for term in terms if term._sites.voxels == sites.voxels), None):
        sites, rulebooks = complete._sites, complete._rulebooks
    ranks = ranks_of(sites, keys)
    rows = ranks if sites.order is None else sites.order[ranks]
    features = scatter_rows(cat([term.features for term in terms]), rows, sites.voxels, False)
    return SparseConvTensor._of(features, sites, rulebooks)
