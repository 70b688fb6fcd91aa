"""Backward passes that are themselves recorded, for `create_graph`.

What a call keeps is no part of the record: its result is kept unrecorded, and a Parameter perhaps as a 16-bit
copy. So each is *rejoined*: it becomes a new Tensor on the same memory, whose gradient goes where that of the
original does. The call's Context never holds one, as that would be a cycle.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..errors import GradientError
from ..opencl import Tensor
from .function import Context, Edge, Function, Record, behind_probe
from .nested import map_tensors


class PastCall(NamedTuple):
    """What a recorded derivative is given. Under a checkpoint, `ctx` is not the Record's own."""

    record: Record
    ctx: Context

    def argument(self, place: int, kept: Any) -> Any:
        edges = self.record.edges
        return _rejoined(kept, edges[place]) if place < len(edges) else kept

    def result(self, kept: Any, index: int = 0) -> Any:
        return _rejoined(kept, (self.record, index)) if self.record.outputs[index] else kept


def _rejoined(kept: Any, edge: Edge) -> Any:
    if edge is None or not isinstance(kept, Tensor):
        return kept
    if isinstance(edge, Tensor):
        return behind_probe(kept, edge)
    tensor = kept.detach()
    tensor._source = edge
    return tensor


def expect_recordable(record: Record) -> None:
    function = record.function
    assert record.ctx is not None
    if record.ctx._keeps_intermediates:
        raise GradientError(
            f"create_graph cannot go through {record}: it keeps a float Tensor that is neither an argument "
            "nor a result, and that would count as a constant. Compute it again in backward"
        )
    if not (function.supports_create_graph or function._recorded_backward):
        is_users = not function.__module__.startswith("puzzlelib.")
        advice = ". If its backward is made of Tensor operations, set supports_create_graph = True" * is_users
        raise GradientError(
            f"create_graph cannot go through {record}, which has no second derivative{advice}"
        )


def recorded_backward(record: Record, ctx: Context, *dys: Tensor | None) -> Any:
    function, call = record.function, PastCall(record, ctx)
    if function._recorded_backward:
        return function._recorded_backward(call, *dys)
    arguments, results = ({id(tensor()): place for place, tensor in each} for each in ctx._ends)

    def rejoined(kept: Tensor) -> Any:
        if id(kept) in arguments:
            return call.argument(arguments[id(kept)], kept)
        return call.result(kept, results[id(kept)]) if id(kept) in results else kept

    twin = Context()
    vars(twin).update({name: map_tensors(rejoined, value) for name, value in vars(ctx).items()})
    return function.backward(twin, *dys)


class LinearMap(Function):
    """`apply(there, back, x, *constants)` is `there(x, *constants)`, and `back` is its transpose.

    Both may be launchers. A constant may be recorded, if the map is the same for values near it.
    """

    supports_create_graph = True

    @staticmethod
    def forward(
        ctx: Context, there: Callable[..., Tensor], back: Callable[..., Tensor], x: Tensor, *constants: Any
    ) -> Tensor:
        ctx.maps, ctx.constants = (back, there), constants
        return there(x, *constants)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Sequence[Tensor | None]:
        dx = LinearMap.apply(*ctx.maps, dy, *ctx.constants) if ctx.needs_input_grad[2] else None
        return None, None, dx, *[None] * len(ctx.constants)
