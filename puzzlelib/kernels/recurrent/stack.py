"""A stack of recurrent layers. Whatever does not depend on the step before is one product for all steps."""

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ...errors import ArgumentError, GradientError, OutOfRangeError
from ...opencl import INT64, DType, Tensor, compute_dtype, to_device
from ...opencl.shapes import Shape, as_integers
from ..gemm import matmul
from ..launch import expect_floats, expect_shape, expect_tensor, one_of, unrecorded
from ..losses.arguments import expect_integers
from ..pointwise import random
from ..pointwise.elementwise import assign, convert, elementwise
from ..reducing.reductions import total
from .steps import GATES, Activations, mark_active, part, run_steps, run_steps_backward

T = TypeVar("T")
Lengths: TypeAlias = Tensor | ArrayLike | None

WEIGHT_NAMES = "weight_ih", "weight_hh", "bias_ih", "bias_hh"


class _Layer(NamedTuple, Generic[T]):
    """Something for each weight of a layer, by direction."""

    weight_ih: Sequence[T]
    weight_hh: Sequence[T]
    bias_ih: Sequence[T]
    bias_hh: Sequence[T]


class _SavedLayer(NamedTuple):
    weights: _Layer[Any]
    x: Tensor | None
    stream: random.Stream | None  # of the dropout that made x
    reserve: Activations  # cuDNN's reserve space


class Saved(NamedTuple):
    """What `rnn_backward` needs. Its fields are private."""

    mode: str
    dropout: float
    wanted: tuple[bool, ...]
    active: Tensor | None
    layers: tuple[_SavedLayer, ...]  # from the lowest that a wanted gradient passes through


@unrecorded
def rnn(
    x: Tensor,
    h0: Tensor | None,
    c0: Tensor | None,
    *weights: Tensor | None,
    mode: str,
    bidirectional: bool = False,
    lengths: Lengths = None,
    dropout: float = 0.0,
    wanted: bool | Sequence[bool] = False,
) -> tuple[Tensor, Tensor, Tensor | None, Saved | None]:
    """Run "tanh", "relu", "gru" or "lstm" layers over x, (steps, batch, features): y, h_n, c_n, saved.

    `weights` are weight_ih, weight_hh, bias_ih and bias_hh, as in PyTorch, for each direction of each layer.
    States are (layers · directions, batch, hidden). A bias or an initial state may be None, which is zero.
    `lengths` has the steps of each sample: beyond them x is ignored and y is zero. One on the device that is
    out of range raises OutOfRangeError at the next wait. `dropout` acts between layers.

    `wanted` names the gradients that `rnn_backward` is to give, with a flag for each of x, h0, c0 and the
    weights, or one for all. Only what they need is saved; if none is wanted, `saved` is None.
    """
    directions = 2 if bidirectional else 1
    states = check_stack(x, h0, c0, weights, mode, directions)
    random.check_probability(dropout)
    exist = True, True, mode == "lstm", *(weight is not None for weight in weights)
    wanted = wanted_flags(wanted, exist)
    lowest, flags = _lowest_layer(wanted, directions), _layers(wanted[3:], directions)
    steps, batch, hidden = len(x), *states[1:]
    active = None if lengths is None else mark_active(_lengths(lengths, x), steps, x.dtype)
    h = _state(h0, x, states, x.dtype)
    c = _state(c0, x, states, compute_dtype(x.dtype)) if mode == "lstm" else None

    kept, stream = [], None
    for index, layer in enumerate(_layers(weights, directions)):
        if index and dropout:
            x, stream = random.dropout(x, dropout)
        gates = x._new((directions, steps, batch, GATES[mode] * hidden))
        for direction, (weight, bias) in enumerate(zip(layer.weight_ih, layer.bias_ih, strict=True)):
            matmul(x, weight, transpose_b=True, bias=bias, out=part(gates, direction))
        own = _of_layer(h, index, directions), None if c is None else _of_layer(c, index, directions)
        keep = index >= lowest, any(flags[index].weight_hh)
        y, reserve = run_steps(mode, gates, *own, layer.weight_hh, layer.bias_hh, active, *keep)
        if index >= lowest:
            kept.append(_SavedLayer(layer, x if any(flags[index].weight_ih) else None, stream, reserve))
        x = y
        del gates, reserve  # so that the next layer can have their memory
    saved = Saved(mode, dropout, wanted, active, tuple(kept)) if kept else None
    return x, h, stored_as(c, x.dtype), saved


