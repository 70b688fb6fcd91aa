"""What an operator is written against.

An operator is a builder: it reads a Node's attributes, refuses what it cannot do, and returns the function
that runs it. That function gets Tensors, and None for an input that is left out. Where a builder would only
pass attributes on, `plain` makes it from the function. That of an operator without inputs gets the Driver.

Sizes, axes and whatever else follows from constants and shapes alone stay on the host, as arrays.
"""

import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from ...opencl import DType, Tensor, compute_dtype, is_float
from ...ops.public import where
from ..reading import Unsupported

Run: TypeAlias = Callable[..., Any]
Value: TypeAlias = Any  # a Tensor, or an array on the host


@dataclass
class Node:
    opset: int
    attributes: dict[str, Any]
    inputs: list[DType | None]  # None for one that is left out
    outputs: list[bool]  # whether each is asked for
    on_host: bool
    known: list[NDArray[Any] | None]  # the inputs that are small constants
    dtypes: list[DType | None] = field(default_factory=list)  # of the outputs, unless the first input's
    is_composite: bool = False  # in this form, a layer is several operations, and so runs in float32

    def get(self, name: str, default: Any = None, among: Collection[Any] | None = None) -> Any:
        """An attribute that no builder asks for is refused, so none is ever ignored."""
        value = self.attributes.pop(name, default)
        refuse_if(among is not None and value not in among, f"{name}={value!r}")
        return value

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def wants(self, index: int) -> bool:
        return any(self.outputs[index : index + 1])

    def expect_floats(self, *indices: int) -> None:
        """On the host, every type will do."""
        for dtype in (self.inputs[index] for index in indices or (0,) if self.has(index)):
            refuse_if(not self.on_host and dtype is not None and not is_float(dtype), f"{dtype} inputs")


class Operator(NamedTuple):
    family: str
    build: Callable[[Node], Run]
    settings: Sequence[int]  # the inputs that it wants on the host, and that are not trained
    also_on_host: bool  # whether its function takes arrays too, if no input is a Tensor


OPERATORS: dict[str, Operator] = {}


def operator(
    name: str, *, settings: Sequence[int] = (), also_on_host: bool = False
) -> Callable[[Callable[[Node], Run]], Callable[[Node], Run]]:
    def enter(build: Callable[[Node], Run]) -> Callable[[Node], Run]:
        OPERATORS[name] = Operator(build.__module__.rpartition(".")[2], build, settings, also_on_host)
        return build

    return enter


def plain(
    name: str,
    *,
    settings: Sequence[int] = (),
    also_on_host: bool = False,
    for_arrays: Run | None = None,  # runs on the host in the function's place
    floats: bool = False,  # whether other inputs are refused
    result: DType | None = None,  # unless it is the first input's
) -> Callable[[Run], Run]:
    """Decorates a function of the inputs, whose other parameters have the attributes' names and defaults.

    So one parameter serves for what is an attribute in old opsets and an input in new ones. A value outside
    a parameter's Literal is refused.
    """

    def enter(run: Run) -> Run:
        def build(node: Node) -> Run:
            if floats:
                node.expect_floats()
            node.dtypes, given = [] if result is None else [result], {}
            for key, parameter in inspect.signature(run).parameters.items():
                if key in node.attributes:
                    kind = parameter.annotation
                    given[key] = node.get(key, among=get_args(kind) if get_origin(kind) is Literal else None)
            return functools.partial(for_arrays if for_arrays and node.on_host else run, **given)

        family = run.__module__.rpartition(".")[2]
        OPERATORS[name] = Operator(family, build, settings, also_on_host or for_arrays is not None)
        return run

    return enter


def refuse_if(condition: object, what: str) -> None:
    if condition:
        raise Unsupported(what)


def ints(value: Any) -> list[int]:
    return [] if value is None else [int(each) for each in np.ravel(value)]


def number(value: Any, default: Any = None) -> Any:
    return default if value is None else np.asarray(value).item()


def along(x: Value, axis: int, index: Any) -> Value:
    return x[(slice(None),) * axis + (index,)]


def as_type(x: Value, dtype: Any) -> Value:
    return x if x.dtype == dtype else x.astype(dtype)


def per_channel(values: Tensor, like: Tensor) -> Tensor:
    return values.reshape(values.size, *(1,) * (like.ndim - 2))


def widened(x: Value) -> Value:
    """float32 in place of half and bfloat16."""
    return x if x is None or x.dtype == compute_dtype(x.dtype) else x.astype(compute_dtype(x.dtype))


def root(powers: Tensor, p: int = 2) -> Tensor:
    """With a gradient of 0 at 0, as PyTorch's norms have, where the chain rule would give NaN."""
    is_zero = powers == 0
    powers = where(is_zero, 1, powers)
    return where(is_zero, 0, powers.sqrt() if p == 2 else powers ** (1 / p))
