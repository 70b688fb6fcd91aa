"""The launchers of direct convolution, for images of few channels. window.cl explains it."""

import math
from typing import Any, NamedTuple

from ....opencl.dtypes import FLOAT32, DType, compute_dtype
from ....opencl.programs import Kernel
from ....opencl.runtime import Argument
from ....opencl.target import Target
from ....opencl.tensor import Tensor
from ....opencl.watchdog import work_of
from ...cores.map_reduce import add_up
from ...cores.workers import ticket
from ...gemm.epilogue import Ending, Epilogue
from ...launch import Launch, ceil_div, divisor, groups_to_fill, make_kernel, pack_in_order, planned, round_up
from ..problem import Pass, Problem, memory_cost
from ..registers import evenly, registers_for

_MOST_CHANNELS, _MOST_DEPTH, _MOST_SPAN, _MOST_STRIDE = 8, 384, 32, 4
_BLOCK_PIXELS = 256
_TASKS_PER_CORE = 4
_MOST_STEPS = 512  # a longer chain of float additions loses too much
_GPU_TEAM = 64
_PLAIN = Ending()


def applies(p: Problem, dtype: DType, which: Pass) -> bool:
    """The input of such a layer is data, so it seldom needs a gradient: that is left to the products."""
    few = p.groups == 1 and 0 < p.channels <= _MOST_CHANNELS and p.filters > 0 and _depth(p) <= _MOST_DEPTH
    compact = all(a.taps * a.dilation <= _MOST_SPAN and a.stride <= _MOST_STRIDE for a in p.axes)
    is_float32 = compute_dtype(dtype) == FLOAT32
    return few and compact and len(p.axes) == 2 and is_float32 and which != "conv_backward_data"


def cost(target: Target, p: Problem, which: Pass) -> float:
    if target.is_gpu:  # no tile to stage, but more loads for each product
        filters = round_up(p.filters, 16) * (2.2 if which == "conv" else 3.5)
    else:
        filters = round_up(p.filters, registers_for(target, p.filters).filters) * 1.1
    return p.images * p.positions * filters * _depth(p) + memory_cost(target, p)


def forward(p: Problem, x: Tensor, weight: Tensor, y: Tensor, epilogue: Epilogue) -> None:
    plan = _plan(x.driver.runtime.target, x.dtype, p, epilogue.ending)
    output = epilogue.output(y, plan.parts)
    _launch(plan, p, x, weight, *output.arguments, writes=output.written)
    output.finish()


def backward_data(p: Problem, dy: Tensor, weight: Tensor, dx: Tensor) -> None:
    raise AssertionError("it does not apply")


def backward_weights(p: Problem, dy: Tensor, x: Tensor, dweight: Tensor) -> None:
    plan = _plan(x.driver.runtime.target, x.dtype, p, None)
    partials = x._new((plan.parts, dweight.size), FLOAT32)
    _launch(plan, p, dy, x, partials, writes=(partials,))
    add_up(partials, (0,), dweight, FLOAT32)


class _Plan(NamedTuple):
    launch: Launch
    parts: int  # of tallies, or of the weights' gradient
    scratch: int = 0


def _launch(plan: _Plan, p: Problem, *arguments: Argument, writes: tuple[Tensor, ...]) -> None:
    driver = writes[0].driver
    driver.runtime.flops += p.flops
    if driver.runtime.target.is_gpu:
        plan.launch(*arguments, writes=writes)
    else:
        scratch = writes[0]._new((plan.scratch,), FLOAT32)
        plan.launch(*arguments, scratch, ticket(driver), writes=(*writes, scratch))


def _depth(p: Problem) -> int:
    return p.channels * math.prod(p.kernel)


def _window(p: Problem) -> bytes:
    axes = ((a.size, a.outputs, a.before, a.stride, a.dilation, divisor(a.taps)) for a in p.axes)
    return pack_in_order(p.images, p.channels, p.filters, axes)


