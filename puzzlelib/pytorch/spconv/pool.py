"""Sparse pooling layers."""

from ... import modules
from ...kernels.sparse.arrangement import ConvAlgo
from ...kernels.spatial.windows import Sizes
from .layer import Layer


class _Pool(Layer):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        layer = self._ours(kernel_size, stride, padding, dilation, indice_key, algo)
        self._adopt(vars(layer), record_voxel_count)


class SparseMaxPool1d(_Pool):
    _ours = modules.SparseMaxPool1d


class SparseMaxPool2d(_Pool):
    _ours = modules.SparseMaxPool2d


class SparseMaxPool3d(_Pool):
    _ours = modules.SparseMaxPool3d


class SparseMaxPool4d(_Pool):
    _ours = modules.SparseMaxPool4d


class SparseAvgPool1d(_Pool):
    _ours = modules.SparseAvgPool1d


class SparseAvgPool2d(_Pool):
    _ours = modules.SparseAvgPool2d


class SparseAvgPool3d(_Pool):
    _ours = modules.SparseAvgPool3d


class SparseGlobalMaxPool(Layer):
    _ours = modules.SparseGlobalMaxPool


class SparseGlobalAvgPool(Layer):
    _ours = modules.SparseGlobalAvgPool
