"""Recurrent layers."""

import warnings
from typing import Any

from ..errors import ArgumentError, DTypeError
from ..kernels.launch import expect_shape, expect_tensor
from ..kernels.pointwise.random import check_probability
from ..kernels.recurrent.stack import Lengths, weight_names
from ..kernels.recurrent.steps import GATES
from ..opencl import Tensor
from ..ops.recurrent import rnn
from .arguments import count, unusual
from .module import Module
from .parameter import uniform_parameter


class _Recurrent(Module):
    _mode: str

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        self.input_size, self.hidden_size = count("input_size", input_size), count("hidden_size", hidden_size)
        self.num_layers = count("num_layers", num_layers)
        check_probability(dropout)
        if dropout and num_layers == 1:
            warnings.warn(f"dropout={dropout} acts between layers, and there is only one", stacklevel=2)
        self.bias, self.batch_first, self.bidirectional = bias, batch_first, bidirectional
        self.dropout = float(dropout)

        directions, hidden = 2 if bidirectional else 1, self.hidden_size
        self._weight_names = weight_names(self.num_layers, directions)
        for index, name in enumerate(self._weight_names):
            inputs = self.input_size if index < 4 * directions else directions * hidden
            columns = ((inputs,), (hidden,), (), ())[index % 4]
            if columns or bias:
                setattr(self, name, uniform_parameter((GATES[self._mode] * hidden, *columns), fan_in=hidden))

    def forward(self, x: Tensor, hx: Any = None, lengths: Lengths = None) -> Any:
        """`lengths` has the steps of each sample, in any order, and stands for PyTorch's packed sequences.

        Beyond them, x is ignored and the output is zero. The final states are those at each sample's end,
        where the reverse direction also starts.
        """
        y, (h,) = self._run(x, {"hx": hx}, lengths)
        return y, h

    def _run(self, x: Tensor, states: dict[str, Any], lengths: Lengths) -> tuple[Tensor, tuple[Tensor, ...]]:
        expect_tensor("the input", x)
        if x.ndim not in (2, 3):
            axes = "batch, steps" if self.batch_first else "steps, batch"
            raise ArgumentError(
                f"expected a ({axes}, features) or (steps, features) input, got shape {x.shape}"
            )
        batched = x.ndim == 3
        x = self._swapped(x) if batched else _batch_of_one(x)
        shape = len(self._weight_names) // 4, *x.shape[1 : 1 + batched], self.hidden_size
        initial: list[Tensor | None] = [None, None]
        for index, (name, state) in enumerate(states.items()):
            if state is not None:
                expect_tensor(name, state)
                expect_shape(name, state, shape)
                initial[index] = state if batched else _batch_of_one(state)

        options = {
            "mode": self._mode,
            "bidirectional": self.bidirectional,
            "lengths": lengths,
            "dropout": self.dropout if self.training else 0.0,
        }
        weights = (getattr(self, name, None) for name in self._weight_names)
        y, *final = rnn.apply(options, x, *initial, *weights)[: 1 + len(states)]
        if batched:
            return self._swapped(y), tuple(final)
        return y.reshape(y.shape[0], -1), tuple(state.reshape(shape) for state in final)

    def _swapped(self, x: Tensor) -> Tensor:
        return x.transpose(1, 0, 2) if self.batch_first else x

    def extra_repr(self) -> str:
        others = unusual(self, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False)
        return f"{self.input_size}, {self.hidden_size}{others}"


def _batch_of_one(x: Tensor) -> Tensor:
    return x.reshape(x.shape[0], 1, x.shape[1])


def checked_nonlinearity(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ArgumentError(f"nonlinearity is 'tanh' or 'relu', got {nonlinearity!r}")
    return nonlinearity


def as_pair(hx: Any) -> Any:
    """An LSTM's state."""
    if hx is not None and not (isinstance(hx, tuple | list) and len(hx) == 2):
        got = f"{len(hx)} values" if isinstance(hx, tuple | list) else f"a {type(hx).__name__}"
        raise DTypeError(f"hx must be a pair (h_0, c_0), got {got}")
    return hx or (None, None)


class RNN(_Recurrent):
    """h ← tanh or relu(x @ weight_ih.T + bias_ih + h @ weight_hh.T + bias_hh), at each step of each layer.

    (steps, batch, input_size), h_0 → (steps, batch, directions · hidden_size), h_n. A state is
    (num_layers · directions, batch, hidden_size). The batch axis may be left out everywhere.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        self._mode = self.nonlinearity = checked_nonlinearity(nonlinearity)
        super().__init__(input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional)


class GRU(_Recurrent):
    """h ← (1 − z) · n + z · h, where n = tanh(W_in x + b_in + r · (W_hn h + b_hn)) and r, z are sigmoids.

    The weights hold r, z and n in this order. Shapes are those of RNN.
    """

    _mode = "gru"


class LSTM(_Recurrent):
    """c ← f · c + i · g and h ← o · tanh(c), where i, f, o are sigmoids and g is a tanh.

    The weights hold i, f, g and o in this order. Shapes are those of RNN, and the state is a pair (h, c).
    """

    _mode = "lstm"

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
    ) -> None:
        if proj_size != 0:
            raise ArgumentError(f"projections are not supported: proj_size must be 0, got {proj_size}")
        self.proj_size = 0
        super().__init__(input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional)

    def forward(self, x: Tensor, hx: Any = None, lengths: Lengths = None) -> Any:
        h, c = as_pair(hx)
        return self._run(x, {"h_0": h, "c_0": c}, lengths)
