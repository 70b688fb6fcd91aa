"""The launcher of reduce.cl, which reduces axes with an operation of an OpenCL C file."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...opencl import DType, Kernel, Target, Tensor, compute_dtype
from ...opencl.shapes import Shape, contiguous_strides
from ...opencl.symbols import greatest, least
from ...opencl.views import Array, View, tensor_of
from ..launch import (
    COALESCED_SLOTS,
    Generated,
    Launch,
    ceil_div,
    groups_to_fill,
    make_kernel,
    pack,
    planned,
    vec_size_for,
)
from ..launch.grids import power_of_two
from ..launch.layouts import (
    Axis,
    Layout,
    StridedView,
    arguments_of,
    capacity_for,
    in_place_of_copies,
    is_transposed,
    layout_of,
    merge_axes,
    operand_list,
    split_operands,
    strided_view,
    vector_axis,
)
from ..launch.primitive import Packed, joined, pack_number
from .expression import Expression
from .map import Elementwise

_FEWEST_STEPS = {"gpu": 4, "cpu": 256}  # for one work-item; fewer do not pay for a second kernel
_LONGEST_RUN = 64  # results of one work-item on a CPU
_MERGING_NEIGHBOURS = 2  # a sector of the cache: with few columns, the splits are many and groups few
_MOST_STEPS = 2048  # a longer chain of float additions loses too much


class Reduction(NamedTuple):
    """The operation `name` in `file`, whose state has `slots` vectors. reduce.cl states what it provides."""

    file: str
    name: str
    slots: int = 1
    positions: bool = False  # whether the first output is the position, as int64
    terms: Expression | None = None  # instead of a file: the operation reduces its first outputs
    reducers: tuple[str, ...] = ()

    def __call__(
        self,
        inputs: Sequence[Array | Packed],
        axes: tuple[int, ...],
        *outputs: Tensor,
        dtype: DType,
        number: float = 1,
        stored: Sequence[Array] = (),
    ) -> None:
        """Reduce `axes` of the first input, to which the others broadcast. Outputs hold the kept axes."""
        real, target = compute_dtype(dtype), outputs[0].driver.runtime.target
        layouts, tensors, numbers = split_operands(reads := in_place_of_copies(inputs, (*outputs, *stored)))
        kinds, stores = tuple(output.dtype for output in outputs), tuple(map(tensor_of, stored))
        passes = _plan(target, self, real, layouts, tuple(map(layout_of, stored)), axes, kinds)
        if not isinstance(passes, _Passes):
            for index in passes:
                reads[index] = _in_order(inputs[index])
            self(reads, axes, *outputs, dtype=dtype, number=number, stored=stored)
            return
        partials = outputs[0]._new((passes.partials,), real) if passes.partials else None
        ending = *outputs, partials, pack_number(number, real)
        written = (*stores, *outputs) if partials is None else (*stores, partials)
        passes.first(*tensors, *stores, *ending, joined(numbers, real), writes=written)
        if partials is not None:
            passes.second(*ending, writes=outputs)


def _in_order(array: Any) -> View:
    """A contiguous copy of what it does not broadcast. A lazy copy makes its own, and keeps it."""
    if isinstance(array, Tensor):
        return View(array, array.shape, contiguous_strides(array.shape))
    shape = tuple(size if stride else 1 for size, stride in zip(array.shape, array.strides, strict=True))
    copy = array.tensor._new(shape)
    Elementwise(Expression(1, (), (0,)), compute_dtype(copy.dtype)).run(
        (array._replace(shape=shape),), (copy,)
    )
    return View(copy, array.shape, layout_of(copy).strides_in(array.shape))


class _Passes(NamedTuple):
    first: Launch
    second: Launch
    partials: int  # elements of the workspace between them; 0 if the first does it all


@planned
def _plan(
    target: Target,
    operation: Reduction,
    real: DType,
    operands: tuple[Layout | None, ...],
    stored: tuple[Layout, ...],
    axes: tuple[int, ...],
    outputs: tuple[DType, ...],
) -> _Passes | list[int]:
    """The launches, or the operands to copy first, where no axis suits the vectors of all."""
    inputs = tuple(layout for layout in operands if layout)
    shape, numbers = inputs[0].shape, len(operands) - len(inputs)
    order = _memory_order(inputs[0])
    if _transposed((*inputs, *stored), shape, order):
        order = list(range(len(shape)))
        if copied := _transposed(operands, shape, order):
            return copied
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    # An expression's terms ask for no position, so it may count in the order that lets most axes merge.
    reduced = [axis for axis in (order if operation.terms else range(len(shape))) if axis in axes]
    kept_axes, reduced_axes = (_merged(inputs + stored, each, order) for each in (kept, reduced))

    permuted = [each if order == sorted(order) else each.permuted(shape, order) for each in inputs + stored]
    innermost = vector_axis(permuted[0].shape)
    columnwise = innermost is not None and order[innermost] in kept
    last_step = (kept_axes if columnwise else reduced_axes)[0].strides[-1]
    vec_size = vec_size_for(target, real, on_gpu=4)
    unreduced = _unreduced(inputs, axes) if columnwise and operation.terms else 0
    kernel = make_kernel(
        target,
        ("include/state.cl", *_sources(operation, operands), "cores/reduce.cl"),
        "reduce",
        real,
        vec_size=vec_size,
        label="+".join([*operation.terms.functions, *dict.fromkeys(operation.reducers)])
        if operation.terms
        else operation.name,
        OP=operation.name,
        REDUCERS=", ".join(f"REDUCE_{reducer.upper()}" for reducer in operation.reducers),
        SLOTS=operation.slots,
        MAX_AXES=capacity_for(kept_axes, reduced_axes),
        LONGEST_RUN=1 if target.is_gpu else _LONGEST_RUN,
        COLUMNWISE=columnwise,
        READS_AHEAD=not columnwise,
        UNREDUCED=unreduced,
        # Behind a mask, each load waits for the one before. Such columns are channels, so their number stays.
        WHOLE_VECTORS=target.is_gpu and unreduced > 0 and kept_axes[0].size % vec_size == 0,
        POSITIONS=operation.positions,
        LAST_KIND="STRIDED" if last_step > 1 else 1,
        OPERANDS=len(inputs) + len(stored) + 1,
        NUMBERS=max(1, numbers),
        NUMBER_LIST="".join(f", NUMBER({index})" for index in range(numbers)),
        STORED=operand_list(permuted[len(inputs) :], permuted[0].shape, len(inputs)),
        INPUTS=operand_list(permuted[: len(inputs)], permuted[0].shape),
        OUTPUTS=operand_list([Layout(dtype, (), None) for dtype in outputs], ()),
    )
    views = (
        strided_view(kept_axes, vec_size if columnwise else 1),
        strided_view(reduced_axes, 1 if columnwise else vec_size),
    )
    return _split_work(target, kernel, *views, columnwise, operation.slots * vec_size)


def _split_work(
    target: Target, kernel: Kernel, kept: StridedView, reduced: StridedView, columnwise: bool, state_size: int
) -> _Passes:
    results, steps = kept.slots, reduced.slots
    group, wanted_groups, fewest = kernel.group_size, groups_to_fill(target), _FEWEST_STEPS[target.schedule]

    def members_for(count: int, neighbours: int = COALESCED_SLOTS) -> int:
        """As many as `count` steps keep busy, but down a column only as many as fill the device."""
        members = power_of_two(ceil_div(count, fewest))
        if not columnwise:
            return least(group, greatest(members, least(power_of_two(count), COALESCED_SLOTS)))
        most = greatest(1, group // least(power_of_two(results), neighbours))
        return least(members, most, power_of_two(ceil_div(wanted_groups * group, greatest(results, 1))))

    members, run = members_for(steps), _run(target, results, steps, columnwise)
    groups = ceil_div(results * members, group * run)
    to_fill = least(ceil_div(wanted_groups, greatest(groups, 1)), steps * least(run, 4) // (members * fewest))
    splits = greatest(1, to_fill, ceil_div(steps, members * _MOST_STEPS))
    split_slots = greatest(1, ceil_div(steps, splits * members)) * members
    splits = greatest(1, ceil_div(steps, split_slots))

    def parameters(members: int) -> bytes:
        sizes = {"member_bits": members.bit_length() - 1, "splits": splits, "split_slots": split_slots}
        return pack(kernel, "Reduction", kept=kept, reduced=reduced, run=run, **sizes)

    merger, mergers = kernel._replace(function="merge_splits"), members_for(splits, _MERGING_NEIGHBOURS)
    return _Passes(
        Launch(kernel, groups * splits, parameters(members)),
        Launch(merger, ceil_div(results * mergers, group * run), parameters(mergers)),
        results * splits * state_size if splits > 1 else 0,
    )


def _memory_order(layout: Layout) -> list[int]:
    """Its axes, outermost first. Those along which it does not move keep their places."""
    strides = layout.strides_in(layout.shape)
    moving = iter(sorted((i for i, step in enumerate(strides) if step), key=lambda i: -abs(strides[i])))
    return [next(moving) if step else axis for axis, step in enumerate(strides)]


def _transposed(operands: Sequence[Layout | None], shape: Shape, order: list[int]) -> list[int]:
    """Those that vectors along the innermost axis of `order` do not suit."""
    axis = vector_axis(tuple(shape[each] for each in order))
    if axis is None or 0 in shape:
        return []
    return [i for i, own in enumerate(operands) if own and is_transposed(own.strides_in(shape), order[axis])]


def _unreduced(inputs: tuple[Layout, ...], axes: tuple[int, ...]) -> int:
    """A bit for each input that is broadcast along all reduced axes, which then stays in registers."""
    shape = inputs[0].shape
    moves = [any(layout.strides_in(shape)[axis] for axis in axes) for layout in inputs]
    return sum(1 << index for index, own in enumerate(moves) if moves[0] and not own)


def _sources(operation: Reduction, operands: tuple[Layout | None, ...]) -> tuple[str, ...]:
    if operation.terms is None:
        return (operation.file,)
    arguments = arguments_of(operands, "array{}", "number{}")
    stored = [f"stored{index}" for index in range(len(operation.terms.outputs) - operation.slots)]
    parameters = [
        *(f"realv {name}" for name in arguments if name.startswith("array")),
        *(f"realv *{name}" for name in stored),
        *(f"realv {name}" for name in arguments if name.startswith("number")),
    ]
    arguments += [*(f"&state.slot[{slot}]" for slot in range(1, operation.slots)), *stored]
    transform = f"""DEFINE_REDUCERS(terms)