def _kernel(target: Target, dtype: DType, p: Problem, ending: Ending | None, **definitions: Any) -> Kernel:
    function = "direct_weights" if ending is None else "direct_forward"
    ending = ending or _PLAIN
    files, label = (*ending.files, f"conv/direct/{target.schedule}.cl"), ending.label(function)
    definitions |= ending.definitions
    return make_kernel(target, files, function, dtype, label=label, DEPTH=_depth(p), **definitions)


@planned
def _plan(target: Target, dtype: DType, p: Problem, ending: Ending | None) -> _Plan:
    """Without an ending, of backward-weights."""
    return (_plan_gpu if target.is_gpu else _plan_cpu)(target, dtype, p, ending)


def _plan_gpu(target: Target, dtype: DType, p: Problem, ending: Ending | None) -> _Plan:
    positions = p.images * p.positions
    if ending is None:
        filters, weights, team = 4, evenly(_depth(p), 9), min(_GPU_TEAM, target.max_group)
        kernel = _kernel(target, dtype, p, ending, vec_size=1, group=team, FILTERS=filters, WEIGHTS=weights)
        blocks = ceil_div(p.filters, filters), ceil_div(_depth(p), weights)
        wanted = ceil_div(groups_to_fill(target) * 256 // team, math.prod(blocks))
        share = team * max(4, min(_MOST_STEPS, positions // (team * wanted)))
        work = work_of(share * filters * weights, share * (filters + weights), dtype)
    else:
        filters, each = 16, target.family.item_outputs // 16
        kernel = _kernel(target, dtype, p, ending, vec_size=1, FILTERS=filters, POSITIONS=each)
        blocks, share = (ceil_div(p.filters, filters), 1), each * kernel.group_size
        work = work_of(share * filters * _depth(p), share * (filters + _depth(p)), dtype)
    parts, (y, x) = ceil_div(positions, share), p.axes
    fields = divisor(x.outputs), divisor(y.outputs), positions, share, map(divisor, blocks)
    return _Plan(Launch(kernel, parts * math.prod(blocks), _window(p) + pack_in_order(fields), work), parts)


def _plan_cpu(target: Target, dtype: DType, p: Problem, ending: Ending | None) -> _Plan:
    (y, x), (vec_size, vectors, rows) = p.axes, registers_for(target, p.filters)
    own = (
        {"MOST_ROWS": evenly(_depth(p), min(rows, 9)), "WEIGHTS": True}
        if ending is None
        else {"MOST_ROWS": rows}
    )
    kernel = _kernel(
        target,
        dtype,
        p,
        ending,
        vec_size=vec_size,
        READS_AHEAD=False,
        VECTORS=vectors,
        STRIDE=x.stride,
        **own,
    )

    columns = evenly(x.outputs, _BLOCK_PIXELS)
    height = evenly(y.outputs, _BLOCK_PIXELS // columns) if columns == x.outputs else 1
    grid = ceil_div(x.outputs, columns), ceil_div(y.outputs, height)
    blocks, groups = p.images * math.prod(grid), ceil_div(p.filters, vectors * vec_size)
    wanted = ceil_div(_TASKS_PER_CORE * target.compute_units, groups)
    task_blocks = max(1, min(ceil_div(blocks, wanted), _MOST_STEPS // 8))
    shares = ceil_div(blocks, task_blocks)

    copy_rows = (height - 1) * y.stride + (y.taps - 1) * y.dilation + 1
    copy_pitch = round_up((columns - 1) * x.stride + (x.taps - 1) * x.dilation + 1, vec_size)
    stage_pitch = (height * columns + vec_size) | 1
    scratch = (
        vectors * (_depth(p) + vec_size + 1 + stage_pitch) + p.channels * copy_rows * copy_pitch // vec_size
    )
    cut = height, columns, map(divisor, grid), blocks, task_blocks, shares * groups, divisor(groups)
    workers = min(shares * groups, target.compute_units)
    launch = Launch(
        kernel, workers, _window(p) + pack_in_order(cut, copy_rows, copy_pitch, stage_pitch, scratch)
    )
    return _Plan(launch, shares if ending is None else blocks, workers * scratch * vec_size)
