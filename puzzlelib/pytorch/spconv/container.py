"""Modules that pass sparse tensors on, branch them and merge them."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import torch

from ... import modules
from ...errors import ArgumentError
from .tensor import SparseConvTensor, expect_sparse, through


class SparseModule(torch.nn.Module):
    """The base of modules that a SparseSequential gives the whole sparse tensor, not just its features."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name


class SparseSequential(torch.nn.Sequential, SparseModule):
    """A Sequential in which all but SparseModules, such as BatchNorm1d and ReLU, act on the features."""

    def __init__(self, *layers: Any, **named: torch.nn.Module) -> None:
        super().__init__(*layers)
        for name, module in named.items():
            self.add(module, name)

    def add(self, module: torch.nn.Module, name: str | None = None) -> None:
        name = str(len(self)) if name is None else name
        if name in self._modules:
            raise ArgumentError(f"there already is a module named {name!r}")
        self.add_module(name, module)

    def forward(self, input: Any) -> Any:
        for module in self:
            on_features = isinstance(input, SparseConvTensor) and not isinstance(module, SparseModule)
            input = input.replace_feature(module(input.features)) if on_features else module(input)
        return input


class ToDense(SparseModule):
    """A sparse tensor as (batch, channels, *spatial_shape)."""

    def forward(self, x: SparseConvTensor) -> torch.Tensor:
        expect_sparse(x)
        return x.dense()


class ConcatTable(SparseModule):
    """Gives the input to each of its modules, and lists their results."""

    def add(self, module: torch.nn.Module) -> Self:
        self.add_module(str(len(self._modules)), module)
        return self

    def forward(self, input: Any) -> list[Any]:
        return [module(input) for module in self._modules.values()]


class _Merge(SparseModule):
    _ours: ClassVar[Any]

    def forward(self, input: Sequence[SparseConvTensor]) -> Any:
        if not isinstance(input, list | tuple):
            raise ArgumentError(f"expected a list of one or more sparse tensors, got {input!r:.80}")
        merge = self._ours
        return through(lambda *terms: merge().forward(terms), *input)


class AddTable(_Merge):
    """The sum of a list of sparse tensors, on the union of their voxels."""

    _ours = modules.AddTable


class JoinTable(_Merge):
    """The channels of a list of sparse tensors side by side. All have the same voxels, in any order."""

    _ours = modules.JoinTable


class _OnFeatures(torch.nn.Module):
    def forward(self, input: Any) -> Any:
        if isinstance(input, SparseConvTensor):
            return input.replace_feature(super().forward(input.features))
        return super().forward(input)


class SparseBatchNorm(_OnFeatures, torch.nn.BatchNorm1d):
    """A BatchNorm1d that also takes a sparse tensor."""


class SparseReLU(_OnFeatures, torch.nn.ReLU):
    """A ReLU that also takes a sparse tensor."""


class SparseIdentity(torch.nn.Identity):
    """Gives its input back."""


Identity = SparseIdentity
