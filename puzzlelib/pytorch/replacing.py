"""Putting functions and classes of ours in the place of PyTorch's."""

import functools
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

_SUBCLASSABLE = 1 << 10  # Py_TPFLAGS_BASETYPE


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], Any]:
    """Decorates what is called instead of `owner.name`. Its first argument is what was there."""

    def replace(function: Callable[..., Any]) -> Any:
        original = getattr(owner, name)

        @functools.wraps(original)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            return function(original, *args, **kwargs)

        setattr(owner, name, replacement)
        return function

    return replace


def look_alike(original: Any, make: Callable[..., Any]) -> Any:
    """For a class of an extension, which cannot be changed: one whose calls go to `make`, and that passes
    for the original in `isinstance`, `issubclass`, `==` and as a base."""
    base: Any = type(original)

    def meaning(cls: Any) -> Any:
        return original if cls is result else cls

    class Kind(base):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return (make if cls is result else super().__call__)(*args, **kwargs)

        def __instancecheck__(cls, value: Any) -> bool:
            return bool(base.__instancecheck__(meaning(cls), value))

        def __subclasscheck__(cls, other: Any) -> bool:
            return bool(base.__subclasscheck__(meaning(cls), other))

        def __eq__(cls, other: object) -> bool:
            return meaning(cls) is meaning(other)

        def __hash__(cls) -> int:
            return type.__hash__(meaning(cls))

    result = None
    bases = (original,) if original.__flags__ & _SUBCLASSABLE else ()
    module = original.__module__.removesuffix("._C")  # where pickle finds it
    result = Kind(original.__name__, bases, {"__module__": module, "__doc__": original.__doc__})
    return result


def after_import(name: str, change: Callable[[ModuleType], None]) -> None:
    """At once, or whenever the program imports that module."""

    class Finder:
        def find_spec(self, wanted: str, *where: Any) -> Any:
            spec: Any = PathFinder.find_spec(wanted, *where) if wanted == name else None
            if spec:

                @around(spec.loader, "exec_module")
                def _(original: Any, module: ModuleType) -> None:
                    original(module)
                    change(module)

            return spec

    if name in sys.modules:
        change(sys.modules[name])
    else:
        sys.meta_path.insert(0, Finder())
