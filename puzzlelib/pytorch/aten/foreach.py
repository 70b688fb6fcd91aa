"""The operators on lists of tensors, in a few launches for any number.

What the multi-tensor kernels do not take goes to PyTorch's loop over single operators, which also raises the
errors.
"""

import functools
import math
from collections.abc import Callable
from itertools import repeat
from operator import is_
from typing import Any

import torch

from ...errors import ArgumentError, DTypeError
from ...kernels.cores.expression import one_call
from ...kernels.cores.multi_map import Numbers, Operand, Singles, map_many
from ...kernels.cores.multi_tensor import are_independent
from ...kernels.updates import gradients
from ...opencl import Tensor, View, compute_dtype
from ...opencl.recording import state
from ..arguments import as_dtype
from ..elementwise import CHOICES
from ..formulas import ELEMENTWISE
from ..lists import Column, column
from ..memory import THEIR_DTYPES, Declined, our_dtype, theirs
from ..registry import enter
from ..schemas import overloads
from . import pointwise as _  # noqa: F401, as it fills CHOICES

_LOOP = torch._C.DispatchKey.CompositeExplicitAutograd
_REALS = frozenset((int, float))
_NO_AXES = (), ()  # a layout
_COPY = one_call(ELEMENTWISE, "copy", 1)
_FEWEST_STACKED = 8
_UNKNOWN = float("nan")  # stands for a list of numbers: no operator has a special formula for it


