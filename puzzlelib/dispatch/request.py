"""A call that either provider could serve."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import kernels
from ..miopen import recurrent
from ..opencl import Tensor
from ..opencl.tuning import PROVIDER_ENDING


class Request(NamedTuple):
    ours: Callable[..., Any]
    miopen: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def key(self) -> str:
        """All that the speed depends on. Tuning tables hold it."""
        words = [
            *map(_word, self.args),
            *(f"{name}={_word(each, name)}" for name, each in sorted(self.kwargs.items())),
        ]
        return f"any {self.miopen.__name__} {self.args[0].dtype} {' '.join(words)}{PROVIDER_ENDING}"


def _word(value: Any, name: str = "") -> str:
    if name == "lengths" and value is not None:  # they change with each batch
        return "array"
    if isinstance(value, Tensor):
        return "x".join(map(str, value.shape)) or "number"
    if isinstance(value, list | tuple):
        are_flags = all(isinstance(each, bool) for each in value)
        return str(any(value)) if are_flags else f"({','.join(map(_word, value))})"
    if isinstance(value, float):
        return "number" if value else "0"
    return "array" if getattr(value, "ndim", 0) else str(value)


def rnn_backward(
    dy: Tensor, dh_n: Tensor | None, dc_n: Tensor | None, saved: Any, *, wanted: bool | Sequence[bool] = True
) -> tuple[Tensor | None, ...]:
    """Only the provider that ran forward understands what it saved."""
    backward: Any = recurrent.rnn_backward if isinstance(saved, recurrent.Saved) else kernels.rnn_backward
    return tuple(backward(dy, dh_n, dc_n, saved, wanted=wanted))
