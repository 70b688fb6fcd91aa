"""The launcher of transposes.cl, which transposes several stacks of matrices in one launch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...opencl import DType, Shape, Target, compute_dtype
from ..launch import Launch, ceil_div, make_kernel, pack, planned
from ..launch.grids import power_of_two

JOBS = 16  # each takes 52 of the 1,024 bytes of arguments that OpenCL promises
_TILE_BITS, _SIDE = 10, 32  # a tile is narrow and long where the matrix is


class Transposes(NamedTuple):
    """The Primitive that reads up to JOBS (count, rows, columns) Tensors, and writes each with its last two
    axes exchanged. Results are of `dtype`, and sources of that or of the type that it computes in."""

    dtype: DType

    def run(self, reads: Sequence[Any], writes: Sequence[Any]) -> None:
        launch = _plan(writes[0].driver.runtime.target, self.dtype, tuple((x.shape, x.dtype) for x in reads))
        unused = [None, None] * (JOBS - len(reads))
        pairs = zip(reads, writes, strict=True)
        launch(*(each for pair in pairs for each in pair), *unused, writes=tuple(writes))


@planned
def _plan(target: Target, dtype: DType, jobs: tuple[tuple[Shape, DType], ...]) -> Launch:
    slots = "(X) " + " ".join(f"X({slot})" for slot in range(JOBS))
    constants: dict[str, Any] = {"JOBS": JOBS, "SLOTS": slots, "TILE_BITS": _TILE_BITS, "READS_AHEAD": False}
    kernel = make_kernel(target, ("movement/transposes.cl",), "transposes", dtype, vec_size=1, **constants)
    entries, groups, elements = [], 0, 1 << _TILE_BITS
    for (count, rows, columns), source in jobs:
        if 1 in (rows, columns):  # nothing moves, so all is one row
            count, rows, columns = 1, 1, count * rows * columns
        width = min(power_of_two(columns), max(_SIDE, elements // power_of_two(rows)))
        sizes = {"rows": rows, "columns": columns, "width_bits": width.bit_length() - 1}
        entries.append(dict(sizes, first_group=groups, wide=source == compute_dtype(dtype)))
        groups += count * ceil_div(columns, width) * ceil_div(rows, elements // width)
    entries += [entries[0] | {"first_group": groups}] * (JOBS - len(entries))
    return Launch(kernel, groups, pack(kernel, "Jobs", at=entries))
