"""`grad`: a backward pass that returns chosen gradients, and may itself be recorded."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from ..errors import ArgumentError, DTypeError, GradientError
from ..kernels.launch import expect_tensor
from ..opencl import Tensor, zeros
from ..opencl.recording import setting
from ..opencl.unwinding import restoring
from .engine import Pass, check, paired, seed_for, sum_for
from .function import Edge, Record, edge_of, slot_of
from .higher_order import expect_recordable


@restoring
def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grads: Tensor | Sequence[Tensor | None] | None = None,
    *,
    retain: bool | None = None,
    create_graph: bool = False,
    allow_unused: bool = False,
) -> tuple[Any, ...]:
    """The gradients of `outputs` with respect to each of `inputs`, as a tuple. No `grad` is changed.

    An input is a Parameter, a Tensor that requires a gradient, or a recorded result. `grads` is as for
    `backward`. With `create_graph` the gradients are recorded, so they have gradients of their own; an
    operation without a second derivative is refused by name. The calls that it goes through are freed,
    unless `retain` is set, as it is by default with `create_graph`. An input that no output depends on is an
    error, or with `allow_unused` gets None.
    """
    if not isinstance(inputs, Iterable):
        raise DTypeError(f"inputs is a Tensor or several, got {type(inputs).__name__}")
    tensors = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    if not tensors:
        raise ArgumentError("there are no inputs to compute a gradient for")
    for index, tensor in enumerate(tensors):
        expect_tensor("an input", tensor)
        if edge_of(tensor) is None:
            raise GradientError(
                f"input {index} requires no gradient: set its requires_grad before the forward pass"
            )
    targets = list(map(edge_of, tensors))
    with setting(enabled=create_graph, autocast=None):
        seeds = [(edge_of(y), seed_for(slot_of(y), dy, create_graph)) for y, dy in paired(outputs, grads)]
        backward = _PassTo(targets, seeds, create_graph if retain is None else retain, create_graph)
        for index, target in enumerate(targets):
            if target not in backward.reached and not allow_unused:
                raise GradientError(
                    f"no output depends on input {index}, or only through no_grad(), detach() or a gradient "
                    "that was computed without create_graph. With allow_unused=True it gets None"
                )
        # A trace that starts without gradients is one of inference.
        with setting(enabled=True):
            backward.run(seeds)
        return tuple(map(backward.gradient_of, tensors, targets))


class _PassTo(Pass):
    """It runs only the calls between the seeds and the `targets`."""

    def __init__(
        self, targets: Iterable[Edge], seeds: Sequence[tuple[Edge, Tensor]], retain: bool, creates_graph: bool
    ) -> None:
        super().__init__(retain)
        self._creates_graph, self._targets = creates_graph, set(targets)
        self._passed: dict[Edge, Tensor] = {}  # the gradients of targets that other targets lie behind
        self._leading: set[Record] = set()  # to a target
        self.reached: set[Edge] = set()
        for record in self._behind([edge for edge, _ in seeds]):
            if any(map(self._wanted, record.edges)):
                self._leading.add(record)

    def _behind(self, edges: list[Edge]) -> list[Record]:
        """Earliest first. A call cannot lead to a result that was made after it."""
        first = min(each[0].sequence if isinstance(each, tuple) else -math.inf for each in self._targets)
        found: set[Record] = set()
        while edges:
            if (edge := edges.pop()) in self._targets:
                self.reached.add(edge)
            if isinstance(edge, tuple) and edge[0] not in found and edge[0].sequence > first:
                found.add(edge[0])
                edges += edge[0].edges
        return sorted(found, key=lambda record: record.sequence)

    def _wanted(self, edge: Edge) -> bool:
        return edge in self._targets or (isinstance(edge, tuple) and edge[0] in self._leading)

    def _collect(self, edges: list[Edge]) -> list[Record]:
        records = sorted(self._leading, key=lambda record: record.sequence)
        for record in records:
            check(record)
            if self._creates_graph:
                expect_recordable(record)
        return records

    def _step(self, record: Record) -> None:
        for edge in ((record, index) for index in range(len(record.outputs))):
            if edge in self._targets and edge in self._arrived:
                self._passed[edge] = self._arrived[edge]
        super()._step(record)

    def _deliver(self, edge: Edge, gradient: Tensor | None) -> None:
        if gradient is None:
            return
        if (earlier := self._arrived.get(edge)) is None:
            self._arrived[edge] = gradient
        elif not self._creates_graph:
            self._arrived[edge] = sum_for(edge, earlier, gradient)
        elif isinstance(edge, Tensor) and earlier.dtype != edge.dtype:  # it is of a 16-bit copy
            self._arrived[edge] = earlier.astype(edge.dtype) + gradient
        else:
            self._arrived[edge] = earlier + gradient

    def gradient_of(self, tensor: Tensor, target: Edge) -> Tensor | None:
        if target not in self.reached:
            return None
        gradient = self._passed.get(target, self._arrived.get(target))
        if gradient is None:
            return zeros(tensor.shape, tensor.dtype, driver=tensor.driver)
        return self._own(gradient) if gradient.dtype == tensor.dtype else gradient.astype(tensor.dtype)
