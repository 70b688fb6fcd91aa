"""Recurrent stacks. Our weights are packed into MIOpen's one vector for each call."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..kernels.launch import expect_floats, expect_shape
from ..kernels.movement.joining import concatenate
from ..kernels.pointwise.elementwise import convert
from ..kernels.pointwise.random import check_probability
from ..kernels.recurrent.stack import Lengths, check_stack, check_states, wanted_flags
from ..opencl import Shape, Tensor
from .api import DataType, RNNAlgo, RNNBiasMode, RNNDirectionMode, RNNInputMode, RNNMode
from .call import Call, decline_if, expect_usable
from .session import calling

_MODES = {"relu": RNNMode.RNNRELU, "tanh": RNNMode.RNNTANH, "lstm": RNNMode.LSTM, "gru": RNNMode.GRU}
# Our gate at each of MIOpen's places: i, f, o, g and z, r, n.
_GATE_ORDERS = {"relu": (0,), "tanh": (0,), "lstm": (0, 1, 3, 2), "gru": (1, 0, 2)}


class Layout(NamedTuple):
    """MIOpen's vector: all matrices, then all biases, each by layer, input or hidden, direction and gate."""

    mode: str
    layers: int
    directions: int
    features: int
    hidden: int

    def shape_of(self, index: int) -> Shape:
        """Of one of `rnn`'s weights."""
        inputs = self.features if index < 4 * self.directions else self.directions * self.hidden
        return len(_GATE_ORDERS[self.mode]) * self.hidden, *((inputs,), (self.hidden,), (), ())[index % 4]

    def pack(self, weights: Sequence[Tensor | None]) -> Tensor:
        assert weights[0] is not None
        gates, zeros = [], None
        for index, gate, size in self._gates():
            weight = weights[index]
            if weight is None:
                zeros = weight = weights[0]._new(self.shape_of(index)).fill(0) if zeros is None else zeros
            gates.append(weight._view((size,), gate * size))
        return concatenate(gates)

    def unpack(self, flat: Tensor, wanted: Sequence[bool]) -> list[Tensor | None]:
        gates: list[dict[int, Tensor]] = [{} for _ in wanted]
        start = 0
        for index, gate, size in self._gates():
            gates[index][gate], start = flat._view((size,), start), start + size
        return [
            concatenate([own[gate] for gate in sorted(own)])._view(self.shape_of(index))
            if wanted[index]
            else None
            for index, own in enumerate(gates)
        ]

    def _gates(self) -> list[tuple[int, int, int]]:
        """In MIOpen's order: the weight, its gate, and that gate's size."""
        indices = [
            4 * (layer * self.directions + side) + kind
            for kinds in ((0, 1), (2, 3))
            for layer in range(self.layers)
            for kind in kinds
            for side in range(self.directions)
        ]
        order = _GATE_ORDERS[self.mode]
        return [(i, gate, math.prod(self.shape_of(i)) // len(order)) for i in indices for gate in order]


class Saved(NamedTuple):
    layout: Layout
    wanted: tuple[bool, ...]
    x: Tensor
    h0: Tensor
    c0: Tensor
    flat: Tensor
    y: Tensor
    reserve: Tensor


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
    directions = 2 if bidirectional else 1
    states = check_stack(x, h0, c0, weights, mode, directions)
    check_probability(dropout)
    wanted = wanted_flags(wanted, (True, True, mode == "lstm", *(each is not None for each in weights)))
    expect_usable(x)
    layout = Layout(mode, states[0] // directions, directions, x.shape[2], states[2])
    decline_if(lengths is not None, "sequences with lengths")
    decline_if(dropout and layout.layers > 1, "dropout between layers")

    # Without an initial state, MIOpen leaves out the first step's recurrent bias. These are copies, since the
    # caller may overwrite its states, as its output, before the backward pass.
    h0, c0 = (x._new(states).fill(0) if each is None else convert(each) for each in (h0, c0))
    flat, y = layout.pack(weights), x._new((*x.shape[:2], directions * layout.hidden))
    h, c, reserve = x._new(states), x._new(states) if mode == "lstm" else None, None
    with calling(x.driver, "rnn") as call:
        net = _Net(call, layout, x, flat)
        arguments = [
            *(*net.head, net.inputs, call.input(x), *net.reads_states(h0, c0), *call.reads(flat)),
            *(net.outputs, call.output(y), *net.writes_states(h, c), *net.workspace()),
        ]
        if any(wanted):
            size = call.size("GetRNNTrainingReserveSize", *net.head, net.inputs)
            reserve = x._new((-(-size // 4),))
            call.run("RNNForwardTraining", *arguments, call.output(reserve), size)
        else:
            call.run("RNNForwardInference", *arguments)
    if reserve is None:
        return y, h, c, None
    return y, h, c, Saved(layout, wanted, x, h0, c0, flat, convert(y), reserve)


def rnn_backward(
    dy: Tensor,
    dh_n: Tensor | None,
    dc_n: Tensor | None,
    saved: Saved,
    *,
    wanted: bool | Sequence[bool] = True,
) -> tuple[Tensor | None, ...]:
    layout, x, flat = saved.layout, saved.x, saved.flat
    states = layout.layers * layout.directions, x.shape[1], layout.hidden
    expect_floats(dy=dy, dh_n=dh_n, dc_n=dc_n, x=x)
    expect_shape("dy", dy, saved.y.shape)
    check_states(layout.mode, states, dh_n=dh_n, dc_n=dc_n)
    wanted = wanted_flags(wanted, saved.wanted)

    dx, dh, dc = x._new(), x._new(states), x._new(states) if layout.mode == "lstm" else None
    dflat, reserve = flat._new().fill(0), convert(saved.reserve)  # a second backward pass needs it as it is
    with calling(x.driver, "rnn_backward") as call:
        net = _Net(call, layout, x, flat)
        y, initial = (net.outputs, call.input(saved.y)), net.reads_states(saved.h0, saved.c0)
        # The first call fills them for the second.
        spaces = *net.workspace(), call.input(reserve), reserve.nbytes
        call.run(
            "RNNBackwardData",
            *(*net.head, *y, net.outputs, call.input(dy), *net.reads_states(dh_n, dc_n), *call.reads(flat)),
            *(*initial, net.inputs, call.output(dx), *net.writes_states(dh, dc), *spaces),
        )
        if any(wanted[3:]):
            gradient = call.describe(flat.shape), call.output(dflat, is_read=True)
            inputs = net.inputs, call.input(x), *initial[:2]
            call.run("RNNBackwardWeights", *net.head, *inputs, *y, *gradient, *spaces)
    firsts = (each if flag else None for each, flag in zip((dx, dh, dc), wanted, strict=False))
    return *firsts, *layout.unpack(dflat, wanted[3:])


class _Net:
    """The descriptors of one call."""

    def __init__(self, call: Call, layout: Layout, x: Tensor, flat: Tensor) -> None:
        (steps, batch, features), descriptor = x.shape, call.descriptor("RNN")
        call.set(
            "SetRNNDescriptor",
            *(descriptor, layout.hidden, layout.layers, RNNInputMode.RNNlinear),
            *(RNNDirectionMode(layout.directions - 1), _MODES[layout.mode], RNNBiasMode.RNNwithBias),
            *(RNNAlgo.RNNdefault, DataType.Float),
        )
        self._call, self.head = call, (descriptor, steps)
        one_input = call.describe((batch, features))
        one_output = call.describe((batch, layout.directions * layout.hidden))
        self.inputs, self.outputs = (
            (ctypes.c_void_p * steps)(*[each] * steps) for each in (one_input, one_output)
        )
        self._state = call.describe((layout.layers * layout.directions, batch, layout.hidden))
        size = call.size("GetRNNParamsSize", descriptor, one_input, last=[DataType.Float])
        decline_if(size != flat.nbytes, "recurrent weights that it lays out in another way than we know")

    def reads_states(self, h: Tensor | None, c: Tensor | None) -> tuple[Any, ...]:
        return self._state, self._call.input(h), self._state, self._call.input(c)

    def writes_states(self, h: Tensor, c: Tensor | None) -> tuple[Any, ...]:
        return self._state, self._call.output(h), self._state, self._call.output(c)

    def workspace(self) -> tuple[int | None, int]:
        return self._call.workspace(self._call.size("GetRNNWorkspaceSize", *self.head, self.inputs))
