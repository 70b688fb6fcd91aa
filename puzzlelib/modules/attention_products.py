"""The products around MultiheadAttention's heads, which read and write each operand where it belongs."""

from collections.abc import Sequence
from typing import Any

from ..autograd import Context, Function
from ..autograd.arithmetic import as_matrix
from ..kernels import matmul, mul_tensor_batch
from ..kernels.cores.map_reduce import add_up
from ..kernels.launch import expect_floats
from ..opencl import Tensor


class InProjection(Function):
    """Affine maps of several inputs. Each has its `rows` of one bias, and of one weight or else its own.

    The gradients of those rows are written where they belong. Slices would each get one of the full size.
    """

    _half_from = 1

    @staticmethod
    def forward(ctx: Context, rows: list[slice], bias: Tensor | None, *tensors: Tensor) -> tuple[Tensor, ...]:
        inputs, weights, results = tensors[: len(rows)], tensors[len(rows) :], []
        for x, weight, own in zip(inputs, _rows_of(weights, rows), _rows_of([bias], rows), strict=True):
            expect_floats(x=x, weight=weight, bias=own)
            results.append(matmul(x, weight, transpose_b=True, bias=own))
        ctx.rows, ctx.weights = rows, weights
        ctx.inputs = inputs if any(ctx.needs_input_grad[2 + len(rows) :]) else None
        return tuple(results)

    @staticmethod
    def backward(ctx: Context, *dys: Tensor) -> list[Tensor | None]:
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


def _rows_of(tensors: Sequence[Any], rows: list[slice]) -> Sequence[Any]:
    """One for each of `rows`: the Tensors if there are several, or else views of the one."""
    return tensors if len(tensors) > 1 else [None if tensors[0] is None else tensors[0][own] for own in rows]


class Scores(Function):
    """(heads, queries, keys), from the (length, heads, head_dim) query and key of all samples."""

    _half_from = 0

    @staticmethod
    def forward(ctx: Context, query: Tensor, key: Tensor) -> Tensor:
        ctx.query, ctx.key, ctx.scale = query, key, query.shape[2] ** -0.5
        return mul_tensor_batch(query, key, format_out="gbp", transpose_b=True, alpha=ctx.scale)

    @staticmethod
    def backward(ctx: Context, dscores: Tensor) -> list[Tensor | None]:
        return [
            mul_tensor_batch(dscores, other, "gbp", transpose_a=of_key, alpha=ctx.scale) if wanted else None
            for other, of_key, wanted in zip(
                (ctx.key, ctx.query), (False, True), ctx.needs_input_grad, strict=True
            )
        ]


class WeightedValues(Function):
    """(queries, heads, head_dim), from (heads, queries, keys) weights and a (keys, heads, head_dim) value."""

    _half_from = 0

    @staticmethod
    def forward(ctx: Context, weights: Tensor, value: Tensor) -> Tensor:
        ctx.weights, ctx.value = weights, value
        return mul_tensor_batch(weights, value, "gbp")

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> tuple[Tensor | None, Tensor | None]:
        wanted = ctx.needs_input_grad
        return (
            mul_tensor_batch(dy, ctx.value, format_out="gbp", transpose_b=True) if wanted[0] else None,
            mul_tensor_batch(ctx.weights, dy, "gbp", transpose_a=True) if wanted[1] else None,
        )
