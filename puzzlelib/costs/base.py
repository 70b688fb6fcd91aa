"""What costs share: their arguments, and how they reduce."""

from collections.abc import Sequence
from typing import Any

from ..autograd.nested import map_tensors
from ..autograd.precision import autocast_dtype, widened
from ..errors import ArgumentError
from ..functional.targets import Values
from ..kernels.launch import one_of
from ..kernels.losses.arguments import REDUCTIONS
from ..modules import Module
from ..opencl import FLOAT32, FLOAT64, Tensor, to_device


class Cost(Module):
    _reductions: tuple[str, ...] = REDUCTIONS
    _stays_wide = True
    _takes_host_targets = True  # so the Trainer leaves their upload, and the check before it, to `forward`

    def __init__(self, *, reduction: str = "mean") -> None:
        self.reduction = one_of("reduction", reduction, self._reductions)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """In mixed precision it computes in float32, to which its targets are then converted too."""
        if autocast_dtype() is not None:
            args, kwargs = map_tensors(widened, (args, kwargs))
        return super().__call__(*args, **kwargs)

    def _register_weight(self, name: str, value: Values | None) -> None:
        """It is float32 unless it comes as a float64 Tensor, since not every device has those."""
        dtype = FLOAT64 if isinstance(value, Tensor) and value.dtype == FLOAT64 else FLOAT32
        self.register_buffer(name, None if value is None else to_device(value, dtype).detach())


def spread(inputs: tuple[Any, ...], names: Sequence[str]) -> tuple[Any, ...]:
    """A cost's inputs, of which the first may be a tuple of a net's outputs, as the Trainer passes them."""
    if inputs and isinstance(inputs[0], tuple | list):
        inputs = (*inputs[0], *inputs[1:])
    if len(inputs) != len(names):
        raise ArgumentError(f"expected the inputs ({', '.join(names)}), got {len(inputs)}")
    return inputs
