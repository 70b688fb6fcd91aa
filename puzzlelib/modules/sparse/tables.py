"""Branching a sparse net, and merging the branches."""

from collections.abc import Sequence
from typing import Any, Self

from ...errors import ArgumentError
from ...kernels.movement.indices import IndexRule
from ...kernels.sparse.sites import Sites, keys_by_row, ranks_of
from ...opencl import Tensor
from ...ops.movement.gathering import take
from ...ops.movement.joining import cat
from ..container import ModuleList
from .container import SparseModule
from .tensor import SparseConvTensor, expect_sparse, sparse_add


class ConcatTable(ModuleList, SparseModule):
    """Gives the input to each of its modules, and lists their results."""

    def add(self, module: Any) -> Self:
        return self.append(module)

    def forward(self, input: Any) -> list[Any]:
        return [module(input) for module in self]


class AddTable(SparseModule):
    """The `sparse_add` of a list of sparse tensors."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return sparse_add(*_checked(input))


class JoinTable(SparseModule):
    """The channels of a list of sparse tensors side by side. All have the same voxels, in any order."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        first = _checked(input)[0]
        features = cat([_in_order_of(first._sites, each) for each in input], 1)
        on_same_rows = [each for each in input if each._sites is first._sites]
        rulebooks = {key: rules for each in on_same_rows[::-1] for key, rules in each._rulebooks.items()}
        return SparseConvTensor._of(features, first._sites, rulebooks)


def _checked(tensors: Any) -> Sequence[SparseConvTensor]:
    if not isinstance(tensors, list | tuple) or not tensors:
        raise ArgumentError(f"expected a list of one or more sparse tensors, got {tensors!r:.80}")
    for each in tensors:
        expect_sparse(each)
    return tensors


def _in_order_of(sites: Sites, x: SparseConvTensor) -> Tensor:
    """Its features. It waits for the device, unless both come from the same indices."""
    own = x._sites
    if own is sites:
        return x.features
    if (own.grid, own.voxels) != (sites.grid, sites.voxels) or (own.keys != sites.keys).any():
        raise ArgumentError(f"cannot join {x} to a tensor with other voxels")
    ranks = ranks_of(own, keys_by_row(sites))
    rows: Tensor = take(
        x.features, 0, ranks if own.order is None else own.order[ranks], IndexRule(own.voxels)
    )
    return rows
