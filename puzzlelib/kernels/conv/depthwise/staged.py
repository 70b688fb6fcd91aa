"""The launchers of staged.cl."""

import math
from typing import NamedTuple

from ....opencl import FLOAT32, DType, Target, Tensor, compute_dtype
from ...gemm.epilogue import PLAIN, Epilogue, EpilogueConfig
from ...gemm.launches import ProductLaunch
from ...launch import Launch, ceil_div, pack, planned, round_up, vec_size_for
from ...launch.grids import evenly
from ...spatial.windows import Axis
from ..problem import Pass, Problem

_MOST_TAPS, _MOST_STRIDE = 7, 4  # along an axis
_BAND_BYTES = 64 << 10  # of the larger plane's part
_MOST_BANDS = 64  # of a task; a longer chain of float additions loses too much
_TASKS_PER_CORE = 8


def suits(target: Target, dtype: DType, p: Problem) -> bool:
    if target.is_gpu or compute_dtype(dtype) != FLOAT32 or len(p.axes) != 2 or p.filters != 1:
        return False
    fills_vectors = 2 * p.groups > round_up(p.groups, vec_size_for(target, dtype, on_gpu=1))
    return fills_vectors and all(a.taps <= _MOST_TAPS and a.stride <= _MOST_STRIDE for a in p.axes)


def forward(p: Problem, x: Tensor, weight: Tensor, y: Tensor, epilogue: Epilogue) -> None:
    _plan(x.driver.runtime.target, x.dtype, p, "conv", epilogue.config).forward(x, weight, y, epilogue)


def backward_data(p: Problem, dy: Tensor, weight: Tensor, dx: Tensor) -> None:
    _plan(dy.driver.runtime.target, dy.dtype, p, "conv_backward_data", PLAIN).forward(
        dy, weight, dx, Epilogue()
    )


def backward_weights(p: Problem, dy: Tensor, x: Tensor, dweight: Tensor) -> None:
    _plan(x.driver.runtime.target, x.dtype, p, "conv_backward_weights", PLAIN).backward_weights(
        dy, x, dweight
    )


class _AxisMap(NamedTuple):
    """From a target's pixels to its source's, along one axis."""

    size: int
    source_size: int
    origin: int
    taps: int
    step: int
    scale: int = 1
    divisor: int = 1

    def definitions(self, axis: str) -> dict[str, int]:
        return {
            f"{name.upper()}_{axis}": getattr(self, name) for name in ("taps", "step", "scale", "divisor")
        }

    def row(self) -> dict[str, int]:
        """The fields that describe a row."""
        origin, remainder = divmod(self.origin, self.divisor)
        steps, reach = ceil_div(self.size + remainder, self.divisor), (self.taps - 1) * self.step
        low, high = origin + min(0, reach) // self.divisor, origin + max(0, reach)
        begin = min(steps, max(remainder > 0, ceil_div(-low, self.scale)))
        end = min((self.size + remainder) // self.divisor, ceil_div(self.source_size - high, self.scale))
        return {
            "origin_x": origin,
            "lead": -remainder,
            "inner_begin": begin,
            "inner_end": end,
            "steps": steps,
        }


def _axis_map(a: Axis, backward: bool) -> _AxisMap:
    if backward:
        return _AxisMap(a.size, a.outputs, a.before, a.taps, -a.dilation, divisor=a.stride)
    return _AxisMap(a.outputs, a.size, -a.before, a.taps, a.dilation, scale=a.stride)


@planned
def _plan(target: Target, dtype: DType, p: Problem, which: Pass, config: EpilogueConfig) -> ProductLaunch:
    for_weights, vec_size = which == "conv_backward_weights", vec_size_for(target, dtype, on_gpu=1)
    y, x = (_axis_map(axis, which == "conv_backward_data") for axis in p.axes)
    kernel = config.kernel(
        target,
        ["conv/depthwise/staged.cl"],
        "staged_weights" if for_weights else "staged_gather",
        dtype,
        vec_size=vec_size,
        label=which.replace("conv", "depthwise"),
        READS_AHEAD=False,
        WEIGHTS=for_weights,
        **y.definitions("Y"),
        **x.definitions("X"),
    )

    row_bytes = max(1, x.size, x.source_size * y.scale) * target.vector_bytes
    rows = evenly(y.size, max(1, _BAND_BYTES // row_bytes))
    down, vectors = ceil_div(y.size, rows), ceil_div(p.groups, vec_size)
    bands, wanted = p.images * down, ceil_div(_TASKS_PER_CORE * target.compute_units, vectors)
    task_bands = evenly(bands, max(1, min(_MOST_BANDS, ceil_div(bands, wanted))))
    shares = ceil_div(bands, task_bands)

    source_rows = min(y.source_size, (rows * y.scale + (y.taps - 1) * abs(y.step)) // y.divisor + 2)
    source = source_rows * x.source_size + vec_size
    scratch = source + x.source_size + max(rows * x.size, math.prod(p.kernel)) + vec_size
    parameters = pack(
        kernel,
        "Problem",
        channels=p.groups,
        height=y.size,
        width=x.size,
        source_height=y.source_size,
        source_width=x.source_size,
        origin_y=y.origin,
        **x.row(),
        band_rows=rows,
        bands=bands,
        task_bands=task_bands,
        tasks=shares * vectors,
        down=down,
        vectors=vectors,
        source_vectors=source,
        scratch=scratch,
    )
    launch = Launch(kernel, min(shares * vectors, target.compute_units), parameters)
    return ProductLaunch(launch, shares if for_weights else bands, scratch * vec_size)