INLINE State terms_transform(realintv position, {", ".join(parameters)}) {{
    State state;
    state.slot[0] = expression({", ".join(arguments)});
    return state;
}}"""
    return *operation.terms.sources("expression"), Generated(transform)


def _run(target: Target, results: int, steps: int, columnwise: bool) -> int:
    """The results, or vectors of them, of one work-item. A CPU takes columns and short rows together."""
    if target.is_gpu or not results:
        return 1
    most = (
        _LONGEST_RUN
        if columnwise
        else greatest(1, least(_LONGEST_RUN, _FEWEST_STEPS["cpu"] // greatest(steps, 1)))
    )
    return ceil_div(results, ceil_div(results, most))


def _merged(inputs: tuple[Layout, ...], chosen: list[int], order: list[int]) -> list[Axis]:
    """The chosen axes in `order`. After the inputs, one more operand counts through them as listed."""
    shape, visited = inputs[0].shape, [axis for axis in order if axis in chosen]
    counter = dict(zip(chosen, contiguous_strides(tuple(shape[axis] for axis in chosen)), strict=True))
    strides = [[layout.strides_in(shape)[axis] for axis in visited] for layout in inputs]
    return merge_axes([shape[axis] for axis in visited], [*strides, [counter[axis] for axis in visited]])
