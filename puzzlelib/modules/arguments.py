"""Checks of arguments and inputs that layers share."""

from collections.abc import Sequence
from typing import Any

from ..functional.arguments import count as count


def several(inputs: tuple[Any, ...]) -> Sequence[Any]:
    """Inputs that came as separate arguments, or as one tuple or list."""
    return inputs[0] if len(inputs) == 1 and isinstance(inputs[0], tuple | list) else inputs


def unusual(module: object, **defaults: Any) -> str:
    """For extra_repr: those attributes that differ from their defaults."""
    values = ((name, getattr(module, name)) for name in defaults)
    return "".join(f", {name}={value}" for name, value in values if value != defaults[name])
