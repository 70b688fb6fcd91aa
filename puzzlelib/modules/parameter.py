"""Parameter, and the initial values of layers' parameters."""

import math
from collections.abc import Callable, Iterable

from numpy.typing import ArrayLike

from ..kernels import fill_uniform
from ..opencl import Shape, Tensor, empty, to_device
from .hooks import Handle


class Parameter(Tensor):
    """A Tensor that a Module trains. Made from a Tensor, it shares that Tensor's memory."""

    __slots__ = ()

    def __init__(self, data: Tensor | ArrayLike, requires_grad: bool = True) -> None:
        tensor = to_device(data)
        self._set_up(tensor.driver, tensor._storage, tensor._offset, tensor.shape, tensor.dtype)
        self.requires_grad, self._storage.is_module_state = requires_grad, True

    def register_post_accumulate_grad_hook(self, hook: Callable[["Parameter"], None]) -> Handle:
        """Call `hook(parameter)` once in each backward pass, as soon as `grad` is complete."""
        if self._hooks is None:
            self._hooks = {}
        return Handle(self._hooks, hook)


def clear_gradients(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    for parameter in parameters:
        if set_to_none:
            parameter.grad = None
        elif parameter.grad is not None:
            parameter.grad.fill(0)


def uniform_parameter(shape: Shape, fan_in: int) -> Parameter:
    return Parameter(fill_uniform(empty(shape), *initial_range(fan_in)))


def initial_range(fan_in: int) -> tuple[float, float]:
    """PyTorch's default for weights and biases: uniform within ±1 / sqrt(fan_in)."""
    bound = 1 / math.sqrt(fan_in) if fan_in else 0
    return -bound, bound