@unrecorded
def rnn_backward(
    dy: Tensor,
    dh_n: Tensor | None,
    dc_n: Tensor | None,
    saved: Saved,
    *,
    wanted: bool | Sequence[bool] = True,
) -> tuple[Tensor | None, ...]:
    """The gradients of x, h0, c0 and each weight, given those of `rnn`'s results. None counts as zero.

    `wanted` may pick some of those that `rnn` was told of. The others are None.
    """
    if not isinstance(saved, Saved):
        raise GradientError(f"saved must come from rnn(..., wanted=True), got {type(saved).__name__}")
    mode, top = saved.mode, saved.layers[-1]
    directions, steps, batch, _ = top.reserve.gates.shape
    count, hidden = (len(saved.wanted) - 3) // (4 * directions), top.weights.weight_hh[0].shape[1]
    states, real = (count * directions, batch, hidden), compute_dtype(top.reserve.gates.dtype)
    expect_floats(dy=dy, dh_n=dh_n, dc_n=dc_n, x=top.reserve.gates)
    expect_shape("dy", dy, (steps, batch, directions * hidden))
    check_states(mode, states, dh_n=dh_n, dc_n=dc_n)
    wanted = wanted_flags(wanted, saved.wanted)
    lowest, flags = _lowest_layer(wanted, directions), _layers(wanted[3:], directions)
    dh, dc = _state(dh_n, dy, states, real), _state(dc_n, dy, states, real) if mode == "lstm" else None

    gradients: list[Tensor | None] = [None] * (len(wanted) - 3)
    for index in reversed(range(lowest, count)):
        kept = saved.layers[index - count]
        own = _of_layer(dh, index, directions), None if dc is None else _of_layer(dc, index, directions)
        dgates = run_steps_backward(
            mode, dy, kept.reserve, *own, kept.weights.weight_hh, saved.active, wanted[1]
        )
        x = kept.x
        if index == 0 and x is not None and saved.active is not None and any(flags[0].weight_ih):
            x = elementwise("where", saved.active, x, 0)  # a gradient of zero would not cancel a NaN
        found = _weight_gradients(*dgates, x, kept.reserve.h_prev, flags[index])
        gradients[index * len(found) : (index + 1) * len(found)] = found
        if index > lowest or wanted[0]:
            dy = _input_gradient(dgates[0], kept.weights.weight_ih)
            if kept.stream is not None:
                dy = random.dropout_backward(dy, saved.dropout, kept.stream)
        del dgates
    dh0, dc0 = (
        stored_as(each if flag else None, dy.dtype) for each, flag in zip((dh, dc), wanted[1:3], strict=True)
    )
    return dy if wanted[0] else None, dh0, dc0, *gradients


def _input_gradient(dinputs: Tensor, weights: Sequence[Tensor]) -> Tensor:
    dx = matmul(part(dinputs, 0), weights[0])
    return matmul(part(dinputs, 1), weights[1], beta=1, out=dx) if len(weights) > 1 else dx


def _weight_gradients(
    dinputs: Tensor, drecurrent: Tensor, x: Tensor | None, h_prev: Tensor | None, wanted: _Layer[bool]
) -> list[Tensor | None]:
    """Those of one layer, in the order of `rnn`'s weights."""
    gradients: list[Tensor | None] = []
    for direction, (weight_ih, weight_hh, bias_ih, bias_hh) in enumerate(zip(*wanted, strict=True)):
        of_input, of_state = _rows(part(dinputs, direction)), _rows(part(drecurrent, direction))
        h = None if h_prev is None else part(h_prev, direction)
        for flag, dgates, factor in (weight_ih, of_input, x), (weight_hh, of_state, h):
            gradients.append(
                matmul(dgates, _rows(factor), transpose_a=True) if flag and factor is not None else None
            )
        dbias = total(of_input, 0) if bias_ih else None
        if dbias is not None and bias_hh and drecurrent is dinputs:
            gradients += dbias, convert(dbias)
        else:
            gradients += dbias, total(of_state, 0) if bias_hh else None
    return gradients


def _rows(x: Tensor) -> Tensor:
    steps, batch, width = x.shape
    return x._view((steps * batch, width))


def _layers(flat: Sequence[Any], directions: int) -> list[_Layer[Any]]:
    size = 4 * directions
    return [
        _Layer(*(flat[start + kind : start + size : 4] for kind in range(4)))
        for start in range(0, len(flat), size)
    ]


