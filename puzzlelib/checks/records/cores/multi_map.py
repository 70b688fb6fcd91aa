"""An expression on lists of Tensors."""

from collections.abc import Sequence
from typing import Any

from ....kernels.cores.expression import Call, Expression
from ....kernels.cores.multi_map import Numbers, Singles, map_many
from ....kernels.cores.multi_tensor import CHUNK, POINTERS
from ....opencl import Tensor
from ....opencl.dtypes import FLOAT16, FLOAT32
from ...record import Bad, Case, Check, Host, normal

_FILE = "pointwise/elementwise.cl"
# (x · single + y · the member's number) − a common number
_EVERY_KIND = Expression(
    5,
    (
        Call(_FILE, "multiply", (0, 2)),
        Call(_FILE, "multiply", (1, 3)),
        Call(_FILE, "add", (5, 6)),
        Call(_FILE, "subtract", (7, 4)),
    ),
    (8,),
)


def whole_chunks(n: int) -> list[int]:
    """Sizes beside which the single numbers that each work-item reads are little traffic."""
    return [CHUNK * n // 4] * n


def _members(sizes: Sequence[int]) -> Case:
    return Case(*(each for size in sizes for each in (normal(size), normal(size), normal())), common=0.75)


def _run(*tensors: Tensor, common: float) -> Any:
    xs = list(tensors[::3])
    numbers = Numbers([1 + index / 8 for index in range(len(xs))])
    map_many(_EVERY_KIND, [xs, list(tensors[1::3]), Singles(tensors[2::3]), numbers, common], xs)
    return xs


def _reference(*arrays: Host, common: float) -> Any:
    members = enumerate(zip(arrays[::3], arrays[1::3], arrays[2::3], strict=True))
    return tuple(x * single + y * (1 + index / 8) - common for index, (x, y, single) in members)


CHECKS = [
    Check(
        "map_many",
        _run,
        _reference,
        samples=[
            _members([1057, 0, 1, CHUNK + 5, 3]),
            _members([9 + i % 7 for i in range(POINTERS // 3 + 2)]),
        ],
        scaled=lambda n: _members(whole_chunks(n)),
        bad=[Bad(Case(normal(3), normal(4), normal(), common=1), "sizes [4], expected [3]")],
        dtypes=(FLOAT32, FLOAT16),
    )
]
