"""Sparse convolution layers."""

import math
from typing import Any, ClassVar, Self

from ...errors import ArgumentError, GradientError
from ...kernels import fuse
from ...kernels.launch import expect_floats
from ...kernels.sparse import conv as kernels
from ...kernels.sparse.arrangement import ConvAlgo
from ...kernels.sparse.pairs import as_algo
from ...kernels.sparse.rulebook import Rulebook, rulebook_for, window_of
from ...kernels.spatial.windows import Sizes
from ...opencl import Tensor
from ...opencl.dtypes import INT8, compute_dtype
from ...opencl.recording import state
from ...ops.gemm import linear
from ...ops.public import where
from ...ops.sparse import sparse_conv
from ..arguments import count, unusual
from ..parameter import Parameter, uniform_parameter
from .container import WindowLayer
from .tensor import SparseConvTensor, expect_sparse


@fuse
def _in_int8(x: Tensor, axis: int | None) -> tuple[Tensor, Tensor]:
    """The nearest multiples of a scale that takes the largest value to 127, and that scale."""
    wide = x.astype(compute_dtype(x.dtype))
    scale = abs(wide).max(axis, keepdims=True).clip(min=1e-30) / 127
    return (wide / scale + where(wide < 0, -0.5, 0.5)).astype(INT8), scale


class _SparseConv(WindowLayer):
    _rank: ClassVar[int]
    _kind: ClassVar[str] = "regular"
    _new_parameter = staticmethod(uniform_parameter)  # a layer of puzzlelib.pytorch makes its own kind
    weight_scale: Tensor | None = None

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
    ) -> None:
        self.in_channels = count("in_channels", in_channels)
        self.out_channels = count("out_channels", out_channels)
        self.groups, self.algo = count("groups", groups), as_algo(algo)
        if self.in_channels % self.groups or self.out_channels % self.groups:
            raise ArgumentError(f"groups={groups} must divide {in_channels} and {out_channels} channels")
        self._set_window(
            window_of(self._kind, self._rank, kernel_size, stride, padding, dilation), indice_key
        )
        shape = (self.out_channels, *self.kernel_size, self.in_channels // self.groups)
        self.weight = self._new_parameter(shape, fan_in=math.prod(shape[1:]))
        self.bias = self._new_parameter(shape[:1], fan_in=math.prod(shape[1:])) if bias else None

    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        expect_sparse(x)
        if self._is_linear and self.weight_scale is None:
            self._window.grid_after(x._sites.grid)
            return x.replace_feature(linear(x.features, self._matrix(self.weight), self.bias))
        rules = rulebook_for(x._sites, self._window) if self._is_linear else self._rulebook(x)
        if self.weight_scale is None:
            y = sparse_conv(x.features, self.weight, self.bias, rules, self.groups, self.algo)
        else:
            y = self._convolve_in_int8(x.features, self.weight_scale, rules)
        return x.replace_feature(y) if self._is_linear else self._result(x, y, rules)

    @property
    def _is_linear(self) -> bool:
        """Such a layer has no use for its `indice_key`."""
        return self._window.kind == "submanifold" and max(self.kernel_size) == self.groups == 1

    def _matrix(self, weight: Tensor) -> Tensor:
        """With a row for each filter. spconv reads the weight of a linear layer as (in, out)."""
        return (
            weight.reshape(self.in_channels, -1).T if self._is_linear else weight.reshape(weight.shape[0], -1)
        )

    def int8(self) -> Self:
        """Convert the weight to int8 in place, with a scale for each filter, for inference.

        Each call then rounds its input to int8 too, with one scale, and sums in int32. It returns floats.
        """
        if self.weight_scale is None:
            weight, scale = _in_int8(self._matrix(self.weight.detach()), 1)
            self.weight = Parameter(weight.reshape(self.weight.shape), requires_grad=False)
            self.register_buffer("weight_scale", scale.reshape(-1))
            self._stays_wide = True
        return self

    def _convolve_in_int8(self, x: Tensor, weight_scale: Tensor, rules: Rulebook) -> Tensor:
        expect_floats(features=x)
        if state.enabled:
            raise GradientError("an int8 layer has no gradient: call it inside `with no_grad():`")
        rounded, scale = _in_int8(x, None) if x.size else (x.astype(INT8), 1)
        sums = kernels.sparse_conv(rounded, self.weight, None, rules, self.groups, self.algo)
        y: Tensor = _rescaled(sums, scale * weight_scale, 0 if self.bias is None else self.bias, x.dtype)
        return y

    def extra_repr(self) -> str:
        ones = (1,) * self._rank
        text = f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}"
        text += unusual(self, stride=ones, padding=(0,) * self._rank, dilation=ones, groups=1)
        text += ", bias=False" if self.bias is None else ""
        return text + unusual(self, indice_key=None, algo=None)


