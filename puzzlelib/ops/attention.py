"""Attention and the products around it, which read and write each head where the projections have it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..autograd import Context
from ..autograd.higher_order import PastCall
from ..kernels import matmul, mul_tensor_batch
from ..kernels.attention.passes import attend, attend_backward
from ..kernels.cores.map_reduce import add_up
from ..kernels.launch import expect_floats
from ..opencl import Tensor, View
from .gemm import as_matrix
from .higher_order import recorded_sum_to
from .movement.joining import cat
from .operands import sum_to
from .record import Op, operation


class Heads(NamedTuple):
    """Where heads lie in the results of projections: (batch, length, features), or with the length first."""

    number: int
    head_dim: int
    batch_first: bool = True

    def views(self, *projections: Tensor) -> Any:
        """(batch, heads, length, head_dim) Views. A projection may hold several operands side by side."""
        views, width = [], self.number * self.head_dim
        for x in projections:
            axes = (x.shape[0], x.shape[1] * x.shape[2]), (x.shape[1], x.shape[2])
            (batch, batch_stride), (length, row_stride) = axes if self.batch_first else axes[::-1]
            shape = batch, self.number, length, self.head_dim
            strides = batch_stride, self.head_dim, row_stride, 1
            for start in range(0, x.shape[2], width):
                views.append(View(x._view((0,), start if x.size else 0), shape, strides))
        return tuple(views)

    def attend(
        self,
        projections: Sequence[Tensor],
        masks: Sequence[Tensor | None] = (None, None),
        dropout_p: float = 0.0,
        is_causal: bool = False,
    ) -> Tensor:
        """Recorded `kernels.attention` of query, key and value, with the heads side by side in the result."""
        y: Tensor = attention.apply(self, dropout_p, is_causal, *masks, *projections)
        return y


@operation(0, half_from=5, in_json=False)  # masks stay as they are
def attention(ctx: Context, heads: Heads, dropout_p: float, is_causal: bool, *tensors: Any) -> Tensor:
    ctx.heads, ctx.masks, ctx.projections = heads, tensors[:2], tensors[2:]
    y: Tensor = tensors[2]._new((*tensors[2].shape[:2], heads.number * heads.head_dim))
    ctx.y = y
    ctx.saved = attend(heads.views(*ctx.projections), heads.views(y)[0], ctx.masks, dropout_p, is_causal)
    return y


@attention.derivative
def _(ctx: Context, dy: Tensor) -> tuple[Tensor | None, ...]:
    views, gradients = ctx.heads.views, [x._new() for x in ctx.projections]
    dscores, dpadding = attend_backward(
        views(dy)[0],
        views(*ctx.projections),
        views(ctx.y)[0],
        ctx.saved,
        views(*gradients),
        ctx.needs_input_grad[3:5],
    )
    dmask = None if dscores is None else sum_to(dscores, ctx.masks[0].shape)
    return None, None, None, dmask, dpadding, *gradients


@operation(0, half_from=1, in_json=False)
def in_projection(
    ctx: Context, rows: list[slice], bias: Tensor | None, *tensors: Tensor
) -> tuple[Tensor, ...]:
    """Linear maps of several inputs. Each has its `rows` of one bias, and of one weight or else its own.

    The gradients of those rows are written where they belong. Slices would each get one of the full size.
    """
    inputs, weights, results = tensors[: len(rows)], tensors[len(rows) :], []
    for x, weight, own in zip(inputs, _rows_of(weights, rows), _rows_of([bias], rows), strict=True):
        expect_floats(x=x, weight=weight, bias=own)
        results.append(matmul(x, weight, transpose_b=True, bias=own))
    ctx.rows, ctx.weights = rows, weights
    ctx.inputs = inputs if any(ctx.needs_input_grad[2 + len(rows) :]) else None
    return tuple(results)


@in_projection.derivative
def _(ctx: Context, *dys: Tensor) -> list[Tensor | None]:
    rows, wanted = ctx.rows, ctx.needs_input_grad[2:]
    dbias = dys[0]._new((rows[-1].stop,)) if ctx.needs_input_grad[1] else None
    dweights = [x._new() if wanted[index] else None for index, x in enumerate(ctx.weights, len(rows))]
    parts = _rows_of(ctx.weights, rows), _rows_of(dweights, rows), _rows_of([dbias], rows)
    dinputs = []
    for index, (dy, weight, dweight, own) in enumerate(zip(dys, *parts, strict=True)):
        dinputs.append(matmul(dy, weight) if wanted[index] else None)
        if dweight is not None:
            matmul(as_matrix(dy), as_matrix(ctx.inputs[index]), transpose_a=True, out=dweight)
        if own is not None:
            add_up(as_matrix(dy), (0,), own, own.dtype)
    return [None, dbias, *dinputs, *dweights]


@in_projection.recorded_derivative
def _(call: PastCall, *dys: Tensor) -> list[Tensor | None]:
    ctx, count = call.ctx, len(dys)
    wanted = ctx.needs_input_grad[2:]
    weights = _rows_of([call.argument(*each) for each in enumerate(ctx.weights, 2 + count)], ctx.rows)
    dbias = cat(recorded_sum_to(dy, dy.shape[-1:]) for dy in dys) if ctx.needs_input_grad[1] else None
    dinputs = [dy @ weight if own else None for dy, weight, own in zip(dys, weights, wanted, strict=False)]
    if not any(wanted[count:]):
        return [None, dbias, *dinputs]
    inputs = [call.argument(*each) for each in enumerate(ctx.inputs, 2)]
    dweights = [
        dy.reshape(as_matrix(dy).shape).T @ x.reshape(as_matrix(x).shape)
        for dy, x in zip(dys, inputs, strict=True)
    ]
    return [None, dbias, *dinputs, *(dweights if len(ctx.weights) > 1 else [cat(dweights)])]


def _rows_of(tensors: Sequence[Any], rows: list[slice]) -> Sequence[Any]:
    """One for each of `rows`: the Tensors if there are several, or else views of the one."""
    return tensors if len(tensors) > 1 else [None if tensors[0] is None else tensors[0][own] for own in rows]


def _scores(query: Tensor, key: Tensor) -> Tensor:
    """(heads, queries, keys), from the (length, heads, head_dim) query and key of all samples."""
    return mul_tensor_batch(query, key, format_out="gbp", transpose_b=True, alpha=query.shape[2] ** -0.5)


def _scores_backward(dy: Tensor, other: Tensor, of_key: bool) -> Tensor:
    return mul_tensor_batch(dy, other, "gbp", transpose_a=of_key, alpha=other.shape[2] ** -0.5)


attention_scores = Op(
    "attention_scores",
    _scores,
    {
        "query": lambda dy, key: _scores_backward(dy, key, of_key=False),
        "key": lambda dy, query: _scores_backward(dy, query, of_key=True),
    },
    half_from=0,
    create_graph="linear",
    in_json=False,
)

# (queries, heads, head_dim), from (heads, queries, keys) weights and a (keys, heads, head_dim) value
weighted_values = Op(
    "weighted_values",
    lambda weights, value: mul_tensor_batch(weights, value, "gbp"),
    {
        "weights": lambda dy, value: mul_tensor_batch(dy, value, format_out="gbp", transpose_b=True),
        "value": lambda dy, weights: mul_tensor_batch(weights, dy, "gbp", transpose_a=True),
    },
    half_from=0,
    create_graph="linear",
    in_json=False,
)
