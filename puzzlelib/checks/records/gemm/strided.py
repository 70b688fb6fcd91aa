"""Matrix products of operands at any strides."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from ....errors import ArgumentError
from ....opencl import Tensor
from ....opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32
from ....opencl.shapes import Shape
from ....opencl.views import View
from ...record import Array, Case, Check, Host, normal
from .matmul import CHECKS as PRODUCTS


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


CHECKS = [
    dataclasses.replace(
        with_strides(PRODUCTS[0]),
        samples=[
            # No axis is contiguous, and then both fast axes are, with leading dimensions below 0.
            strided_case(Strided((35, 21), (-50, 2)), Strided((21, 37), (-80, -1))),
            strided_case(Strided((2, 3, 9, 20), (600, 20, -60, 1)), Strided((3, 20, 8), (-1, -11, 1))),
            # Rows that take two strides, and a matrix that is one column many times.
            strided_case(Strided((3, 5, 24), (-200, 30, 1)), Strided((24, 7), (1, 0))),
            strided_case(Strided((1, 301), (0, -3)), Strided((301, 70), (-71, 1))),
            strided_case(Strided((2, 1030), (0, 2)), Strided((1030, 3), (-2, 2100))),  # with split-K
            strided_case(Strided((5, 0), (9, 2)), Strided((0, 3), (8, 2))),
        ],
        scaled=lambda n: strided_case(*[Strided((16 * n, 16 * n), (32 * n, 2))] * 2),
        dtypes=(FLOAT32, FLOAT16, BFLOAT16),
    )
]