def _lowest_layer(wanted: tuple[bool, ...], directions: int) -> int:
    """The lowest that a wanted gradient passes through, or the number of layers."""
    return 0 if any(wanted[:3]) else (*wanted[3:], True).index(True) // (4 * directions)


def _of_layer(states: Tensor, index: int, directions: int) -> Tensor:
    _, batch, hidden = states.shape
    return states._view((directions, batch, hidden), index * directions * batch * hidden)


def _state(given: Tensor | None, like: Tensor, shape: Shape, dtype: DType) -> Tensor:
    state = like._new(shape, dtype)
    assign(state, 0 if given is None else given)
    return state


def stored_as(state: Tensor | None, dtype: DType) -> Tensor | None:
    return state if state is None or state.dtype == dtype else convert(state, dtype)


def wanted_flags(wanted: bool | Sequence[bool], possible: tuple[bool, ...]) -> tuple[bool, ...]:
    if not isinstance(wanted, Sequence):
        return tuple(bool(wanted) and each for each in possible)
    if len(wanted) != len(possible):
        raise ArgumentError(
            f"wanted needs {len(possible)} flags, for x, h0, c0 and each weight, got {len(wanted)}"
        )
    for index, flag in enumerate(wanted):
        if flag and not possible[index]:
            raise GradientError(
                f"wanted[{index}] asks for a gradient that does not exist or was not saved for"
            )
    return tuple(map(bool, wanted))


def _lengths(lengths: Tensor | ArrayLike, x: Tensor) -> Tensor:
    steps, batch, _ = x.shape
    if not isinstance(lengths, Tensor):
        values = as_integers(np.asarray(lengths, object).tolist(), "lengths")
        if wrong := [value for value in values if not 0 <= value <= steps]:
            raise OutOfRangeError(f"length {wrong[0]} is out of range: there is room for {steps}")
        lengths = to_device(np.array(values, np.int64), driver=x.driver)
    expect_integers("lengths", lengths)
    expect_shape("lengths, one for each sample,", lengths, (batch,))
    return lengths if lengths.dtype == INT64 else convert(lengths, INT64)


def check_stack(
    x: Tensor, h0: Tensor | None, c0: Tensor | None, weights: Sequence[Any], mode: str, directions: int
) -> Shape:
    """Returns the shape of a state."""
    one_of("mode", mode, list(GATES))
    if not weights or len(weights) % (4 * directions):
        raise ArgumentError(f"expected {4 * directions} weights for each layer, got {len(weights)} in all")
    named = dict(zip(weight_names(len(weights) // (4 * directions), directions), weights, strict=True))
    expect_floats(x=x, h0=h0, c0=c0, **named)
    for name, weight in named.items():
        if name.startswith("weight"):
            expect_tensor(name, weight)
            if weight.ndim != 2 or weight.size == 0:
                raise ArgumentError(f"{name} must be a matrix that is not empty, got shape {weight.shape}")
    features, hidden = weights[0].shape[1], weights[1].shape[1]
    if x.ndim != 3 or len(x) == 0:
        raise ArgumentError(f"x must be (steps, batch, features) with a step or more, got shape {x.shape}")
    if x.shape[2] != features:
        raise ArgumentError(f"expected {features} features in the last axis, got {x.shape[2]}")
    for index, (name, weight) in enumerate(named.items()):
        inputs = features if index < 4 * directions else directions * hidden
        expect_shape(name, weight, (GATES[mode] * hidden, *((inputs,), (hidden,), (), ())[index % 4]))
    states = len(weights) // 4, x.shape[1], hidden
    check_states(mode, states, h0=h0, c0=c0)
    return states


def check_states(mode: str, shape: Shape, **states: Tensor | None) -> None:
    for index, (name, state) in enumerate(states.items()):
        if index and state is not None and mode != "lstm":
            raise ArgumentError(f"only an LSTM has a cell state, and {name} was given with mode {mode!r}")
        expect_shape(name, state, shape)


def weight_names(layers: int, directions: int) -> list[str]:
    """PyTorch's, in the order of `rnn`'s weights."""
    suffixes = ("", "_reverse")[:directions]
    return [f"{name}_l{layer}{end}" for layer in range(layers) for end in suffixes for name in WEIGHT_NAMES]
