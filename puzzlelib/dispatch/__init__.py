"""The operations that a provider other than our kernels could run.

Layers take them from here, never from `kernels`, so that the choice has one place. The only provider is
our OpenCL kernels.
"""

from ..kernels import (
    avg_pool,
    avg_pool_backward,
    batch_norm,
    batch_norm_backward,
    conv,
    conv_backward_data,
    conv_backward_weights,
    lrn,
    lrn_backward,
    max_pool,
    max_pool_backward,
    rnn,
    rnn_backward,
    softmax,
    softmax_backward,
)
from ..kernels.pooling import max_pool_for_backward

__all__ = [
    "avg_pool",
    "avg_pool_backward",
    "batch_norm",
    "batch_norm_backward",
    "conv",
    "conv_backward_data",
    "conv_backward_weights",
    "lrn",
    "lrn_backward",
    "max_pool",
    "max_pool_backward",
    "max_pool_for_backward",
    "rnn",
    "rnn_backward",
    "softmax",
    "softmax_backward",
]
