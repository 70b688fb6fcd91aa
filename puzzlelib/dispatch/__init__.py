"""The operations that MIOpen could run in place of our kernels.

Layers take them from here, never from `kernels`, so that the choice has one place.
"""

from .. import kernels
from ..kernels.spatial import pooling as our_pooling
from ..miopen import conv as convolution
from ..miopen import lrn as response_norm
from ..miopen import norms, pooling, recurrent
from ..miopen import softmax as softmaxes
from .choice import either
from .request import rnn_backward as rnn_backward

conv = either(kernels.conv, convolution.conv)
conv_backward_data = either(kernels.conv_backward_data, convolution.conv_backward_data)
conv_backward_weights = either(kernels.conv_backward_weights, convolution.conv_backward_weights)
batch_norm = either(kernels.batch_norm, norms.batch_norm)
batch_norm_backward = either(kernels.batch_norm_backward, norms.batch_norm_backward)
instance_norm = either(kernels.instance_norm, norms.instance_norm)
instance_norm_backward = either(kernels.instance_norm_backward, norms.instance_norm_backward)
lrn = either(kernels.lrn, response_norm.lrn)
lrn_backward = either(kernels.lrn_backward, response_norm.lrn_backward)
max_pool = either(kernels.max_pool, pooling.max_pool)
max_pool_for_backward = either(our_pooling.max_pool_for_backward, pooling.max_pool)
max_pool_backward = either(kernels.max_pool_backward, pooling.max_pool_backward)
avg_pool = either(kernels.avg_pool, pooling.avg_pool)
avg_pool_backward = either(kernels.avg_pool_backward, pooling.avg_pool_backward)
softmax = either(kernels.softmax, softmaxes.softmax)
softmax_backward = either(kernels.softmax_backward, softmaxes.softmax_backward)
rnn = either(kernels.rnn, recurrent.rnn)
