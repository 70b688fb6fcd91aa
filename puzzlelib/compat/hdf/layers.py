"""The original's layers that neither PyTorch nor we have, or have in another form."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ... import modules as nn
from ...autograd.nested import tensors_in
from ...opencl import Tensor
from ...ops.public import where


class Apply(nn.Module):
    """A layer without parameters that is one Tensor operation."""

    def __init__(self, title: str, function: Callable[[Any], Any]) -> None:
        self.title, self._function = title, function

    def forward(self, x: Any) -> Any:
        return self._function(x)

    def extra_repr(self) -> str:
        return self.title


def to_list(x: Any) -> tuple[Tensor, ...]:
    return tuple(tensors_in(x))


def weighted_sum(inputs: Sequence[Tensor], axis: int) -> Tensor:
    x, weights = inputs
    return (x * weights.reshape(weights.shape + (1,) * (x.ndim - weights.ndim))).sum(axis)


class Embedder(nn.Embedding):
    """The index −1 gives zeros."""

    def forward(self, indices: Any) -> Any:
        return where((indices == -1)[..., None], 0, super().forward(where(indices == -1, 0, indices)))


class Recurrent(nn.Module):
    """Returns the outputs of all steps, or those of the last: for two directions, each one's last."""

    def __init__(self, stack: nn.RNN | nn.GRU | nn.LSTM, all_steps: bool) -> None:
        self.stack, self.all_steps = stack, all_steps

    def forward(self, x: Tensor) -> Any:
        y, hidden = self.stack(x)[0], self.stack.hidden_size
        if self.all_steps:
            return y
        return (y[-1, :, :hidden], y[0, :, hidden:]) if self.stack.bidirectional else y[-1]


class Wired(nn.Module):
    """The original's Graph, in which a node with several parents, or with slots, gets one list."""

    def __init__(
        self,
        modules: Mapping[str, nn.Module],
        parents: Mapping[str, Any],
        inputs: list[str],
        outputs: list[str],
    ) -> None:
        """`parents` is in an order to run the nodes in."""
        for name, module in modules.items():
            self.add_module(name, module)
        self._parents, self._inputs, self._outputs = parents, inputs, outputs

    def forward(self, x: Any) -> Any:
        given = dict(zip(self._inputs, [x] if len(self._inputs) == 1 else x, strict=True))
        values: dict[str, Any] = {}
        for name, parents in self._parents.items():
            if name not in given:
                parts = [
                    values[parent] if slot is None else values[parent][slot]
                    for parent, slots in parents
                    for slot in slots or [None]
                ]
                given[name] = parts[0] if len(parents) == 1 and parents[0][1] is None else tuple(parts)
            values[name] = getattr(self, name)(given.pop(name))
        outputs = tuple(values[name] for name in self._outputs)
        return outputs[0] if len(outputs) == 1 else outputs
