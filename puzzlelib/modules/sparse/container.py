"""Modules that pass sparse tensors on."""

from collections.abc import Mapping
from typing import Any

from ...errors import ArgumentError
from ...kernels.sparse.rulebook import Rulebook, Window, rulebook_for
from ...opencl import Tensor
from ..container import Sequential
from ..module import Module
from .tensor import SparseConvTensor, expect_sparse


class SparseModule(Module):
    """The base of modules that a SparseSequential gives the whole sparse tensor, not just its features."""


class SparseSequential(Sequential, SparseModule):
    """A Sequential in which dense layers, such as BatchNorm1d, ReLU and Linear, act on the features."""

    def __init__(self, *modules: Module | Mapping[str, Module], **named: Module) -> None:
        super().__init__(*modules)
        for name, module in named.items():
            self.add_module(name, module)

    def add(self, module: Module, name: str | None = None) -> None:
        if name is None:
            self.append(module)
        else:
            self.add_module(name, module)

    def forward(self, x: Any) -> Any:
        for module in self:
            on_features = isinstance(x, SparseConvTensor) and not _is_sparse(module)
            x = x.replace_feature(module(x.features)) if on_features else module(x)
        return x

    def _part(self, modules: dict[str, Module]) -> "SparseSequential":
        return SparseSequential(modules)


def _is_sparse(module: Module) -> bool:
    return any(isinstance(each, SparseModule) for each in module.modules())


class ToDense(SparseModule):
    """A sparse tensor as (batch, channels, *spatial_shape)."""

    def forward(self, x: SparseConvTensor) -> Tensor:
        expect_sparse(x)
        return x.dense()


class WindowLayer(SparseModule):
    """A layer with a rulebook, which it shares with the others of the same `indice_key`."""

    indice_key: str | None
    _window: Window

    def _set_window(self, window: Window, indice_key: str | None) -> None:
        self._window, self.indice_key = window, indice_key
        self.kernel_size, self.stride, self.padding, self.dilation = window[1:5]

    def _rulebook(self, x: SparseConvTensor) -> Rulebook:
        expect_sparse(x)
        known = x._rulebooks.get(self.indice_key)
        if known is None:
            return rulebook_for(x._sites, self._window)
        if known.inputs is not x._sites or known.window != self._window:
            other = "other voxels" if known.window == self._window else f"another window, {known.window}"
            raise ArgumentError(f"indice_key {self.indice_key!r} already names a rulebook for {other}")
        return known

    def _result(self, x: SparseConvTensor, features: Tensor, rules: Rulebook) -> SparseConvTensor:
        own = {} if self.indice_key is None else {self.indice_key: rules}
        return SparseConvTensor._of(features, rules.outputs, own | x._rulebooks)
