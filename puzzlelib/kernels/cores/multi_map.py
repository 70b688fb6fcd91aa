"""The launcher of multi_map.cl, which applies an expression to lists of Tensors in a few launches."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from ...errors import ArgumentError, DTypeError
from ...opencl import Number, Tensor, compute_dtype
from ...opencl.transaction import launch_in_bulk
from ..launch import planned
from ..launch.primitive import pack_number
from .expression import Expression
from .multi_tensor import MultiTensor, pointers_of

_COMMON_BYTES = 72  # what the pointers and the table leave of a kernel's arguments


class Singles(NamedTuple):
    """For each member, a Tensor with one element."""

    tensors: Sequence[Tensor]


class Numbers(NamedTuple):
    """One for each member."""

    values: Sequence[float]


Operand: TypeAlias = list[Tensor] | Singles | Numbers | Number
# Where an operand comes from: a column of a slot, or a place among the numbers.
_Source: TypeAlias = tuple[Literal["elements", "single", "member", "common"], int]


def map_many(expression: Expression, operands: Sequence[Operand], outputs: list[Tensor]) -> None:
    """Compute in the outputs' dtype, which all Tensors have but those of the last list.

    A list that comes twice takes its pointers once. The outputs may be an operand, and must overlap nothing
    else: see `are_independent`.
    """
    real = compute_dtype(outputs[0].dtype)
    columns: dict[int, Sequence[Tensor]] = {id(outputs): outputs}
    sources: list[_Source] = []
    numbers: list[Sequence[float]] = []
    common: list[bytes] = []
    for each in operands:
        if isinstance(each, list | Singles):
            tensors = each.tensors if isinstance(each, Singles) else each
            columns[id(tensors)] = tensors
            sources.append(("elements" if tensors is each else "single", list(columns).index(id(tensors))))
        elif isinstance(each, Numbers):
            sources.append(("member", len(numbers)))
            numbers.append(each.values)
        else:
            sources.append(("common", len(common)))
            common.append(pack_number(each, real))
    own, packed = list(columns.values()), b"".join(common) or bytes(real.itemsize)
    if len(packed) > _COMMON_BYTES:
        raise ArgumentError(f"{len(common)} numbers do not fit beside the Tensors")

    def check() -> None:
        sizes = [each.size for each in outputs]
        for kind, index in sources:
            wanted = [1] * len(sizes) if kind == "single" else sizes
            if kind in ("elements", "single") and (found := [each.size for each in own[index]]) != wanted:
                raise ArgumentError(f"an operand has Tensors of sizes {found}, expected {wanted}")
        if len({each.dtype for column in (outputs, *own[:-1]) for each in column}) > 1:
            raise DTypeError("only the last list may have another dtype")

    core, label = _plan(expression, tuple(sources), len(own), len(numbers), len(common))
    rows = list(zip(*numbers, strict=True))
    launch_in_bulk(
        [
            batch.launch("map_many", packed, writes=batch.tensors, label=label)
            for batch in core.batches(own, (), rows, range(len(rows)), check)
        ]
    )


@planned
def _plan(
    expression: Expression, sources: tuple[_Source, ...], own: int, numbers: int, common: int
) -> tuple[MultiTensor, str]:
    pointers = pointers_of(own)
    arguments, inputs = [], []
    for place, (kind, index) in enumerate(sources):
        if kind in ("member", "common"):
            arguments.append(f"{kind.upper()}_NUMBER({index})")
        else:
            first = sources.index((kind, index))
            arguments.append(f"value{first}")
            if first == place:
                storage = "PARTNER" if index == own - 1 else "T"
                inputs.append(f"X({place}, {storage}, {pointers[index]}, {int(kind == 'single')})")
    definitions = (
        ("INPUTS", "(X) " + " ".join(inputs)),
        ("APPLY", f"expression({', '.join(arguments)})"),
        ("COMMON", max(1, common)),
    )
    core = MultiTensor("cores/multi_map.cl", own, 0, numbers, definitions, expression.sources("expression"))
    return core, f"{'+'.join(expression.functions) or 'copy'}_many"
