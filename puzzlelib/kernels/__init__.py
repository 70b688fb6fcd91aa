"""The kernels, as functions of Tensors. They queue work and return at once, and they record nothing."""

from .attention.passes import attention, attention_backward
from .conv.passes import conv, conv_backward_data, conv_backward_weights
from .custom.described import from_json
from .custom.user import ElementwiseKernel, ReductionKernel
from .deform.passes import modulated_deform_conv2d, modulated_deform_conv2d_backward
from .fusion import fuse
from .gemm import matmul
from .gemm.grouped import mul_tensor_batch, mul_tensor_on_vec_group
from .linalg.cholesky import cholesky, positive_definite_inverse, solve_triangular
from .linalg.diagonals import diagonal_blocks, trace
from .linalg.vectors import (
    add_scaled,
    add_vec_to_mat,
    dot,
    dot_batch,
    mul_matrix_on_vec,
    outer,
    outer_batch,
    sum_on_matrix,
    sum_on_tensor_group,
    vector_norm,
)
from .losses.costs import bce, hinge, kl_divergence, l1, l1_hinge, smooth_l1, svm
from .losses.cross_entropy import cross_entropy, cross_entropy_backward
from .losses.ctc import ctc
from .losses.mistakes import bce_mistakes, class_mistakes, l1_hinge_mistakes
from .movement.axes import moveaxis, swapaxes, transpose
from .movement.embedding import embed, embed_backward
from .movement.joining import concatenate, depth_concat, depth_split, split, tile
from .movement.pad import pad, pad_backward
from .norms.batch_norm import batch_norm, batch_norm_backward
from .norms.group_norm import group_norm, group_norm_backward, instance_norm, instance_norm_backward
from .norms.layer_norm import layer_norm, layer_norm_backward, rms_norm, rms_norm_backward
from .norms.response_norm import lrn, lrn_backward
from .pointwise.activations import (
    activation,
    activation_backward,
    prelu,
    prelu_backward_data,
    prelu_backward_slopes,
)
from .pointwise.channel_dropout import dropout2d, dropout2d_backward
from .pointwise.constants import clear_constants, constant, shared_array
from .pointwise.elementwise import relu, relu_backward
from .pointwise.random import dropout, dropout_backward, fill_normal, fill_uniform
from .pointwise.signs import add_sign, mul_sign, sample_sigmoid
from .probes.timing import time_kernel
from .recurrent.stack import rnn, rnn_backward
from .reducing.reductions import argmax, argmin
from .reducing.softmax import log_softmax, log_softmax_backward, softmax, softmax_backward
from .sparse.pairs import get_indice_pairs
from .spatial.adaptive_pooling import (
    adaptive_avg_pool,
    adaptive_avg_pool_backward,
    adaptive_max_pool,
    adaptive_max_pool_backward,
)
from .spatial.pooling import avg_pool, avg_pool_backward, max_pool, max_pool_backward
from .spatial.unpool import max_unpool, max_unpool_backward
from .spatial.upsample import upsample, upsample_backward
from .updates.optimizers import (
    adadelta_update,
    adagrad_update,
    adam_update,
    adamw_update,
    rmsprop_graves_update,
    rmsprop_update,
    sgd_update,
    smorms3_update,
)

__all__ = [
    "ElementwiseKernel",
    "ReductionKernel",
    "activation",
    "activation_backward",
    "adadelta_update",
    "adagrad_update",
    "adam_update",
    "adamw_update",
    "adaptive_avg_pool",
    "adaptive_avg_pool_backward",
    "adaptive_max_pool",
    "adaptive_max_pool_backward",
    "add_scaled",
    "add_sign",
    "add_vec_to_mat",
    "argmax",
    "argmin",
    "attention",
    "attention_backward",
    "avg_pool",
    "avg_pool_backward",
    "batch_norm",
    "batch_norm_backward",
    "bce",
    "bce_mistakes",
    "cholesky",
    "class_mistakes",
    "clear_constants",
    "concatenate",
    "constant",
    "conv",
    "conv_backward_data",
    "conv_backward_weights",
    "cross_entropy",
    "cross_entropy_backward",
    "ctc",
    "depth_concat",
    "depth_split",
    "diagonal_blocks",
    "dot",
    "dot_batch",
    "dropout",
    "dropout2d",
    "dropout2d_backward",
    "dropout_backward",
    "embed",
    "embed_backward",
    "fill_normal",
    "fill_uniform",
    "from_json",
    "fuse",
    "get_indice_pairs",
    "group_norm",
    "group_norm_backward",
    "hinge",
    "instance_norm",
    "instance_norm_backward",
    "kl_divergence",
    "l1",
    "l1_hinge",
    "l1_hinge_mistakes",
    "layer_norm",
    "layer_norm_backward",
    "log_softmax",
    "log_softmax_backward",
    "lrn",
    "lrn_backward",
    "matmul",
    "max_pool",
    "max_pool_backward",
    "max_unpool",
    "max_unpool_backward",
    "modulated_deform_conv2d",
    "modulated_deform_conv2d_backward",
    "moveaxis",
    "mul_matrix_on_vec",
    "mul_sign",
    "mul_tensor_batch",
    "mul_tensor_on_vec_group",
    "outer",
    "outer_batch",
    "pad",
    "pad_backward",
    "positive_definite_inverse",
    "prelu",
    "prelu_backward_data",
    "prelu_backward_slopes",
    "relu",
    "relu_backward",
    "rms_norm",
    "rms_norm_backward",
    "rmsprop_graves_update",
    "rmsprop_update",
    "rnn",
    "rnn_backward",
    "sample_sigmoid",
    "sgd_update",
    "shared_array",
    "smooth_l1",
    "smorms3_update",
    "softmax",
    "softmax_backward",
    "solve_triangular",
    "split",
    "sum_on_matrix",
    "sum_on_tensor_group",
    "svm",
    "swapaxes",
    "tile",
    "time_kernel",
    "trace",
    "transpose",
    "upsample",
    "upsample_backward",
    "vector_norm",
]
