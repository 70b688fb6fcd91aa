"""Modules that hold other modules."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, overload

from ..errors import ArgumentError, OutOfRangeError
from ..opencl.shapes import as_integers
from .arguments import several
from .module import Module


class ModuleList(Module):
    """A list whose modules are trained and stored with their owner, which those of a plain list are not."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(modules or ())

    def append(self, module: Module) -> Self:
        number = len(self)
        while str(number) in vars(self):  # a slice of a Sequential keeps its names
            number += 1
        self.add_module(str(number), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        for module in modules:
            self.append(module)
        return self

    def __iter__(self) -> Iterator[Module]:
        return iter([module for _, module in self._own_attributes(Module)])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    @overload
    def __getitem__(self, index: int) -> Module: ...
    @overload
    def __getitem__(self, index: slice) -> "ModuleList": ...
    def __getitem__(self, index: int | slice) -> Module:
        if isinstance(index, slice):
            return self._part(dict(list(self._own_attributes(Module))[index]))
        return self._at(index)[1]

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._at(index)[0], module)

    def _at(self, index: int) -> tuple[str, Module]:
        (index,) = as_integers([index], "an index")
        if not -len(self) <= index < len(self):
            raise OutOfRangeError(f"index {index} is out of range for {len(self)} modules")
        return list(self._own_attributes(Module))[index]

    def _part(self, modules: dict[str, Module]) -> "ModuleList":
        return ModuleList(modules.values())


class _Runnable(ModuleList):
    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            self.extend(modules)  # type: ignore[arg-type]


class Sequential(_Runnable):
    """Calls its modules in order, each on the output of the one before. A dict gives them names."""

    def forward(self, x: Any) -> Any:
        for module in self:
            x = module(x)
        return x

    def _part(self, modules: dict[str, Module]) -> "Sequential":
        return Sequential(modules)


class Parallel(_Runnable):
    """Gives input i to module i, and returns a tuple of their outputs. A dict gives the modules names."""

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        parts = several(inputs)
        if len(parts) != len(self):
            raise ArgumentError(f"expected {len(self)} inputs, one for each module, got {len(parts)}")
        return tuple(module(x) for module, x in zip(self, parts, strict=True))

    def _part(self, modules: dict[str, Module]) -> "Parallel":
        return Parallel(modules)


class Identity(Module):
    """Returns its input, for a place where a layer is left out."""

    def forward(self, x: Any) -> Any:
        return x
