"""Sparse convolution layers."""

from typing import Any

import torch

from ... import modules
from ...kernels.sparse.arrangement import ConvAlgo
from ...kernels.spatial.windows import Sizes
from ...modules.parameter import initial_range
from ...opencl import Shape
from ..autocast import cast, narrow
from ..device import NAME
from .layer import Layer, layer_of
from .tensor import SparseConvTensor, expect_sparse


class SparseConvolution(Layer):
    """Two of spconv's arguments ask for what holds anyway: sums are in float32, and each algorithm takes
    large kernels."""

    def __init__(
        self, arguments: tuple[Any, ...], name: str | None, record_voxel_count: bool = False
    ) -> None:
        super().__init__(name)
        layer = layer_of(self._ours, {"_new_parameter": self._new_parameter})
        layer.__init__(*arguments)
        attributes = vars(layer)
        del attributes["_new_parameter"]
        for each in "weight", "bias":
            self.register_parameter(each, attributes.pop(each))
        self._adopt(attributes, record_voxel_count)
        self.reset_parameters()

    def _new_parameter(self, shape: Shape, fan_in: int) -> torch.nn.Parameter:
        self._initial_range = initial_range(fan_in)
        return torch.nn.Parameter(torch.empty(shape))

    def reset_parameters(self) -> None:
        for parameter in self.weight, self.bias:
            if parameter is not None:
                torch.nn.init.uniform_(parameter, *self._initial_range)

    def _operands(self) -> dict[str, Any]:
        return {"weight": _narrowed(self.weight), "bias": _narrowed(self.bias)}

    def forward(self, input: SparseConvTensor) -> Any:
        expect_sparse(input)
        return super().forward(input.replace_feature(_narrowed(input.features)))


def _narrowed(x: Any) -> Any:
    return cast(x, narrow()) if torch.is_autocast_enabled(NAME) else x


class _Regular(SparseConvolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        sizes = in_channels, out_channels, kernel_size, stride, padding, dilation
        super().__init__((*sizes, groups, bias, indice_key, algo), name, record_voxel_count)


class _Submanifold(SparseConvolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        sizes = in_channels, out_channels, kernel_size, stride, padding, dilation
        super().__init__((*sizes, groups, bias, indice_key, algo), name)


class _Inverse(SparseConvolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        indice_key: str,
        bias: bool = True,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__((in_channels, out_channels, kernel_size, indice_key, bias, algo), name)


class SparseConv1d(_Regular):
    _ours = modules.SparseConv1d


class SparseConv2d(_Regular):
    _ours = modules.SparseConv2d


class SparseConv3d(_Regular):
    _ours = modules.SparseConv3d


class SparseConv4d(_Regular):
    _ours = modules.SparseConv4d


class SparseConvTranspose1d(_Regular):
    _ours = modules.SparseConvTranspose1d


class SparseConvTranspose2d(_Regular):
    _ours = modules.SparseConvTranspose2d


class SparseConvTranspose3d(_Regular):
    _ours = modules.SparseConvTranspose3d


class SparseConvTranspose4d(_Regular):
    _ours = modules.SparseConvTranspose4d


class SubMConv1d(_Submanifold):
    _ours = modules.SubMConv1d


class SubMConv2d(_Submanifold):
    _ours = modules.SubMConv2d


class SubMConv3d(_Submanifold):
    _ours = modules.SubMConv3d


class SubMConv4d(_Submanifold):
    _ours = modules.SubMConv4d


class SparseInverseConv1d(_Inverse):
    _ours = modules.SparseInverseConv1d


class SparseInverseConv2d(_Inverse):
    _ours = modules.SparseInverseConv2d


class SparseInverseConv3d(_Inverse):
    _ours = modules.SparseInverseConv3d


class SparseInverseConv4d(_Inverse):
    _ours = modules.SparseInverseConv4d
