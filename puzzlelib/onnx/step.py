"""One node of an imported graph, ready to run."""

import enum
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from ..opencl.dtypes import DType
from .operators.node import Run

# The condition of each If around a step, from the outermost in, with the value that leads to the step.
Conditions: TypeAlias = tuple[tuple[str, bool], ...]


class Precision(enum.Enum):
    OF_INPUTS = enum.auto()
    WIDE = enum.auto()  # float32 in place of half
    OF_LAYERS = enum.auto()  # a product with a weight: half in a half net, and in mixed precision


class Step(NamedTuple):
    kind: str
    label: str
    run: Run
    inputs: tuple[str, ...]  # "" for one that is left out
    outputs: tuple[str, ...]
    settings: Sequence[int]
    on_host: bool
    dtype: DType  # of its first output, in the file
    is_composite: bool
    spent: list[str]  # what no later step reads
    conditions: Conditions
    precision: Precision = Precision.OF_INPUTS

    @property
    def data(self) -> list[str]:
        return [name for index, name in enumerate(self.inputs) if name and index not in self.settings]
