"""Cases whose operands are Views."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from ..errors import ArgumentError
from ..opencl import Shape, Tensor, View
from .record import Array, Case, Check, Host, normal


class Strided(NamedTuple):
    """An operand within a flat array that just covers it."""

    shape: Shape
    strides: tuple[int, ...]

    def reach(self, sign: int) -> int:
        """How far its elements lie above (1) or below (-1) the first."""
        axes = zip(self.shape, self.strides, strict=True)
        return sum(max(size - 1, 0) * max(sign * stride, 0) for size, stride in axes)

    def memory(self) -> Array:
        return normal(0 if 0 in self.shape else self.reach(-1) + 1 + self.reach(1))

    def within(self, memory: Tensor | Host | Array) -> Any:
        if memory.shape != self.memory().shape:
            raise ArgumentError(f"{self} does not fit an array of shape {memory.shape}")
        if isinstance(memory, Array):
            return normal(*self.shape)
        if isinstance(memory, Tensor):
            return View(memory._view((0,), self.reach(-1)), *self)
        strides = [stride * memory.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(memory[self.reach(-1) :], self.shape, strides)


def strided_case(*args: Any, **kwargs: Any) -> Case:
    """For a record from `with_strides`. Positional arguments may be Strided."""
    layouts = {index: each for index, each in enumerate(args) if isinstance(each, Strided)}
    return Case(*Case(*args).map(Strided.memory, Strided).args, layouts=layouts, **kwargs)


def with_strides(check: Check) -> Check:
    def adapted(function: Any) -> Any:
        def call(*args: Any, layouts: dict[int, Strided], **kwargs: Any) -> Any:
            operands = [layouts[i].within(each) if i in layouts else each for i, each in enumerate(args)]
            return function(*operands, **kwargs)

        return call

    functions = {name: adapted(getattr(check, name)) for name in ("run", "reference", "flops")}
    return dataclasses.replace(check, name=f"strided_{check.name}", bad=(), **functions)
