"""Checking what a schedule is given."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

from ...errors import ArgumentError, DTypeError
from ...modules.arguments import count
from ..optimizer import Group, Optimizer


def groups_of(optimizer: Optimizer) -> list[Group]:
    if not isinstance(optimizer, Optimizer):
        raise DTypeError(f"a scheduler takes an optimizer, got a {type(optimizer).__name__}")
    return optimizer.param_groups


def expect_resumed(groups: list[Group], name: str) -> None:
    if not all(name in group for group in groups):
        raise ArgumentError(
            f"to resume from a last_epoch, each group needs its {name}: load the optimizer's state"
        )


def per_group(name: str, given: Any, optimizer: Optimizer) -> list[Any]:
    groups = len(groups_of(optimizer))
    values = list(given) if isinstance(given, list | tuple) else [given] * groups
    if len(values) != groups:
        raise ArgumentError(f"{name} needs one value for each of {groups} groups, got {len(values)}")
    return values


def number(name: str, value: float, most: float = math.inf, positive: bool = False) -> float:
    if not isinstance(value, Real):
        raise DTypeError(f"{name} must be a number, got {value!r}")
    if not 0 <= value <= most or (positive and value == 0):
        limit = f" and at most {most}" if most < math.inf else ""
        raise ArgumentError(f"{name} must be {'above 0' if positive else '0 or more'}{limit}, got {value}")
    return float(value)


def steps_in(milestones: Iterable[int]) -> list[int]:
    if not isinstance(milestones, Iterable):
        raise DTypeError(f"milestones are a list of steps, got {milestones!r}")
    return [count("a milestone", each, least=0) for each in milestones]
