"""Module: a tree of layers with their parameters."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Self, TypeVar

from numpy.typing import ArrayLike, NDArray

from ..errors import ArgumentError, DTypeError
from ..opencl import Driver, Tensor, recording, to_device
from ..opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, DType, compute_dtype, is_float
from ..opencl.trace import if_work_fails
from ..opencl.transaction import on_rollback
from ..ops.movement.copies import expect_driver
from .calling import Calls, released
from .node import Node
from .parameter import Parameter, clear_gradients
from .state import Mismatch, checked_load

T = TypeVar("T")


class Module(Calls):
    """The base of all layers and nets. Attributes that are Parameters or Modules belong to it.

    A subclass writes only `forward`, in plain Python over modules and Tensor operations.
    """

    _stays_wide = False  # whether its Tensors are float32 beside half inputs

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)  # so that nothing depends on a call of super().__init__()
        vars(module).update(training=True, _buffers={}, _pre_hooks={}, _forward_hooks={}, _backward_hooks={})
        return module

    training: bool
    _buffers: dict[str, bool]  # whether each is stored

    def __init__(self) -> None:
        pass

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(vars(self).get(name), Parameter) and not isinstance(value, Parameter | None):
            raise DTypeError(f"{name} is a Parameter, and a {type(value).__name__} would not be trained")
        if name in self._buffers and not isinstance(value, Tensor | None):
            raise DTypeError(f"{name} is a buffer, and a {type(value).__name__} would not be stored")
        if name in self._buffers and value is not None:
            value = released(value)
            value._storage.is_module_state = True
        if recording.state.interceptors.members:
            own = vars(self)
            undo = partial(own.__setitem__, name, own[name]) if name in own else partial(own.pop, name, None)
            # A value that never gets computed must not replace the old one.
            if_work_fails((id(own), name), undo)
            if name in own and (name in self._buffers or isinstance(own[name], Parameter)):
                on_rollback((id(own), name), undo)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_latest", "_turn")}

    # The tree

    def add_module(self, name: str, module: Module) -> None:
        if not isinstance(module, Module):
            raise DTypeError(f"{name!r} must be a Module, got {module!r}")
        setattr(self, _checked_name(name), module)

    def register_buffer(self, name: str, tensor: Tensor | ArrayLike | None, persistent: bool = True) -> None:
        """Add a Tensor that is not trained, but moves with the module and, if `persistent`, is stored."""
        value = None if tensor is None else to_device(tensor)
        setattr(self, _checked_name(name), value)
        if value is not None:
            value._storage.is_module_state = True
        self._buffers[name] = persistent

    def node(self, *parents: Any, name: str | None = None) -> Node:
        """A call of this module in a Graph. A parent is a node, or (node, slot) for one of its outputs."""
        return Node(self, parents, name)

    def _own_attributes(self, kind: type[T]) -> Iterator[tuple[str, T]]:
        return ((name, value) for name, value in vars(self).items() if isinstance(value, kind))

    def _walk_modules(self, path: str = "") -> Iterator[tuple[str, Module]]:
        """Every module under every name that it has."""
        yield path, self
        for name, child in self._own_attributes(Module):
            yield from child._walk_modules(_join(path, name))

    def named_modules(self) -> Iterator[tuple[str, Module]]:
        """This module and all below it, each once."""
        return _unique(self._walk_modules())

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return _unique(self._own_attributes(Module))

    def named_parameters(self) -> Iterator[tuple[str, Parameter]]:
        """Each Parameter once, even if layers share it."""
        return _unique(
            (_join(path, name), p)
            for path, m in self._walk_modules()
            for name, p in m._own_attributes(Parameter)
        )

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        return _unique(
            (_join(path, name), t)
            for path, m in self._walk_modules()
            for name, t in m._own_attributes(Tensor)
            if name in m._buffers
        )

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def children(self) -> Iterator[Module]:
        return (module for _, module in self.named_children())

    def parameters(self) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters())

    def buffers(self) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers())

    def apply(self, function: Callable[[Module], object]) -> Self:
        """Call `function` on every module, children first."""
        for child in self.children():
            child.apply(function)
        function(self)
        return self

    # State

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze all Parameters, or let them train again."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_gradients(self.parameters(), set_to_none)

    def to(self, driver: Driver) -> Self:
        """Move Parameters, gradients and buffers in place, so that an optimizer made earlier still works."""
        expect_driver(driver)
        tensors = [*self.parameters(), *self.buffers()]
        tensors += [tensor.grad for tensor in tensors if tensor.grad is not None]
        copies = [tensor.detach().to(driver) for tensor in tensors]  # first, in case the memory runs out
        for tensor, copy in zip(tensors, copies, strict=True):
            if tensor.driver is not driver:
                tensor._take_over(copy)
        return self

    def half(self) -> Self:
        """Convert float Parameters and buffers in place, for inference. Norms and costs keep float32."""
        return self._convert(FLOAT16)

    def bfloat16(self) -> Self:
        """As `half`, to bfloat16."""
        return self._convert(BFLOAT16)

    def float(self) -> Self:
        """Convert float Parameters and buffers to float32, in place."""
        return self._convert(FLOAT32)

    def double(self) -> Self:
        """Convert float Parameters and buffers to float64, in place."""
        return self._convert(FLOAT64)

    def _convert(self, dtype: DType) -> Self:
        wanted: dict[Tensor, DType] = {}
        for module in self.modules():
            for name, tensor in module._own_attributes(Tensor):
                if is_float(tensor.dtype) and (isinstance(tensor, Parameter) or name in module._buffers):
                    own = compute_dtype(dtype) if module._stays_wide else dtype
                    wanted |= {each: own for each in (tensor, tensor.grad) if each is not None}
        # All first, in case the memory runs out.
        copies = [(each, each.detach().astype(own)) for each, own in wanted.items() if each.dtype != own]
        for tensor, copy in copies:
            tensor._take_over(copy)
        return self

    def _stored_tensors(self) -> dict[str, Tensor]:
        stored: dict[str, Tensor] = {}
        for path, module in self._walk_modules():
            buffers = ((name, t) for name, t in module._own_attributes(Tensor) if module._buffers.get(name))
            stored.update(
                (_join(path, name), t) for name, t in (*module._own_attributes(Parameter), *buffers)
            )
        return stored

    def state_dict(self) -> dict[str, NDArray[Any]]:
        """Host copies of the Parameters and buffers, under PyTorch's keys."""
        return {key: tensor.get() for key, tensor in self._stored_tensors().items()}

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> Mismatch:
        """Copy arrays in. If a shape differs or, with `strict`, a key does, nothing is changed.

        A tied weight needs only one of its keys, and different arrays for it are refused.
        """
        return checked_load(self._stored_tensors(), state_dict, strict)()

    # Text

    def extra_repr(self) -> str:
        """The arguments that `print(net)` shows for this module."""
        return ""

    def __repr__(self) -> str:
        lines = [f"({name}): {child!r}" for name, child in self._own_attributes(Module)]
        if not lines:
            return f"{type(self).__name__}({self.extra_repr()})"
        body = "\n".join(filter(None, (self.extra_repr(), *lines)))
        return f"{type(self).__name__}(\n{textwrap.indent(body, '  ')}\n)"


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _unique(named: Iterator[tuple[str, T]]) -> Iterator[tuple[str, T]]:
    seen = set()
    for name, value in named:
        if id(value) not in seen:
            seen.add(id(value))
            yield name, value


def _checked_name(name: str) -> str:
    if not isinstance(name, str) or not name or "." in name or name in (*dir(Module), "forward", "training"):
        raise ArgumentError(f"{name!r} cannot name a part of a module: it is empty, has a dot or is taken")
    return name
