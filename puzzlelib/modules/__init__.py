"""Layers, with the names, arguments and parameter layouts of torch.nn."""

from ..kernels.sparse.arrangement import ConvAlgo
from .activation import ELU, GELU, Hardtanh, LeakyReLU, PReLU, ReLU, ReLU6, Sigmoid, SiLU, Softplus, Tanh
from .attention import MultiheadAttention
from .branching import Add, Concat, DepthConcat, Mul, Replicate, Split
from .container import Identity, ModuleList, Parallel, Sequential
from .conv import Conv1d, Conv2d, Conv3d
from .conv_transpose import ConvTranspose1d, ConvTranspose2d, ConvTranspose3d
from .deform import DeformConv2d, ModulatedDeformConv2dPack
from .dropout import Dropout, Dropout2d, NoiseInjector, Penalty
from .embedding import Embedding
from .graph import Graph
from .group_linear import GroupLinear
from .kmax_pool import KMaxPool
from .layer_norm import LayerNorm, RMSNorm
from .linear import Linear
from .module import Module
from .normalization import (
    BatchNorm1d,
    BatchNorm2d,
    BatchNorm3d,
    GroupNorm,
    InstanceNorm1d,
    InstanceNorm2d,
    InstanceNorm3d,
)
from .padding import (
    ConstantPad1d,
    ConstantPad2d,
    ConstantPad3d,
    ReflectionPad1d,
    ReflectionPad2d,
    ReflectionPad3d,
    ReplicationPad1d,
    ReplicationPad2d,
    ReplicationPad3d,
    ZeroPad1d,
    ZeroPad2d,
    ZeroPad3d,
)
from .parameter import Parameter
from .pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveAvgPool3d,
    AdaptiveMaxPool1d,
    AdaptiveMaxPool2d,
    AdaptiveMaxPool3d,
    AvgPool1d,
    AvgPool2d,
    AvgPool3d,
    MaxPool1d,
    MaxPool2d,
    MaxPool3d,
)
from .recurrent import GRU, LSTM, RNN
from .response_norm import LCN, LocalResponseNorm, MapLRN, SubtractMean
from .shape import Flatten
from .softmax import LogSoftmax, Softmax
from .sparse.container import SparseModule, SparseSequential, ToDense
from .sparse.conv import (
    SparseConv2d,
    SparseConv3d,
    SparseConvTranspose2d,
    SparseConvTranspose3d,
    SparseInverseConv2d,
    SparseInverseConv3d,
    SubMConv2d,
    SubMConv3d,
)
from .sparse.pooling import (
    SparseAvgPool2d,
    SparseAvgPool3d,
    SparseGlobalAvgPool,
    SparseGlobalMaxPool,
    SparseMaxPool2d,
    SparseMaxPool3d,
)
from .sparse.tensor import SparseConvTensor, sparse_add
from .sparse.voxels import PointToVoxel
from .spatial_transformer import SpatialTf
from .transformer import TransformerEncoder, TransformerEncoderLayer
from .unpooling import MaxUnpool1d, MaxUnpool2d, MaxUnpool3d
from .upsample import Upsample

__all__ = [
    "ELU",
    "GELU",
    "GRU",
    "LCN",
    "LSTM",
    "RNN",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "Add",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "Concat",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvAlgo",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "DeformConv2d",
    "DepthConcat",
    "Dropout",
    "Dropout2d",
    "Embedding",
    "Flatten",
    "Graph",
    "GroupLinear",
    "GroupNorm",
    "Hardtanh",
    "Identity",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "KMaxPool",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LocalResponseNorm",
    "LogSoftmax",
    "MapLRN",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
    "ModulatedDeformConv2dPack",
    "Module",
    "ModuleList",
    "Mul",
    "MultiheadAttention",
    "NoiseInjector",
    "PReLU",
    "Parallel",
    "Parameter",
    "Penalty",
    "PointToVoxel",
    "RMSNorm",
    "ReLU",
    "ReLU6",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "Replicate",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "SparseAvgPool2d",
    "SparseAvgPool3d",
    "SparseConv2d",
    "SparseConv3d",
    "SparseConvTensor",
    "SparseConvTranspose2d",
    "SparseConvTranspose3d",
    "SparseGlobalAvgPool",
    "SparseGlobalMaxPool",
    "SparseInverseConv2d",
    "SparseInverseConv3d",
    "SparseMaxPool2d",
    "SparseMaxPool3d",
    "SparseModule",
    "SparseSequential",
    "SpatialTf",
    "Split",
    "SubMConv2d",
    "SubMConv3d",
    "SubtractMean",
    "Tanh",
    "ToDense",
    "TransformerEncoder",
    "TransformerEncoderLayer",
    "Upsample",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
    "sparse_add",
]
