"""The original's MIOpenRnn. The flat `w` has MIOpen's layout."""

import enum
import math
from typing import Any

from .. import dispatch, kernels
from ..errors import GradientError
from ..miopen.recurrent import Layout
from ..opencl import Tensor, zeros
from .arrays import adapter, into

RNNMode = enum.Enum("RNNMode", "relu tanh lstm gru")
DirectionMode = enum.Enum("DirectionMode", "uni bi")

_LETTERS = {"relu": "i", "tanh": "i", "lstm": "ifco", "gru": "rih"}  # of the gates, in our order
_KINDS = "w", "r", "bw", "br"

Params = dict[int, dict[str, Tensor]]


class _Reserve:
    """What forward leaves for the backward pass, and that for `backwardParamsRnn`."""

    def __init__(self, saved: Any) -> None:
        self.saved, self.gradients = saved, list[Any]()


def _weights(layout: Layout, w: Tensor) -> list[Any]:
    return layout.unpack(w, [True] * 4 * layout.layers * layout.directions)


@adapter
def createRnn(
    insize: int,
    hsize: int,
    layers: int = 1,
    mode: RNNMode = RNNMode.lstm,
    direction: DirectionMode = DirectionMode.uni,
) -> tuple[Layout, Tensor, Params]:
    layout = Layout(
        mode.name, layers, 2 if DirectionMode(direction) is DirectionMode.bi else 1, insize, hsize
    )
    w = zeros(sum(math.prod(layout.shape_of(index)) for index in range(4 * layers * layout.directions)))
    return layout, *acquireRnnParams(layout, w)


@adapter
def acquireRnnParams(descRnn: Layout, w: Tensor) -> tuple[Tensor, Params]:
    """Copies, which `updateRnnParams` writes back."""
    params: Params = {}
    for index, weight in enumerate(_weights(descRnn, w)):
        letters = _LETTERS[descRnn.mode]
        gates = kernels.split(weight, [descRnn.hidden] * len(letters))
        params.setdefault(index // 4, {}).update(
            zip((_KINDS[index % 4] + each for each in letters), gates, strict=True)
        )
    return w, params


@adapter
def updateRnnParams(descRnn: Layout, w: Tensor, params: Params) -> None:
    letters, layers = _LETTERS[descRnn.mode], range(descRnn.layers * descRnn.directions)
    weights = [
        kernels.concatenate([params[n][kind + each] for each in letters]) for n in layers for kind in _KINDS
    ]
    into(w, descRnn.pack(weights))


def destroyRnn(descRnn: Layout) -> None:
    """A description holds nothing that must be freed."""


@adapter
def forwardRnn(
    data: Tensor,
    w: Tensor,
    descRnn: Layout,
    inithidden: Tensor | None = None,
    initcells: Tensor | None = None,
    test: bool = False,
) -> Any:
    how: Any = {"mode": descRnn.mode, "bidirectional": descRnn.directions == 2, "wanted": not test}
    y, _, _, saved = dispatch.rnn(data, inithidden, initcells, *_weights(descRnn, w), **how)
    return y if test else (y, _Reserve(saved))


@adapter
def backwardDataRnn(
    grad: Tensor,
    outdata: Tensor,
    w: Tensor,
    trainReserve: _Reserve,
    descRnn: Layout,
    inithidden: Tensor | None = None,
    initcells: Tensor | None = None,
) -> tuple[Any, ...]:
    dx, dh, dc, *trainReserve.gradients = dispatch.rnn_backward(grad, None, None, trainReserve.saved)
    of_states = (each for each, state in ((dh, inithidden), (dc, initcells)) if state is not None)
    return dx, trainReserve, *of_states


@adapter
def backwardParamsRnn(
    data: Tensor,
    outdata: Tensor,
    w: Tensor,
    trainReserve: _Reserve,
    descRnn: Layout,
    inithidden: Tensor | None = None,
) -> Tensor:
    if not trainReserve.gradients:
        raise GradientError("backwardParamsRnn comes after backwardDataRnn")
    return descRnn.pack(trainReserve.gradients)
