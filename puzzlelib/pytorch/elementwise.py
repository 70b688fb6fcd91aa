"""PyTorch's rules for element-wise operators: the result's type, and the order of its axes in memory."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

from ..errors import DTypeError
from ..kernels.pointwise.elementwise import check_range, convert, integer_limits
from ..opencl import BOOL, Array, DType, Shape, View, is_float
from ..opencl.dtypes import NARROW_FLOATS, rounded, torch_result_dtype
from ..opencl.lazy_copies import view_of
from ..opencl.shapes import contiguous_strides, pad_shape
from ..opencl.views import tensor_of
from .formulas import Formula
from .memory import THEIR_DTYPES, Declined, expect_writable, in_order, our_dtype, place_of, readable, theirs
from .registry import enter, mixed_devices
from .schemas import other_forms, outputs_of, overloads

F = TypeVar("F", bound=Callable[..., Any])

CHOICES: dict[Any, Callable[..., Any]] = {}  # by operator: what gives its Formula and the operands
_NUMBERS = frozenset((bool, int, float))
_default_dtype = torch.get_default_dtype


def pointwise(*names: str) -> Callable[[F], F]:
    """Decorates a Formula, or a function that calls one, as the kernel of these operators in all forms."""

    def register(choose: F) -> F:
        def new(*args: Any, **kwargs: Any) -> torch.Tensor:
            return apply(*choose(*args, **kwargs))

        def in_place(*args: Any, **kwargs: Any) -> torch.Tensor:
            formula, operands = choose(*args, **kwargs)
            return apply(formula, operands, args[0])

        def into(name: str, /, *args: Any, **kwargs: Any) -> torch.Tensor:
            out = kwargs.pop(name)
            formula, operands = choose(*args, **kwargs)
            return apply(formula, operands, out, resizes=True)

        for op in (op for name in names for op in overloads(name)):
            enter(op, new)
            CHOICES[op] = choose
            for form in other_forms(op):
                enter(form, functools.partial(into, *outputs_of(form)) if outputs_of(form) else in_place)
        return choose

    return register


def apply(formula: Formula, operands: Sequence[Any], out: Any = None, resizes: bool = False) -> torch.Tensor:
    values: list[Any] = []
    kinds: list[Any] = []
    is_strided = False
    for each in operands:
        kind: Any = type(each)
        if kind not in _NUMBERS:
            if kind is complex:
                raise Declined("no kernel takes complex numbers")
            if not each.is_cpu:
                each = place_of(each)
                if isinstance(each, View):
                    kind, is_strided = each.tensor.dtype, True
                else:
                    kind = each.dtype if each.shape else (each.dtype,)
            elif each.ndim:
                raise mixed_devices()
            else:
                kind, each = (our_dtype(each.dtype),), each.item()
        values.append(each)
        kinds.append(kind)
    launch, dtype, result_dtype = _launcher(formula, _default_dtype(), *kinds)
    if dtype.kind in "iu" or (result_dtype is BOOL and dtype in NARROW_FLOATS):
        values = [_in_type(each, dtype) for each in values]
    if out is None:
        return theirs(_in_their_order(launch, values, result_dtype) if is_strided else launch(None, *values))

    if out.is_cpu:
        raise mixed_devices()
    if not torch.can_cast(THEIR_DTYPES[result_dtype], out.dtype):
        raise RuntimeError(f"result type {result_dtype} can't be cast to the desired output type {out.dtype}")
    shape = _broadcast(*[each.shape for each in values if type(each) not in _NUMBERS])
    if shape != out.shape:
        if not resizes:
            raise RuntimeError(
                f"output with shape {list(out.shape)} doesn't match the broadcast shape {list(shape)}"
            )
        out.resize_(shape)
    place = place_of(out)
    if type(place) is View:
        expect_writable(out)
    if is_strided or type(place) is View:
        _in_their_order(launch, values, result_dtype, view_of(place))
    else:
        launch(place, *values)
    return out


def _in_type(x: Any, dtype: DType) -> Any:
    """Kernels compute in a wider one. But 0.1 equals the half that it was stored as, and −1 the byte 255."""
    if type(x) not in _NUMBERS:
        own = tensor_of(x).dtype
        return x if own is dtype or np.can_cast(own, dtype) else convert(x, dtype)
    if is_float(dtype):
        return rounded(x, dtype)
    most = integer_limits(dtype)[1]
    x = x + most + 1 if dtype.kind == "u" and -most <= x < 0 else x
    check_range(x, dtype)  # beyond that, some operators wrap and some raise
    return x


@functools.cache
def _launcher(formula: Formula, default: Any, *kinds: Any) -> tuple[Callable[..., Any], DType, DType]:
    """A kind is a dtype, one in a tuple for a tensor without axes, or the type of a number."""
    promoting = kinds[formula.promoting]
    dtypes = [each for each in promoting if not isinstance(each, tuple | type)]
    zero_dim = [each[0] for each in promoting if isinstance(each, tuple)]
    dtype = torch_result_dtype(dtypes, zero_dim, [each() for each in promoting if isinstance(each, type)])
    has_float_tensors = any(map(is_float, dtypes + zero_dim))
    if not has_float_tensors and (is_float(dtype) or formula.rule == "float"):
        dtype = our_dtype(default)
    is_wrong = {
        "only float": not is_float(dtype),
        "only integer": is_float(dtype),
        "only number": dtype == BOOL,
    }
    if is_wrong.get(formula.rule) or (float in kinds and not is_float(dtype)):
        raise DTypeError(f"it does not take {dtype}")
    result_dtype = BOOL if formula.rule == "bool" else dtype
    return formula.launcher(dtype, result_dtype), dtype, result_dtype


@functools.lru_cache(1024)
def _broadcast(*shapes: Shape) -> Shape:
    return tuple(torch.broadcast_shapes(*shapes))


def _in_their_order(
    launch: Callable[..., Any], values: list[Any], dtype: DType, out: View | None = None
) -> Array:
    """The result's axes lie as the operands' do. So a transposed tensor is read in order, and stays one."""
    views = [view_of(each) for each in values if type(each) not in _NUMBERS]
    shape = _broadcast(*[each.shape for each in views])
    order = _order(shape, *[each[1:] for each in ([out] if out else views)])

    def permuted(x: View) -> Array:
        sizes, strides = pad_shape(x.shape, len(shape)), (0,) * (len(shape) - len(x.shape)) + x.strides
        # What was expanded broadcasts again.
        sizes = tuple([sizes[axis] if strides[axis] or not sizes[axis] else 1 for axis in order])
        return in_order(View(x.tensor, sizes, tuple([strides[axis] for axis in order])))

    operands = [each if type(each) in _NUMBERS else readable(permuted(view_of(each))) for each in values]
    if out:
        return launch(permuted(out), *operands)  # type: ignore[no-any-return]
    ordered = tuple([shape[axis] for axis in order])
    is_full = _broadcast(*[each.shape for each in operands if type(each) not in _NUMBERS]) == ordered
    result = launch(None if is_full else views[0].tensor._new(ordered, dtype), *operands)
    pitches = contiguous_strides(ordered)
    return View(result, shape, tuple([pitches[order.index(axis)] for axis in range(len(shape))]))


@functools.lru_cache(1024)
def _order(shape: Shape, *layouts: tuple[Shape, Shape]) -> tuple[int, ...]:
    """Outermost first. Of two axes, the first operand that has both decides."""
    strides = [
        [
            0 if size == 1 else step
            for size, step in zip(
                pad_shape(own, len(shape)), (0,) * (len(shape) - len(own)) + steps, strict=True
            )
        ]
        for own, steps in layouts
    ]
    order = list(range(len(shape)))
    for start in reversed(range(len(shape) - 1)):
        place = start
        for inner in range(start + 1, len(shape)):
            pairs = ((each[order[place]], each[order[inner]]) for each in strides)
            gap = next((a - b for a, b in pairs if a and b and a != b), 0)
            if gap > 0:
                break
            if gap < 0:
                order[place], order[inner], place = order[inner], order[place], inner
    return tuple(order)
