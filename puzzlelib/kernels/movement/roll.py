"""The launcher of roll.cl."""

from ...opencl import DType, Shape, Target, Tensor
from ...opencl.dispatch_cache import cached
from ..cores.tasks import cut_rows
from ..launch import Launch, make_kernel, pack, planned, vec_size_for

_USUAL_OUTER_AXES = 2  # one program serves up to these


@cached
def roll(x: Tensor, shifts: tuple[int, ...], axes: tuple[int, ...]) -> Tensor:
    """A shift for each of `axes`, which are not negative. Those of one axis add up."""
    y = x._new()
    if x.size:
        _plan(x.driver.runtime.target, x.dtype, x.shape, shifts, axes)(x, y, writes=(y,))
    return y


@planned
def _plan(
    target: Target, dtype: DType, shape: Shape, shifts: tuple[int, ...], axes: tuple[int, ...]
) -> Launch:
    merged, inner, total = [], 1, 1  # innermost first. An axis that stays joins the shifted one before it
    for axis, size in reversed(list(enumerate(shape))):
        total *= size
        if axis in axes:
            shift = sum(each for each, own in zip(shifts, axes, strict=True) if own == axis)
            merged.append((size * inner, shift % size * inner))
        inner = 1 if axis in axes else inner * size
    (width, row_shift), *outer = merged or [(total, 0)]
    vec_size, room = vec_size_for(target, dtype, on_gpu=4), max(len(outer), _USUAL_OUTER_AXES)
    kernel = make_kernel(target, ("movement/roll.cl",), "roll", dtype, vec_size=vec_size, OUTER_AXES=room)
    rows = cut_rows(target, total // width, width, vec_size)
    fields = {"size": [size for size, _ in outer], "shift": [shift for _, shift in outer]}
    return Launch(kernel, rows.groups, pack(kernel, "Roll", row_shift=row_shift, rows=rows.packed, **fields))
