"""The launchers of channels_last.cl."""

import math

from ....opencl import DType, Target, Tensor
from ....opencl.symbols import greatest, least
from ....opencl.watchdog import work_of
from ...gemm.epilogue import PLAIN, Epilogue, EpilogueConfig
from ...gemm.launches import ProductLaunch
from ...launch import Launch, ceil_div, groups_to_fill, pack, planned
from ...spatial.windows import xyz
from ..problem import Problem, as_rows

_VEC_SIZE, _ROWS = 4, 4
_ACROSS = 8  # vectors of channels in a group: 64 bytes of half, and few layers have a ragged last block
_SMALL, _LARGEST = 3, 7  # taps along an axis. A work-item keeps the sums of all of a small window
_MOST_SPAN = 16
_MOST_STEPS = 128  # tiles of a work-item; a longer chain of float additions loses too much


def suits(p: Problem) -> bool:
    windows = all(a.taps <= _LARGEST and a.taps * a.dilation <= _MOST_SPAN and a.stride <= 2 for a in p.axes)
    return windows and len(p.axes) <= 2 and p.channels == p.filters == 1 and p.groups % _VEC_SIZE == 0


def forward(p: Problem, x: Tensor, weight: Tensor, y: Tensor, epilogue: Epilogue) -> None:
    launch = _plan(y.driver.runtime.target, y.dtype, p, "depthwise", epilogue.config)
    launch.forward(x, weight, as_rows(y), epilogue)


def backward_data(p: Problem, dy: Tensor, weight: Tensor, dx: Tensor) -> None:
    _plan(dx.driver.runtime.target, dx.dtype, p, "depthwise_backward_data").run((dy, weight, dx), (dx,))


def backward_weights(p: Problem, dy: Tensor, x: Tensor, dweight: Tensor) -> None:
    _plan(x.driver.runtime.target, x.dtype, p, "depthwise_backward_weights").backward_weights(dy, x, dweight)


@planned
def _plan(
    target: Target, dtype: DType, p: Problem, function: str, config: EpilogueConfig = PLAIN
) -> ProductLaunch:
    (x, y, _), across = xyz(p.axes), min(_ACROSS, target.max_group)
    is_small, rows = max(p.kernel) <= _SMALL, _ROWS if len(p.axes) > 1 else 1
    block = x.taps if is_small else 1
    kernel = config.kernel(
        target,
        ["conv/depthwise/channels_last.cl"],
        function,
        dtype,
        vec_size=_VEC_SIZE,
        READS_AHEAD=False,
        ACROSS=across,
        ROWS=rows,
        BLOCK_X=block,
        TAPS_Y=y.taps,
        WINDOW_X=f"{x.taps}, {x.stride}, {x.dilation}",
        WINDOW_Y=f"{y.taps}, {y.stride}, {y.dilation}",
    )
    width, height = x.outputs, y.outputs
    if function == "depthwise_backward_data":
        width, height = ceil_div(x.size + x.before % x.stride, x.stride), y.size + y.before % y.stride
    bands, blocks = ceil_div(height, rows), ceil_div(p.groups, across * _VEC_SIZE)
    tiles, members = p.images * bands * width, kernel.group_size // across
    units = blocks * (x.taps // block if function == "depthwise_backward_weights" else 1)
    # Where a group ends with sums, it takes as many tiles as leave the device full.
    has_sums = config.has_stats or function == "depthwise_backward_weights"
    steps = least(_MOST_STEPS, tiles * units // (members * groups_to_fill(target))) if has_sums else 1
    split_tiles = greatest(steps, 1) * members
    splits = greatest(1, ceil_div(tiles, split_tiles))
    sizes = {"channels": p.groups, "tiles": tiles, "split_tiles": split_tiles, "splits": splits}
    parameters = pack(kernel, "Depthwise", x=x, y=y, columns=width, bands=bands, blocks=blocks, **sizes)
    products = split_tiles * across * _VEC_SIZE * rows * math.prod(p.kernel)
    return ProductLaunch(
        Launch(kernel, units * splits, parameters, work_of(products, products, dtype)), splits
    )
