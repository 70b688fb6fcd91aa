"""The launchers of direct convolution, for images of few channels. window.cl explains it."""

import math
from typing import Any

from ....opencl import FLOAT32, DType, Kernel, Target, Tensor, compute_dtype
from ....opencl.watchdog import work_of
from ...gemm.epilogue import PLAIN, Epilogue, EpilogueConfig
from ...gemm.launches import ProductLaunch
from ...launch import Launch, ceil_div, groups_to_fill, pack, planned, round_up
from ...launch.grids import evenly
from ..problem import Pass, Problem, memory_cost
from ..registers import registers_for

_MOST_CHANNELS, _LARGEST_FILTER, _MOST_SPAN, _MOST_STRIDE = 8, 384, 32, 4
_BLOCK_PIXELS = 256
_TASKS_PER_CORE = 4
_MOST_STEPS = 512  # a longer chain of float additions loses too much
_WEIGHTS_GROUP = 64


def applies(p: Problem, dtype: DType, which: Pass) -> bool:
    """The input of such a layer is data, so it seldom needs a gradient: that is left to the products."""
    few = (
        p.groups == 1
        and 0 < p.channels <= _MOST_CHANNELS
        and p.filters > 0
        and _filter_size(p) <= _LARGEST_FILTER
    )
    compact = all(a.taps * a.dilation <= _MOST_SPAN and a.stride <= _MOST_STRIDE for a in p.axes)
    is_float32 = compute_dtype(dtype) == FLOAT32
    return few and compact and len(p.axes) == 2 and is_float32 and which != "conv_backward_data"


def cost(target: Target, p: Problem, dtype: DType, which: Pass) -> float:
    if target.is_gpu:  # no tile to stage, but more loads for each product
        filters = round_up(p.filters, 16) * (2.2 if which == "conv" else 3.5)
    else:
        filters = round_up(p.filters, registers_for(target, p.filters).filters) * 1.1
    return p.images * p.positions * filters * _filter_size(p) + memory_cost(target, p)


def forward(p: Problem, x: Tensor, weight: Tensor, y: Tensor, epilogue: Epilogue) -> None:
    x.driver.runtime.flops += p.flops
    _plan(x.driver.runtime.target, x.dtype, p, epilogue.config).forward(x, weight, y, epilogue)


def backward_data(p: Problem, dy: Tensor, weight: Tensor, dx: Tensor) -> None:
    raise AssertionError("it does not apply")


def backward_weights(p: Problem, dy: Tensor, x: Tensor, dweight: Tensor) -> None:
    x.driver.runtime.flops += p.flops
    _plan(x.driver.runtime.target, x.dtype, p, None).backward_weights(dy, x, dweight)


def _filter_size(p: Problem) -> int:
    return p.channels * math.prod(p.kernel)


def _kernel(target: Target, dtype: DType, p: Problem, config: EpilogueConfig | None, **more: Any) -> Kernel:
    files, function = [f"conv/direct/{target.schedule}.cl"], "direct_forward" if config else "direct_weights"
    return (config or PLAIN).kernel(target, files, function, dtype, FILTER_SIZE=_filter_size(p), **more)


@planned
def _plan(target: Target, dtype: DType, p: Problem, config: EpilogueConfig | None) -> ProductLaunch:
    """Without an epilogue, of backward-weights."""
    return (_plan_gpu if target.is_gpu else _plan_cpu)(target, dtype, p, config)


def _plan_gpu(target: Target, dtype: DType, p: Problem, config: EpilogueConfig | None) -> ProductLaunch:
    positions, size = p.images * p.positions, _filter_size(p)
    if config is None:
        filters, weights, group = 4, evenly(size, 9), min(_WEIGHTS_GROUP, target.max_group)
        kernel = _kernel(target, dtype, p, config, vec_size=1, group=group, FILTERS=filters, WEIGHTS=weights)
        blocks = ceil_div(p.filters, filters), ceil_div(size, weights)
        wanted = ceil_div(groups_to_fill(target) * 256 // group, math.prod(blocks))
        share = group * max(4, min(_MOST_STEPS, positions // (group * wanted)))
    else:
        filters, weights, each = 16, size, target.family.item_outputs // 16
        kernel = _kernel(target, dtype, p, config, vec_size=1, FILTERS=filters, POSITIONS=each)
        blocks, share = (ceil_div(p.filters, filters), 1), each * kernel.group_size
    parameters = pack(
        kernel,
        "Problem",
        w=pack(kernel, "Window", p, y=p.axes[0], x=p.axes[1]),
        across=p.axes[1].outputs,
        down=p.axes[0].outputs,
        positions=positions,
        share=share,
        filter_blocks=blocks[0],
        weight_blocks=blocks[1],
    )
    parts, work = (
        ceil_div(positions, share),
        work_of(share * filters * weights, share * (filters + weights), dtype),
    )
    return ProductLaunch(Launch(kernel, parts * math.prod(blocks), parameters, work), parts)


def _plan_cpu(target: Target, dtype: DType, p: Problem, config: EpilogueConfig | None) -> ProductLaunch:
    (y, x), (vec_size, vectors, rows), size = p.axes, registers_for(target, p.filters), _filter_size(p)
    weight_pitch = size + vec_size + 1
    own = {"MOST_ROWS": rows} if config else {"MOST_ROWS": evenly(size, min(rows, 9)), "WEIGHTS": True}
    own |= {"READS_AHEAD": False, "VECTORS": vectors, "STRIDE": x.stride, "WEIGHT_PITCH": weight_pitch}
    kernel = _kernel(target, dtype, p, config, vec_size=vec_size, **own)

    columns = evenly(x.outputs, _BLOCK_PIXELS)
    height = evenly(y.outputs, _BLOCK_PIXELS // columns) if columns == x.outputs else 1
    across, down = ceil_div(x.outputs, columns), ceil_div(y.outputs, height)
    blocks, groups = p.images * across * down, ceil_div(p.filters, vectors * vec_size)
    wanted = ceil_div(_TASKS_PER_CORE * target.compute_units, groups)
    task_blocks = max(1, min(ceil_div(blocks, wanted), _MOST_STEPS // 8))
    shares = ceil_div(blocks, task_blocks)

    copy_rows = (height - 1) * y.stride + (y.taps - 1) * y.dilation + 1
    copy_pitch = round_up((columns - 1) * x.stride + (x.taps - 1) * x.dilation + 1, vec_size)
    stage_pitch = (height * columns + vec_size) | 1
    scratch = vectors * (weight_pitch + stage_pitch) + p.channels * copy_rows * copy_pitch // vec_size
    parameters = pack(
        kernel,
        "Problem",
        w=pack(kernel, "Window", p, y=p.axes[0], x=p.axes[1]),
        rows=height,
        columns=columns,
        across=across,
        down=down,
        blocks=blocks,
        task_blocks=task_blocks,
        tasks=shares * groups,
        groups=groups,
        copy_rows=copy_rows,
        copy_pitch=copy_pitch,
        stage_pitch=stage_pitch,
        scratch=scratch,
    )
    launch = Launch(kernel, min(shares * groups, target.compute_units), parameters)
    return ProductLaunch(launch, blocks if config else shares, scratch * vec_size)
