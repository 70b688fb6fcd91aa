"""The gates of one step of an LSTM or a GRU, after its products. Each pass over them is one launch."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ...errors import ArgumentError
from ...kernels.cores.expression import Builder
from ...kernels.cores.map import Elementwise
from ...kernels.launch import expect_floats, expect_shape
from ...kernels.launch.primitive import Read, pack_number, perform
from ...kernels.reducing.reductions import total
from ...opencl import Tensor, View, compute_dtype
from ...opencl.dispatch_cache import cached
from ...opencl.lazy_copies import view_of
from ..formulas import Term, call
from ..registry import ATEN, operator

_GRU_KEEPS = 5  # the parts of its workspace, as on CUDA

Gates = Sequence[Term]
_sigmoid, _tanh = (functools.partial(call, name) for name in ("sigmoid", "tanh"))
_dsigmoid, _dtanh = (functools.partial(call, f"{name}_backward") for name in ("sigmoid", "tanh"))


def _biased(gates: Gates, bias: Gates) -> Gates:
    return [a + b for a, b in zip(gates, bias, strict=True)] if bias else gates


def _lstm(of_x: Gates, of_h: Gates, state: Gates, x_bias: Gates, h_bias: Gates) -> Gates:
    i, f, g, o = _biased(_biased(of_x, x_bias), _biased(of_h, h_bias))
    i, f, g, o = _sigmoid(i), _sigmoid(f), _tanh(g), _sigmoid(o)
    c = f * state[0] + i * g
    return o * _tanh(c), c, i, f, g, o


def _lstm_backward(kept: Gates, before: Gates, after: Gates, dh: Gates, dc: Gates) -> Gates:
    (i, f, g, o), squashed = kept, _tanh(after[0])
    dy: Any = dh[0] if dh else 0
    whole = _dtanh(dy * o, squashed) + (dc[0] if dc else 0)
    di, df, dg = _dsigmoid(whole * g, i), _dsigmoid(whole * before[0], f), _dtanh(whole * i, g)
    return di, df, dg, _dsigmoid(dy * squashed, o), whole * f


def _gru(of_x: Gates, of_h: Gates, state: Gates, x_bias: Gates, h_bias: Gates) -> Gates:
    (xr, xz, xn), (hr, hz, hn) = _biased(of_x, x_bias), _biased(of_h, h_bias)
    r, z = _sigmoid(xr + hr), _sigmoid(xz + hz)
    n = _tanh(xn + r * hn)
    gap = state[0] - n
    return n + z * gap, r, z, n, gap, hn


def _gru_backward(kept: Gates, dh: Gates) -> Gates:
    (r, z, n, gap, hn), (dy,) = kept, dh
    dn = _dtanh(dy * (1 - z), n)
    dr, dz = _dsigmoid(dn * hn, r), _dsigmoid(dy * gap, z)
    return dr, dz, dn, dr, dz, dn * r, dy * z


def _parts(x: Tensor | None, width: int) -> list[View]:
    """Its gates, which lie side by side."""
    if x is None:
        return []
    first, (*rows, columns), strides = view_of(x)
    starts = range(0, columns, width)
    return [View(first._view((0,), start * strides[-1]), (*rows, width), strides) for start in starts]


@functools.cache
def _expression(function: Callable[..., Gates], *counts: int) -> Any:
    """With its constants."""
    builder = Builder()
    groups = [
        [Term(builder, builder.operand((group, part))) for part in range(count)]
        for group, count in enumerate(counts)
    ]
    outputs, operands = function(*groups), [term.value for group in groups for term in group]
    expression, keys = builder.finish([term.value for term in outputs], keep=operands)
    return expression, [key[0] for key in keys[len(operands) :]]


def _map_gates(function: Callable[..., Gates], width: int, reads: Any, *writes: Tensor) -> tuple[Tensor, ...]:
    """`function` takes the gates of each of `reads`, and gives those of all `writes` in a row."""
    if writes[0].size:
        groups, real = [_parts(each, width) for each in reads], compute_dtype(writes[0].dtype)
        expression, constants = _expression(function, *map(len, groups))
        operands: list[Read] = [part for group in groups for part in group]
        operands += [pack_number(each, real) for each in constants]
        perform(Elementwise(expression, real), operands, [part for x in writes for part in _parts(x, width)])
    return writes


def _checked(gates: int, of_x: Tensor, of_h: Tensor, state: Tensor, *biases: Tensor | None) -> int:
    """Returns the number of units."""
    expect_floats(input_gates=of_x, hidden_gates=of_h, state=state, bias_ih=biases[0], bias_hh=biases[1])
    if state.ndim != 2:
        raise ArgumentError(f"the state must be (batch, units), got shape {state.shape}")
    batch, units = state.shape
    for each in of_x, of_h:
        expect_shape("the gates", each, (batch, gates * units))
    for bias in biases:
        expect_shape("a bias", bias, (gates * units,))
    return units


@operator("_thnn_fused_lstm_cell")
@cached
def lstm_cell(of_x: Tensor, of_h: Tensor, c: Tensor, x_bias: Any = None, h_bias: Any = None) -> Any:
    reads = of_x, of_h, c, x_bias, h_bias
    return _map_gates(_lstm, _checked(4, *reads), reads, c._new(), c._new(), of_x._new())


@operator("_thnn_fused_lstm_cell_backward_impl")
@cached
def lstm_cell_backward(dh: Any, dc: Any, before: Tensor, after: Tensor, kept: Tensor, has_bias: bool) -> Any:
    if dh is None and dc is None:
        return None, None, None
    reads = kept, before, after, dh, dc
    dgates, dbefore = _map_gates(_lstm_backward, before.shape[1], reads, kept._new(), before._new())
    return dgates, dbefore, total(dgates, 0) if has_bias else None


@operator("_thnn_fused_gru_cell")
@cached
def gru_cell(of_x: Tensor, of_h: Tensor, h: Tensor, x_bias: Any = None, h_bias: Any = None) -> Any:
    reads = of_x, of_h, h, x_bias, h_bias
    units = _checked(3, *reads)
    return _map_gates(_gru, units, reads, h._new(), h._new((h.shape[0], _GRU_KEEPS * units)))


@operator("_thnn_fused_gru_cell_backward")
@cached
def gru_cell_backward(dh: Tensor, kept: Tensor, has_bias: bool) -> Any:
    batch, units = dh.shape
    dgates = [dh._new((batch, 3 * units)) for _ in "xh"]
    gradients = _map_gates(_gru_backward, units, (kept, dh), *dgates, dh._new())
    return *gradients, *(total(each, 0) if has_bias else None for each in dgates)


def _gru_cell_shapes(of_x: torch.Tensor, of_h: torch.Tensor, h: torch.Tensor, *biases: Any) -> Any:
    return h.new_empty(h.shape), h.new_empty(h.shape[0], _GRU_KEEPS * h.shape[1])


def _gru_cell_backward_shapes(dh: torch.Tensor, kept: torch.Tensor, has_bias: bool) -> Any:
    batch, units = dh.shape
    dbiases = (dh.new_empty(3 * units) if has_bias else None for _ in "xh")
    return dh.new_empty(batch, 3 * units), dh.new_empty(batch, 3 * units), dh.new_empty(dh.shape), *dbiases


# torch.compile needs them, and PyTorch has only the LSTM's.
ATEN.impl("_thnn_fused_gru_cell", _gru_cell_shapes, "Meta")
ATEN.impl("_thnn_fused_gru_cell_backward", _gru_cell_backward_shapes, "Meta")
