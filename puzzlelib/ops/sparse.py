"""Convolution and pooling of the features of a sparse tensor, by a rulebook."""

from ..autograd import Context
from ..kernels.sparse import conv, pooling
from ..kernels.sparse.rulebook import Rulebook
from ..opencl import Tensor
from .record import Op, operation

sparse_conv = Op(
    "sparse_conv",
    lambda x, weight, bias, rules, groups, algo: conv.sparse_conv(x, weight, bias, rules, groups, algo),
    {
        "x": lambda dy, weight, rules, groups, algo: conv.sparse_conv_backward_data(
            dy, weight, rules, groups, algo
        ),
        "weight": lambda dy, x, weight_shape, rules, groups: conv.sparse_conv_backward_weights(
            dy, x, weight_shape, rules, groups
        ),
        "bias": lambda dy: dy.sum(0),
    },
    half_from=0,
    in_json=False,
)


@operation(in_json=False)
def sparse_pool(ctx: Context, x: Tensor, rules: Rulebook, takes_maximum: bool) -> Tensor:
    y, ctx.notes = pooling.sparse_pool(x, rules.neighbors(), takes_maximum)
    ctx.rules = rules
    return y


@sparse_pool.derivative
def _(ctx: Context, dy: Tensor) -> Tensor:
    return pooling.sparse_pool_backward(dy, ctx.rules.inverse().neighbors(), ctx.notes)
