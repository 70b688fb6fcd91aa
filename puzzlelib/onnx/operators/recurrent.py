"""RNN, GRU and LSTM. PyTorch's forms run on our recurrent kernels, and the others step by step."""

import functools
from typing import Any

from ...opencl import Tensor
from ...ops.gemm import linear
from ...ops.movement.joining import cat, split, stack
from ...ops.pointwise.functions import relu, sigmoid, tanh
from ...ops.public import where
from ...ops.recurrent import rnn
from .node import OPERATORS, Node, Operator, Run, refuse_if

_ACTIVATIONS: dict[str, Run] = {"sigmoid": sigmoid, "tanh": tanh, "relu": relu}
_USUAL = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}
# ONNX's gate at each of our places. It has z, r, n and i, o, f, g.
GATE_ORDERS = {"RNN": (0,), "GRU": (1, 0, 2), "LSTM": (0, 2, 3, 1)}


class _Layer:
    def __init__(self, kind: str, node: Node) -> None:
        self._kind, self._batch_first = kind, node.get("layout", 0, among=(0, 1))
        direction = node.get("direction", "forward", among=("forward", "reverse", "bidirectional"))
        self._reversed = {"forward": [False], "reverse": [True]}.get(direction, [False, True])
        usual, sides = _USUAL[kind], len(self._reversed)
        names = [name.lower() for name in node.get("activations", usual * sides)][: len(usual) * sides]
        refuse_if(len(names) < len(usual) * sides or set(names) - set(_ACTIVATIONS), f"activations={names}")
        self._activations = [_ACTIVATIONS[name] for name in names]
        self._clip, self._resets_late = node.get("clip"), node.get("linear_before_reset", 0)
        node.get("hidden_size"), node.get("input_forget", 0, among=[0])
        is_usual = names in (usual * sides, ["relu"] * sides) and self._clip is None and not node.has(7)
        is_ours = is_usual and direction != "reverse" and (kind != "GRU" or self._resets_late)
        self._mode = (names[0] if kind == "RNN" else kind.lower()) if is_ours else None
        node.is_composite = not is_ours

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        x, w, r, bias, lengths, h, c, peepholes = (inputs + (None,) * 5)[:8]
        if self._batch_first:
            x, h, c = (each if each is None else each.swapaxes(0, 1) for each in (x, h, c))
        sides = range(len(self._reversed))
        weights = [
            [w[side], r[side], *([None] * 2 if bias is None else split(bias[side], 2))] for side in sides
        ]
        if self._mode:
            y, h, c = self._at_once(x, weights, lengths, h, c)
        else:
            own = [[None if each is None else each[side] for each in (h, c, peepholes)] for side in sides]
            results = [self._by_steps(side, x, weights[side], lengths, *own[side]) for side in sides]
            y, h, c = (
                stack(each, axis) for each, axis in zip(zip(*results, strict=True), (1, 0, 0), strict=True)
            )
        if self._batch_first:
            return y.transpose(2, 0, 1, 3), h.swapaxes(0, 1), None if c is None else c.swapaxes(0, 1)
        return y, h, c

    def _at_once(self, x: Tensor, weights: list[list[Any]], lengths: Any, h: Any, c: Any) -> Any:
        order = GATE_ORDERS[self._kind]

        def reordered(weight: Tensor | None) -> Tensor | None:
            gates = [] if weight is None else split(weight, len(order))
            return cat([gates[gate] for gate in order]) if gates else None

        options = {"mode": self._mode, "bidirectional": len(weights) == 2, "lengths": lengths, "dropout": 0.0}
        y, h, c = rnn.apply(options, x, h, c, *(reordered(each) for side in weights for each in side))
        return y.reshape(*y.shape[:2], len(weights), h.shape[2]).swapaxes(1, 2), h, c

    def _by_steps(
        self, side: int, x: Tensor, weights: list[Any], lengths: Any, h: Any, c: Any, peepholes: Any
    ) -> Any:
        w, r, w_bias, r_bias = weights
        h, c = (x._new((x.shape[1], r.shape[1])).fill(0) if each is None else each for each in (h, c))
        count, limit = len(_USUAL[self._kind]), self._clip
        gates = [
            (lambda x, activation=activation: activation(x if limit is None else x.clip(-limit, limit)))
            for activation in self._activations[side * count : (side + 1) * count]
        ]
        inputs, outputs = linear(x, w, w_bias), {}
        for time in range(len(x))[:: -1 if self._reversed[side] else 1]:
            if self._kind == "LSTM":
                last = self._activations[side * count + 2]  # the cell is not clipped
                sums = inputs[time] + linear(h, r, r_bias)
                new_h, new_c = _lstm(sums, c, peepholes, gates[0], gates[1], last)
            elif self._kind == "GRU":
                new_h, new_c = self._gru(inputs[time], h, r, r_bias, *gates), c
            else:
                new_h, new_c = gates[0](inputs[time] + linear(h, r, r_bias)), c
            if lengths is None:
                outputs[time], h, c = new_h, new_h, new_c
            else:
                live = (lengths > time)[:, None]
                outputs[time], h, c = (where(live, *pair) for pair in ((new_h, 0), (new_h, h), (new_c, c)))
        return stack([outputs[time] for time in range(len(x))]), h, c

    def _gru(self, own: Tensor, h: Tensor, r: Tensor, bias: Any, f: Run, g: Run) -> Any:
        (own_z, own_r, own_n), (z, reset, n) = split(own, 3, 1), split(linear(h, r, bias), 3, 1)
        z, reset, last = f(own_z + z), f(own_r + reset), slice(2 * h.shape[1], None)
        if self._resets_late:
            n = reset * n
        else:
            n = linear(reset * h, r[last], None if bias is None else bias[last])
        return (1 - z) * g(own_n + n) + z * h


def _lstm(sums: Tensor, c: Tensor, peepholes: Any, f: Run, g: Run, h: Run) -> tuple[Tensor, Tensor]:
    i, o, forget, new = split(sums, 4, 1)
    at_i, at_o, at_forget = (0, 0, 0) if peepholes is None else split(peepholes, 3)
    c = f(forget + at_forget * c) * c + f(i + at_i * c) * g(new)
    return f(o + at_o * c) * h(c), c


for _kind in _USUAL:
    OPERATORS[_kind] = Operator("recurrent", functools.partial(_Layer, _kind), (), False)
