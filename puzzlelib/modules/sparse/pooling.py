"""Sparse pooling layers. They see only the voxels that are present."""

from typing import ClassVar

from ...kernels.sparse.arrangement import ConvAlgo
from ...kernels.sparse.pairs import as_algo
from ...kernels.sparse.rulebook import window_of
from ...kernels.spatial.windows import Sizes
from ...opencl import Tensor
from ...ops.sparse import sparse_global_avg_pool, sparse_global_max_pool, sparse_pool
from ..arguments import unusual
from .container import SparseModule, WindowLayer
from .tensor import SparseConvTensor, expect_sparse


class _SparsePool(WindowLayer):
    _rank: ClassVar[int]
    _takes_maximum: ClassVar[bool]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
    ) -> None:
        self.algo, stride = as_algo(algo), kernel_size if stride is None else stride
        self._set_window(window_of("regular", self._rank, kernel_size, stride, padding, dilation), indice_key)

    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        rules = self._rulebook(x)
        return self._result(x, sparse_pool(x.features, rules, self._takes_maximum), rules)

    def extra_repr(self) -> str:
        defaults = {"padding": (0,) * self._rank, "dilation": (1,) * self._rank, "indice_key": None}
        return f"kernel_size={self.kernel_size}, stride={self.stride}" + unusual(self, **defaults)


class SparseMaxPool1d(_SparsePool):
    """As SparseMaxPool3d, for indices of (batch, x)."""

    _rank, _takes_maximum = 1, True


class SparseMaxPool2d(_SparsePool):
    """As SparseMaxPool3d, for indices of (batch, y, x)."""

    _rank, _takes_maximum = 2, True


class SparseMaxPool3d(_SparsePool):
    """The maximum of the voxels that are present in a window, so negative features survive."""

    _rank, _takes_maximum = 3, True


class SparseMaxPool4d(_SparsePool):
    """As SparseMaxPool3d, for indices of (batch, w, z, y, x)."""

    _rank, _takes_maximum = 4, True


class SparseAvgPool1d(_SparsePool):
    """As SparseAvgPool3d, for indices of (batch, x)."""

    _rank, _takes_maximum = 1, False


class SparseAvgPool2d(_SparsePool):
    """As SparseAvgPool3d, for indices of (batch, y, x)."""

    _rank, _takes_maximum = 2, False


class SparseAvgPool3d(_SparsePool):
    """The mean of the voxels that are present in a window."""

    _rank, _takes_maximum = 3, False


class SparseAvgPool4d(_SparsePool):
    """As SparseAvgPool3d, for indices of (batch, w, z, y, x)."""

    _rank, _takes_maximum = 4, False


class SparseGlobalMaxPool(SparseModule):
    """(batch, channels): the maximum over each sample's voxels, or 0 if it has none."""

    def forward(self, x: SparseConvTensor) -> Tensor:
        expect_sparse(x)
        return sparse_global_max_pool(x.features, x._sites)


class SparseGlobalAvgPool(SparseModule):
    """(batch, channels): the mean over each sample's voxels, or 0 if it has none."""

    def forward(self, x: SparseConvTensor) -> Tensor:
        expect_sparse(x)
        return sparse_global_avg_pool(x.features, x._sites)
