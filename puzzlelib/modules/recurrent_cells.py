"""One step of a recurrent layer, for a loop that the caller writes. It runs on the kernels of the layers."""

from typing import Any

from ..errors import ArgumentError
from ..kernels.launch import expect_shape, expect_tensor
from ..kernels.recurrent.steps import GATES
from ..opencl import Tensor
from ..ops.recurrent import rnn
from .arguments import count, unusual
from .module import Module
from .parameter import uniform_parameter
from .recurrent import as_pair, checked_nonlinearity


class _Cell(Module):
    _mode: str

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True) -> None:
        self.input_size, self.hidden_size = count("input_size", input_size), count("hidden_size", hidden_size)
        self.bias, hidden = bias, self.hidden_size
        rows = GATES[self._mode] * hidden
        self.weight_ih = uniform_parameter((rows, self.input_size), fan_in=hidden)
        self.weight_hh = uniform_parameter((rows, hidden), fan_in=hidden)
        self.bias_ih, self.bias_hh = (
            uniform_parameter((rows,), fan_in=hidden) if bias else None for _ in "ih"
        )

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        return self._step(input, {"hx": hx})[0]

    def _step(self, x: Tensor, states: dict[str, Any]) -> tuple[Tensor, ...]:
        expect_tensor("the input", x)
        if x.ndim not in (1, 2):
            raise ArgumentError(f"expected a (batch, features) or (features,) input, got shape {x.shape}")
        shape, batch = (*x.shape[:-1], self.hidden_size), x.shape[0] if x.ndim == 2 else 1
        initial: list[Tensor | None] = [None, None]
        for index, (name, state) in enumerate(states.items()):
            if state is not None:
                expect_tensor(name, state)
                expect_shape(name, state, shape)
                initial[index] = state.reshape(1, batch, self.hidden_size)
        options = {"mode": self._mode, "bidirectional": False, "lengths": None, "dropout": 0.0}
        weights = self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh
        # The output is the new h. As the final state, its gradient would need zeros for the output's.
        y, _, c = rnn.apply(options, x.reshape(1, batch, x.shape[-1]), *initial, *weights)
        return tuple([state.reshape(shape) for state in (y, c)[: len(states)]])

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}{unusual(self, bias=True)}"


class RNNCell(_Cell):
    """One step of RNN: (batch, input_size), h → the new h, which is (batch, hidden_size).

    The batch axis may be left out, and a missing state is zeros.
    """

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, nonlinearity: str = "tanh"
    ) -> None:
        self._mode = self.nonlinearity = checked_nonlinearity(nonlinearity)
        super().__init__(input_size, hidden_size, bias)

    def extra_repr(self) -> str:
        return super().extra_repr() + unusual(self, nonlinearity="tanh")


class GRUCell(_Cell):
    """One step of GRU, with the shapes of RNNCell."""

    _mode = "gru"


class LSTMCell(_Cell):
    """One step of LSTM, with the shapes of RNNCell. The state and the result are a pair (h, c)."""

    _mode = "lstm"

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        h, c = as_pair(hx)
        return self._step(input, {"h_0": h, "c_0": c})