@fuse
def _rescaled(sums: Tensor, scale: Tensor, bias: Tensor | float, dtype: Any) -> Tensor:
    return (sums.astype(scale.dtype) * scale + bias).astype(dtype)


class SparseConv1d(_SparseConv):
    """As SparseConv3d, for indices of (batch, x)."""

    _rank = 1


class SparseConv2d(_SparseConv):
    """As SparseConv3d, for indices of (batch, y, x)."""

    _rank = 2


class SparseConv3d(_SparseConv):
    """Conv3d of the dense grid, at each voxel whose window holds one that is present.

    The weight is (out_channels, *kernel_size, in_channels / groups). The output's voxels are sorted by
    (batch, z, y, x). With an `indice_key`, a SparseInverseConv3d can restore those of the input.
    """

    _rank = 3


class SparseConv4d(_SparseConv):
    """As SparseConv3d, for indices of (batch, w, z, y, x)."""

    _rank = 4


class SubMConv1d(_SparseConv):
    """As SubMConv3d, for indices of (batch, x)."""

    _rank, _kind = 1, "submanifold"


class SubMConv2d(_SparseConv):
    """As SubMConv3d, for indices of (batch, y, x)."""

    _rank, _kind = 2, "submanifold"


class SubMConv3d(_SparseConv):
    """Conv3d of the dense grid, at just the input's voxels and in their order.

    The window is centred on tap kernel_size // 2, whatever the padding. Layers with one `indice_key` share
    their rulebook, so they need the same voxels and the same window.
    """

    _rank, _kind = 3, "submanifold"


class SubMConv4d(_SparseConv):
    """As SubMConv3d, for indices of (batch, w, z, y, x)."""

    _rank, _kind = 4, "submanifold"


class SparseConvTranspose1d(_SparseConv):
    """As SparseConvTranspose3d, for indices of (batch, x)."""

    _rank, _kind = 1, "transposed"


class SparseConvTranspose2d(_SparseConv):
    """As SparseConvTranspose3d, for indices of (batch, y, x)."""

    _rank, _kind = 2, "transposed"


class SparseConvTranspose3d(_SparseConv):
    """ConvTranspose3d of the dense grid, at each voxel that one of the input reaches."""

    _rank, _kind = 3, "transposed"


class SparseConvTranspose4d(_SparseConv):
    """As SparseConvTranspose3d, for indices of (batch, w, z, y, x)."""

    _rank, _kind = 4, "transposed"


class _InverseConv(_SparseConv):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        indice_key: str,
        bias: bool = True,
        algo: ConvAlgo | None = None,
        *,
        groups: int = 1,
    ) -> None:
        if indice_key is None:
            raise ArgumentError("an inverse convolution needs the indice_key of the layer that it undoes")
        super().__init__(in_channels, out_channels, kernel_size, 1, 0, 1, groups, bias, indice_key, algo)

    @property
    def _is_linear(self) -> bool:
        return False

    def _rulebook(self, x: SparseConvTensor) -> Rulebook:
        known = x._rulebooks.get(self.indice_key)
        if known is None:
            raise ArgumentError(
                f"no earlier layer has the indice_key {self.indice_key!r}; the input has {list(x._rulebooks)}"
            )
        if known.window.taps != self.kernel_size:
            raise ArgumentError(
                f"the layer of indice_key {self.indice_key!r} has kernel_size {known.window.taps}, "
                f"and this one {self.kernel_size}"
            )
        if known.outputs is not x._sites:
            raise ArgumentError(
                f"the input's voxels are not those that the layer of {self.indice_key!r} made"
            )
        return known.inverse()


class SparseInverseConv1d(_InverseConv):
    """As SparseInverseConv3d, for indices of (batch, x)."""

    _rank = 1


class SparseInverseConv2d(_InverseConv):
    """As SparseInverseConv3d, for indices of (batch, y, x)."""

    _rank = 2


class SparseInverseConv3d(_InverseConv):
    """A transposed convolution back to the input voxels of the convolution or pooling with `indice_key`."""

    _rank = 3


class SparseInverseConv4d(_InverseConv):
    """As SparseInverseConv3d, for indices of (batch, w, z, y, x)."""

    _rank = 4
