"""The parts of a Tensor that `x[key] = value` writes, and the record of such a write."""

import math
from typing import Any, NamedTuple, TypeAlias

from ...autograd import Context
from ...kernels.cores.map import Map
from ...kernels.movement.axes import permuted
from ...kernels.movement.gather import take, take_backward
from ...kernels.movement.indices import IndexRule
from ...kernels.movement.put import last_of_each, put
from ...kernels.pointwise.elementwise import assign as copy_into
from ...kernels.pointwise.elementwise import check_range, convert, overlaps
from ...opencl import BOOL, Array, Operand, Shape, Tensor, View, is_float, to_device
from ...opencl.shapes import pad_shape
from ..operands import sum_to
from ..record import operation
from .gathering import flat_indices
from .indexing import select
from .keys import ALL, Key, has_arrays, is_array, is_mask, parsed

_WHERE, _ADD = Map("pointwise/elementwise.cl", "where"), Map("pointwise/elementwise.cl", "add")


class Sliced(NamedTuple):
    key: Any

    def write(self, x: Tensor, value: Operand) -> None:
        part = x if self.key is ... else select(x, self.key)
        if isinstance(value, Tensor):
            value = _without_leading_ones(value, len(part.shape))
            if isinstance(part, View) and overlaps(x, value):
                value = convert(value)
        copy_into(part, value)

    def read(self, x: Tensor) -> Tensor:
        return convert(select(x, self.key))


class Masked(NamedTuple):
    """For a value that is the same wherever the mask is true, which then need not be counted."""

    shape: Shape
    cuts: tuple[Any, ...]
    mask: Tensor  # it broadcasts to what the cuts leave

    def write(self, x: Tensor, value: Operand) -> None:
        part = select(x._view(self.shape), self.cuts)
        if isinstance(value, Tensor):
            value = _without_leading_ones(_apart(value, x), len(part.shape))
        elif x.dtype == BOOL:
            value = bool(value)
        elif not is_float(x.dtype):
            check_range(value, x.dtype)
        _WHERE((convert(self.mask) if overlaps(self.mask, x) else self.mask, value, part), part)

    def read(self, x: Tensor) -> Tensor:
        part = select(x._view(self.shape), self.cuts)
        _WHERE((self.mask, part, 0), values := x._new(part.shape))
        return values


class Indexed(NamedTuple):
    key: Key  # without its arrays
    indices: Tensor
    rule: IndexRule

    @classmethod
    def of(cls, key: Key, indices: Tensor, rule: IndexRule, value: Operand) -> "Indexed":
        """Of equal indices the last counts, unless all bring the same number."""
        if isinstance(value, Tensor) and not rule.distinct and indices.size > 1:
            indices, rule = last_of_each(indices, rule), IndexRule(rule.size, ignored=-1)
        return cls(key._replace(entries=list(key.cuts)), indices, rule)

    def write(self, x: Tensor, value: Operand) -> None:
        part, rows, axis = self._rows_of(x)
        shape = (*rows.shape[:axis], *self.indices.shape, *rows.shape[axis + 1 :])
        if isinstance(value, Tensor):
            value = _without_leading_ones(value, len(shape))
        if not isinstance(value, Tensor) or value.shape != shape:
            copy_into(values := x._new(shape), value)
            value = values
        indices = convert(self.indices) if overlaps(self.indices, x) else self.indices
        put(rows, axis, indices, self.rule, _apart(value, x))
        if isinstance(part, View):
            copy_into(part, rows._view(part.shape))

    def add(self, x: Tensor, value: Tensor) -> None:
        """All of equal indices count."""
        part, rows, axis = self._rows_of(x)
        shape = (*rows.shape[:axis], *self.indices.shape, *rows.shape[axis + 1 :])
        copy_into(values := x._new(shape), _without_leading_ones(value, len(shape)))
        sums = take_backward(values, axis, self.indices, self.rule, rows.shape)
        _ADD((rows._view(part.shape), sums._view(part.shape)), part)

    def read(self, x: Tensor) -> Tensor:
        _, rows, axis = self._rows_of(x)
        return take(rows, axis, self.indices, self.rule)

    def _rows_of(self, x: Tensor) -> tuple[Array, Tensor, int]:
        """What the cuts leave, the same in order, which may be a copy, and the axis to look up."""
        part = select(x._view(self.key.shape), self.key.cuts)
        part = permuted(part, self.key.order) if self.key.are_apart else part
        shape, axis = self.key.merged(part.shape)
        return part, (convert(part) if isinstance(part, View) else part)._view(shape), axis


Part: TypeAlias = Sliced | Masked | Indexed


def part_for(x: Tensor, index: Any, value: Operand) -> Part:
    if not has_arrays(index):
        return Sliced(index)
    key = parsed(x, index)
    arrays = [axis for axis in key.axes if is_array(key.entries[axis])]
    if len(arrays) == 1 and is_mask(mask := key.entries[arrays[0]]):
        after = sum(axis not in key.axes for axis in range(arrays[0], len(key.entries)))
        shape = value.shape if isinstance(value, Tensor) else ()
        along_mask = math.prod(shape) if key.are_apart else pad_shape(shape, after + 1)[-after - 1]
        if along_mask == 1:
            cuts = tuple(ALL if entry is mask else entry for entry in key.entries)
            mask = mask if isinstance(mask, Tensor) else to_device(mask, driver=x.driver)
            return Masked(key.shape, cuts, mask._view((mask.size, *(1,) * after)))
    return Indexed.of(key, *flat_indices(key, x.driver), value)


def _without_leading_ones(value: Tensor, axes: int) -> Tensor:
    while value.ndim > axes and value.shape[0] == 1:
        value = value._view(value.shape[1:])
    return value


def _apart(value: Tensor, x: Tensor) -> Tensor:
    """In the dtype of x, and in other memory."""
    return convert(value, x.dtype) if value.dtype != x.dtype or overlaps(value, x) else value


@operation(operands=2, dtype_rule="promoted", in_json=False)
def write(ctx: Context, x: Tensor, value: Operand, part: Part) -> Tensor:
    """In place. The result has the memory of x, and the record that x then needs."""
    part.write(x, value)
    ctx.part, ctx.value_shape = part, value.shape if isinstance(value, Tensor) else ()
    return x


@write.derivative
def _(ctx: Context, dy: Tensor) -> tuple[Tensor | None, Tensor | None]:
    dx = dvalue = None
    if ctx.needs_input_grad[0]:
        ctx.part.write(dx := convert(dy), 0)
    if ctx.needs_input_grad[1]:
        dvalue, shape = ctx.part.read(dy), ctx.value_shape
        dvalue = sum_to(dvalue, shape[max(len(shape) - dvalue.ndim, 0) :])._view(shape)
    return dx, dvalue
