"""Modules that hold other modules, or Parameters."""

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self, overload

from ..errors import ArgumentError, DTypeError, OutOfRangeError
from ..kernels.launch import expect_tensor
from ..opencl import Tensor
from ..opencl.shapes import as_integers
from .arguments import several
from .module import Module
from .parameter import Parameter


def _place(index: int, length: int, what: str) -> int:
    (index,) = as_integers([index], "an index")
    if not -length <= index < length:
        raise OutOfRangeError(f"index {index} is out of range for {length} {what}")
    return index % length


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
        return list(self._own_attributes(Module))[_place(index, len(self), "modules")]

    def _part(self, modules: dict[str, Module]) -> "ModuleList":
        return ModuleList(modules.values())


class _MissingKeyError(ArgumentError, KeyError):
    __str__ = Exception.__str__  # KeyError's adds quotes


class ModuleDict(Module):
    """A dict whose modules are trained and stored with their owner. It keeps the order of insertion.

    A key is a string without a dot that names no method or attribute, such as "keys" or "train".
    """

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None) -> None:
        self.update(() if modules is None else modules)

    def update(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]]) -> None:
        """Add or replace the entries of a dict, of a ModuleDict or of a list of pairs."""
        entries: Any = modules.items() if isinstance(modules, Mapping | ModuleDict) else modules
        for entry in list(entries) if isinstance(entries, Iterable) else [entries]:
            if not (isinstance(entry, tuple | list) and len(entry) == 2):
                raise DTypeError(f"expected a dict or pairs of a name and a module, got {entry!r}")
            self[entry[0]] = entry[1]

    def __getitem__(self, key: str) -> Module:
        if not isinstance(module := vars(self).get(key), Module):
            raise _MissingKeyError(f"there is no module {key!r} among {list(self)}")
        return module

    def __setitem__(self, key: str, module: Module) -> None:
        if isinstance(key, str) and key not in self and hasattr(self, key):
            raise ArgumentError(f"{key!r} cannot be a key, since a ModuleDict has an attribute of that name")
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and isinstance(vars(self).get(key), Module)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self.keys())

    def keys(self) -> KeysView[str]:
        return dict(self._own_attributes(Module)).keys()

    def values(self) -> ValuesView[Module]:
        return dict(self._own_attributes(Module)).values()

    def items(self) -> ItemsView[str, Module]:
        return dict(self._own_attributes(Module)).items()

    def pop(self, key: str) -> Module:
        module = self[key]
        delattr(self, key)
        return module

    def clear(self) -> None:
        for key in self:
            delattr(self, key)


class ParameterList(Module):
    """A list whose Parameters are trained and stored with their owner. A Tensor becomes a Parameter."""

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        self.extend(() if values is None else values)

    def append(self, value: Tensor) -> Self:
        self._put(len(self), value)
        return self

    def extend(self, values: Iterable[Tensor]) -> Self:
        if isinstance(values, Tensor) or not isinstance(values, Iterable):
            raise DTypeError(f"expected a list of Parameters, got a {type(values).__name__}")
        for value in list(values):
            self.append(value)
        return self

    def __iadd__(self, values: Iterable[Tensor]) -> Self:
        return self.extend(values)

    def __iter__(self) -> Iterator[Parameter]:
        return iter([parameter for name, parameter in self._own_attributes(Parameter) if name.isdigit()])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    @overload
    def __getitem__(self, index: int) -> Parameter: ...
    @overload
    def __getitem__(self, index: slice) -> "ParameterList": ...
    def __getitem__(self, index: int | slice) -> "Parameter | ParameterList":
        parameters = list(iter(self))
        if isinstance(index, slice):
            return ParameterList(parameters[index])
        return parameters[_place(index, len(parameters), "parameters")]

    def __setitem__(self, index: int, value: Tensor) -> None:
        self._put(_place(index, len(self), "parameters"), value)

    def _put(self, place: int, value: Tensor) -> None:
        expect_tensor("each entry", value)
        setattr(self, str(place), value if isinstance(value, Parameter) else Parameter(value))

    def extra_repr(self) -> str:
        return ", ".join(str(parameter.shape) for parameter in self)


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
