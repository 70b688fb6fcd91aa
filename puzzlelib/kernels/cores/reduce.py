"""The launcher of reduce.cl, which folds axes with an operation of an OpenCL C file."""

from collections.abc import Sequence
from typing import NamedTuple

from ...opencl.dtypes import DType, compute_dtype
from ...opencl.shapes import contiguous_strides
from ...opencl.target import Target
from ...opencl.tensor import Tensor
from ...opencl.views import Array, tensor_of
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
from ..launch.layouts import (
    Axis,
    Layout,
    arguments_of,
    capacity_for,
    in_place_of_copies,
    layout_of,
    merge_axes,
    operand_list,
    split_operands,
    strided_view,
    vector_axis,
)
from ..launch.primitive import Packed, joined
from .expression import Expression

_FEWEST_STEPS = {"gpu": 4, "cpu": 256}  # for one work-item; fewer do not pay for a second kernel
_MOST_TURNS = 64  # as in reduce.cl
_MOST_STEPS = 2048  # a longer chain of float additions loses too much


class Reduction(NamedTuple):
    """The operation `name` in `file`, whose state has `slots` vectors. reduce.cl states what it provides."""

    file: str
    name: str
    slots: int = 1
    positions: bool = False  # whether the first output is the position, as int64
    terms: Expression | None = None  # instead of a file: the operation folds its first outputs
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
        """Fold `axes` of the first input, to which the others broadcast. Outputs hold the kept axes."""
        real = compute_dtype(dtype)
        layouts, tensors, numbers = split_operands(in_place_of_copies(inputs, (*outputs, *stored)))
        kinds, whole = tuple(output.dtype for output in outputs), tuple(map(tensor_of, stored))
        plan = _plan(
            outputs[0].driver.runtime.target, self, real, layouts, tuple(map(layout_of, stored)), axes, kinds
        )
        partials = outputs[0]._new((plan.partials,), real) if plan.partials else None
        ending = *outputs, partials, real.type(number)
        written = (*whole, *outputs) if partials is None else (*whole, partials)
        plan.first(*tensors, *whole, *ending, joined(numbers, real), writes=written)
        if partials is not None:
            plan.second(*ending, writes=outputs)


class _Plan(NamedTuple):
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
) -> _Plan:
    inputs = tuple(layout for layout in operands if layout)
    numbers = len(operands) - len(inputs)
    vec_size, shape = vec_size_for(target, real, on_gpu=4), inputs[0].shape
    across = vector_axis(shape) not in (None, *axes)
    kept_axes = _merged(inputs + stored, [axis for axis in range(len(shape)) if axis not in axes])
    reduced_axes = _merged(inputs + stored, sorted(axes))
    capacity = capacity_for(kept_axes, reduced_axes)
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
        MAX_AXES=capacity,
        ACROSS=across,
        READS_AHEAD=not across,
        UNREDUCED=_unreduced(inputs, axes) if across and operation.terms and not target.is_gpu else 0,
        POSITIONS=operation.positions,
        OPERANDS=len(inputs) + len(stored) + 1,
        NUMBERS=max(1, numbers),
        NUMBER_LIST="".join(f", NUMBER({index})" for index in range(numbers)),
        STORED=operand_list(stored, shape, len(inputs)),
        INPUTS=operand_list(inputs, shape),
        OUTPUTS=operand_list([Layout(dtype, (), None) for dtype in outputs], ()),
    )
    kept = strided_view(kept_axes, vec_size if across else 1)
    reduced = strided_view(reduced_axes, 1 if across else vec_size)
    units, steps = kept.slots, reduced.slots
    group, wanted_groups = kernel.group_size, groups_to_fill(target)

    def team_for(count: int) -> int:
        """As many members as `count` steps keep busy, but across the kept axis only as needed to fill up."""
        team = _power_of_two(ceil_div(count, _FEWEST_STEPS[target.schedule]))
        if not across:
            return min(group, max(team, min(_power_of_two(count), COALESCED_SLOTS)))
        widest = max(1, group // min(_power_of_two(units), COALESCED_SLOTS))
        return min(team, widest, _power_of_two(ceil_div(wanted_groups * group, max(units, 1))))

    team = team_for(steps)
    run, fewest = _run(target, units, steps, across), _FEWEST_STEPS[target.schedule]
    groups = ceil_div(units * team, group * run)
    to_fill = min(ceil_div(wanted_groups, max(groups, 1)), steps * min(run, 4) // (team * fewest))
    splits = max(1, to_fill, ceil_div(steps, team * _MOST_STEPS))
    split_slots = max(1, ceil_div(steps, splits * team)) * team
    splits = max(1, ceil_div(steps, split_slots))

    def parameters(members: int) -> bytes:
        sizes = {"team_bits": members.bit_length() - 1, "splits": splits, "split_slots": split_slots}
        return pack(kernel, "Reduction", kept=kept, reduced=reduced, run=run, **sizes)

    merger, merging_team = kernel._replace(function="merge_splits"), team_for(splits)
    return _Plan(
        Launch(kernel, groups * splits, parameters(team)),
        Launch(merger, ceil_div(units * merging_team, group * run), parameters(merging_team)),
        units * splits * operation.slots * vec_size if splits > 1 else 0,
    )


def _unreduced(inputs: tuple[Layout, ...], axes: tuple[int, ...]) -> int:
    """A bit for each input that is broadcast along all reduced axes, which a CPU then keeps in a register."""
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


def _run(target: Target, units: int, steps: int, across: bool) -> int:
    """The results, or vectors of them, of one work-item. A CPU takes columns and short rows together."""
    if target.is_gpu or not units:
        return 1
    most = _MOST_TURNS if across else max(1, min(_MOST_TURNS, _FEWEST_STEPS["cpu"] // max(steps, 1)))
    return ceil_div(units, ceil_div(units, most))


def _merged(inputs: tuple[Layout, ...], chosen: list[int]) -> list[Axis]:
    """The chosen axes. After the inputs, one more operand counts through them."""
    shape = inputs[0].shape
    sizes = tuple(shape[axis] for axis in chosen)
    strides = [[layout.strides_in(shape)[axis] for axis in chosen] for layout in inputs]
    return merge_axes(sizes, [*strides, contiguous_strides(sizes)])


def _power_of_two(count: int) -> int:
    """The smallest that is at least `count`."""
    return 1 << max(count - 1, 0).bit_length()
