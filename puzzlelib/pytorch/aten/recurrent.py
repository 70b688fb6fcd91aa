"""Whole stacks of recurrent layers. What our kernels do not take, PyTorch runs step by step on the cells."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ...kernels.movement.indices import IndexRule
from ...opencl import INT32, Tensor, to_device
from ...ops.movement.gathering import take
from ...ops.movement.scattering import scatter_rows
from ...ops.recurrent import rnn
from ..autocast import casting, narrow
from ..bridge import is_transformed, recorded
from ..device import KEY, NAME
from ..memory import Declined, our_dtype
from ..registry import ATEN
from .packing import are_counts, presence

_MODES = {"lstm": "lstm", "gru": "gru", "rnn_tanh": "tanh", "rnn_relu": "relu"}


def _on_padded(options: dict[str, Any], *tensors: Any) -> list[Tensor]:
    return [each for each in rnn.apply(options, *tensors) if each is not None]


def _on_packed(options: dict[str, Any], is_present: NDArray[Any], data: Tensor, *others: Any) -> list[Tensor]:
    """`is_present` is (steps, batch), and `data` has a row for each True."""
    rows = to_device(np.flatnonzero(is_present), INT32)
    x = scatter_rows(data, rows, is_present.size, True).reshape(*is_present.shape, data.shape[1])
    y, *states = _on_padded(options | {"lengths": is_present.sum(0)}, x, *others)
    return [take(y.reshape(is_present.size, -1), 0, rows, IndexRule(is_present.size, distinct=True)), *states]


def _operands(
    mode: str, x: Any, hx: Any, parameters: Sequence[Any], has_biases: bool, chains: int
) -> list[Any] | None:
    """As `rnn` takes them. None leaves the call to PyTorch, and to its checks."""
    states, each_has = list(hx) if mode == "lstm" else [hx], 4 if has_biases else 2
    tensors = [x, *states, *parameters]
    if not torch.backends.cudnn.enabled or is_transformed(tensors):
        return None
    if len(parameters) != chains * each_has or len(states) != 1 + (mode == "lstm"):  # as with a projection
        return None
    if not all(each.device.type == NAME and each.dtype == x.dtype and each.numel() for each in tensors):
        return None
    try:
        our_dtype(x.dtype)
    except Declined:
        return None
    operands = [x, *states, None][:3]
    for first in range(0, len(parameters), each_has):
        operands += [*parameters[first : first + each_has], None, None][:4]
    return operands


def _options(mode: str, dropout: float, train: bool, bidirectional: bool) -> dict[str, Any]:
    return {"mode": mode, "bidirectional": bidirectional, "lengths": None, "dropout": dropout * train}


def _step_by_step(op: Any, *args: Any) -> Any:
    return op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args)


def _padded(op: Any, mode: str, *args: Any) -> Any:
    x, hx, parameters, has_biases, layers, dropout, train, bidirectional, batch_first = args
    operands = _operands(mode, x, hx, parameters, has_biases, layers * (1 + bidirectional))
    if operands is None:
        return _step_by_step(op, *args)
    function = functools.partial(_on_padded, _options(mode, dropout, train, bidirectional))
    y, *states = recorded(function, x.transpose(0, 1) if batch_first else x, *operands[1:])
    return y.transpose(0, 1) if batch_first else y, *states


def _packed(op: Any, mode: str, *args: Any) -> Any:
    data, batch_sizes, hx, parameters, has_biases, layers, dropout, train, bidirectional = args
    operands = _operands(mode, data, hx, parameters, has_biases, layers * (1 + bidirectional))
    if operands is None:
        return _step_by_step(op, *args)
    if not are_counts(batch_sizes) or data.shape[:-1] != (batch_sizes.sum(),):
        raise RuntimeError(
            f"batch_sizes must never rise, and add up to the rows of the data, which is {list(data.shape)}; "
            f"got {batch_sizes}"
        )
    options = _options(mode, dropout, train, bidirectional)
    return recorded(functools.partial(_on_packed, options, presence(batch_sizes).numpy()), *operands)


for _name, _mode in _MODES.items():
    _packet = getattr(torch.ops.aten, _name)
    for _op, _kernel in (_packet.input, _padded), (_packet.data, _packed):
        for _key in KEY, f"Autograd{KEY}":
            ATEN.impl(_op, functools.partial(_kernel, _op, _mode), _key)
        ATEN.impl(_op, casting(_op, narrow), f"Autocast{KEY}")