def _with_loop(name: str) -> Callable[[Callable[..., Any]], Any]:
    """Decorates a kernel that refuses before it writes. A trace gets single operators, which it can fuse."""

    def kernel(op: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if not state.interceptors.defer:
            try:
                result = function(*args, **kwargs)
            except (Declined, ArgumentError, DTypeError, OverflowError):
                pass
            else:
                if name.endswith("_"):
                    torch._C._increment_version(args[0])
                return result
        return op._op_dk(_LOOP, *args, **kwargs)

    def register(function: Callable[..., Any]) -> Any:
        for op in overloads(name):
            enter(op, functools.partial(kernel, op, function))
        return function

    return register


class _Operands:
    """The arguments of a call on lists, and for each a stand-in from which its single operator can choose."""

    def __init__(self, tensors: list[torch.Tensor]) -> None:
        self.first = column(tensors)
        self.read: list[list[Tensor]] = []  # the other columns
        self._lists = [(tensors, self.first)]
        self._given: dict[int, Operand] = {}  # by the id of its stand-in

    def stand_in(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            if value.ndim:
                raise Declined("a tensor for all members has no axes")
            if not value.is_cpu:
                return self._single(column([value]))
            value = value.item()
        if type(value) in _REALS:
            return value
        if type(value) is not list or len(value) != len(self.first.tensors):
            raise Declined("it is neither a real number nor a list of the right length")
        return self._tensors(value) if isinstance(value[0], torch.Tensor) else self._numbers(value)

    def behind(self, chosen: Any) -> list[Operand]:
        """The operands that the single operator has made of the stand-ins."""
        others = {type(each) for each in chosen if id(each) not in self._given}
        if not others <= _REALS or self._given.keys() - map(id, chosen):
            raise Declined("the operator converts its operands")
        return [self._given.get(id(each), each) for each in chosen]

    def _numbers(self, values: list[Any]) -> Any:
        if not _REALS.issuperset(map(type, values)):
            raise Declined("not all are real numbers")
        if values[0] and len(set(values)) == 1:  # as bias corrections are. They then need no upload
            return values[0]
        return self._note(_UNKNOWN, Numbers(values))

    def _tensors(self, tensors: list[torch.Tensor]) -> Any:
        found = next((known for each, known in self._lists if all(map(is_, each, tensors))), None)
        if found is None:
            found = column(tensors)
            self._lists.append((tensors, found))
            self.read.append(found.tensors)
        if found.dtype == self.first.dtype:
            if found.layouts == self.first.layouts:
                return self._note(_like(found.dtype, (1,), len(self._given)), found.tensors)
            if set(found.layouts) == {_NO_AXES}:
                return self._note(_like(found.dtype, (), len(self._given)), Singles(found.tensors))
        raise Declined("the lists differ in dtype, shapes or strides")

    def _single(self, found: Column) -> Any:
        if found.dtype != self.first.dtype and _NO_AXES in self.first.layouts:
            raise Declined("it would decide the dtype of a member that has no axes either")
        self.read.append(found.tensors)
        singles = Singles(found.tensors * len(self.first.tensors))
        return self._note(_like(found.dtype, (), len(self._given)), singles)

    def _note(self, stand_in: Any, operand: Operand) -> Any:
        self._given[id(stand_in)] = operand
        return stand_in


@functools.cache
def _like(dtype: Any, shape: tuple[int, ...], place: int) -> torch.Tensor:
    return torch.empty(shape, dtype=THEIR_DTYPES[dtype], device="meta")


def _mapped(choose: Callable[..., Any], is_in_place: bool, /, *args: Any, **kwargs: Any) -> Any:
    tensors = args[0] if type(args[0]) is list else args[1]  # the base of a power may be a number
    given = _Operands(tensors)
    formula, chosen = choose(
        *map(given.stand_in, args), **{name: given.stand_in(each) for name, each in kwargs.items()}
    )
    (expression, constants), first = formula.built, given.first.tensors
    operands = [*given.behind(chosen), *constants]
    if is_in_place:
        _expect_independent(first, *given.read)
        return map_many(expression, operands, first)
    results = list(map(Tensor._new, first))
    map_many(expression, operands, results)
    shapes = [each.shape for each in results]
    return list(map(theirs, map(View, results, shapes, map(torch.Tensor.stride, tensors))))


def _expect_independent(written: list[Tensor], *read: list[Tensor]) -> None:
    if not are_independent([written], read):
        raise Declined("the order of the members matters")


def _with_value(kernel: Callable[..., Any], x: Any, a: Any, b: Any, value: Any = 1) -> Any:
    """Here, a tensor is a list of numbers."""
    if isinstance(value, torch.Tensor):
        if not (value.is_cpu and value.ndim == 1 and value.is_contiguous()):
            raise Declined("the values must be a vector on the CPU")
        value = value.tolist()
    return kernel(x, a, b, value=value)


_NAMES = (
    "abs acos add addcdiv addcmul asin atan ceil clamp_max clamp_min cos cosh div erf erfc exp expm1 floor "
    "frac lerp lgamma log log10 log1p log2 maximum minimum mul neg pow reciprocal round rsqrt sigmoid sign "
    "sin sinh sqrt sub tan tanh trunc"
)
for _name in _NAMES.split():
    _packet = getattr(torch.ops.aten, _name)
    _ops = (getattr(_packet, each, None) for each in ("Tensor", "Tensor_Tensor", "default"))
    _choose = next(CHOICES[op] for op in _ops if op in CHOICES)
    for _ending in "", "_":
        _kernel = functools.partial(_mapped, _choose, bool(_ending))
        _with_loop(f"_foreach_{_name}{_ending}")(
            functools.partial(_with_value, _kernel) if _name.startswith("addc") else _kernel
        )


@_with_loop("_foreach_zero_")
def zero_(tensors: list[torch.Tensor]) -> None:
    gradients.clear(column(tensors).tensors)


@_with_loop("_foreach_copy_")
def copy_(tensors: list[torch.Tensor], sources: list[torch.Tensor], non_blocking: bool = False) -> None:
    written, read = column(tensors), column(sources)
    if written.layouts != read.layouts:
        raise Declined("the lists differ in shapes or strides")
    _expect_independent(written.tensors, read.tensors)
    map_many(_COPY, [read.tensors], written.tensors)


@_with_loop("_foreach_norm")
def norm(tensors: list[torch.Tensor], ord: Any = 2, dtype: Any = None) -> list[torch.Tensor]:
    found = column(tensors)
    result_dtype = found.dtype if dtype is None else our_dtype(dtype)
    if result_dtype not in (found.dtype, compute_dtype(found.dtype)):
        raise Declined("it is summed in another dtype")
    if ord == math.inf and not all(each.size for each in found.tensors):
        raise Declined("an empty tensor has no largest element")
    return list(map(theirs, _elements(as_dtype(gradients.norm_of_each(found.tensors, ord), result_dtype))))


@_with_loop("stack")
def stack(tensors: list[torch.Tensor], dim: int = 0) -> torch.Tensor:
    """Of many single numbers, as clip_grad_norm_ stacks the norms."""
    if len(tensors) < _FEWEST_STACKED or dim not in (0, -1) or any(map(torch.Tensor.dim, tensors)):
        raise Declined("it is a concatenation")
    parts = column(tensors).tensors
    result = parts[0]._new((len(parts),))
    map_many(_COPY, [parts], _elements(result))
    return theirs(result)


def _elements(vector: Tensor) -> list[Tensor]:
    return list(map(vector._view, repeat(()), range(vector.size)))
