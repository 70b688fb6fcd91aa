"""The launcher of tiled_copy.cl."""

from ...opencl import Target, Tensor, View
from ...opencl.dtypes import C_NAMES, FLOAT32, INT32, NARROW_FLOATS, DType
from ...opencl.shapes import contiguous_strides
from ...opencl.trace import Trace
from ..launch import Launch, ceil_div, make_kernel, pack, planned, vec_size_for
from ..launch.layouts import Axis, Layout, capacity_for, layout_of, merge_axes, strided_view

_TILES = {"gpu": (1024, 32), "cpu": (16384, 256)}  # the elements, and the height if both axes are long
_BITS = {1: "uchar", 2: "ushort", 4: "int", 8: "ulong"}


def try_transpose(source: View, destination: Tensor) -> bool:
    """Copy, if this is a copy whose reads would otherwise be far apart. Says whether it was."""
    if isinstance(trace := destination._storage.trace, Trace) and not trace.takes_launches:
        return False
    target = destination.driver.runtime.target
    dtypes = {source.tensor.dtype, destination.dtype}
    suits = source.shape == destination.shape and (len(dtypes) == 1 or dtypes <= {*NARROW_FLOATS, FLOAT32})
    launch = _plan(target, layout_of(source), destination.dtype) if suits and destination.size else None
    if launch:
        launch(source.tensor, destination, writes=(destination,))
    return launch is not None


@planned
def _plan(target: Target, source: Layout, result: DType) -> Launch | None:
    across, *others = merge_axes(
        source.shape, [source.strides_in(source.shape), contiguous_strides(source.shape)]
    )
    down = min([across, *others], key=lambda axis: abs(axis.strides[0]))
    if down is across:
        return None
    others.remove(down)
    vec_size = vec_size_for(target, INT32, on_gpu=1)
    # Bits move as they are, but a CPU transposes only 4 bytes, and so takes 16-bit floats as float32.
    as_floats = source.dtype != result or (result in NARROW_FLOATS and not target.is_gpu)
    if not target.is_gpu and (down.strides[0] != 1 or not (as_floats or result.itemsize == 4)):
        return None
    source_type, result_type = (
        C_NAMES[each] if as_floats else _BITS[each.itemsize] for each in (source.dtype, result)
    )
    elements, side = _TILES[target.schedule]
    height = min(down.size, max(side, elements // across.size))
    width = min(across.size, elements // height)
    kernel = make_kernel(
        target,
        ("movement/tiled_copy.cl",),
        "transpose",
        FLOAT32 if as_floats else INT32,
        vec_size=vec_size,
        READS_AHEAD=False,
        MAX_AXES=capacity_for(others),
        TILE_ELEMENTS=elements,
        SOURCE=source_type,
        RESULT=result_type,
    )
    sides = [
        {"size": size, "stride": strides, "tile": tile, "tiles": ceil_div(size, tile)}
        for (size, strides), tile in ((across, width), (down, height))
    ]
    view = strided_view(others or [Axis(1, (0, 0))], 1)
    groups = ceil_div(across.size, width) * ceil_div(down.size, height) * view.slots
    return Launch(kernel, groups, pack(kernel, "Transposition", across=sides[0], down=sides[1], others=view))
