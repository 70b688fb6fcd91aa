"""The backward pass: goes through the recorded calls, latest first."""

import math
import threading
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import takewhile
from typing import Any

from ..errors import ArgumentError, GradientError, PuzzleError
from ..kernels.launch import expect_tensor
from ..kernels.pointwise.elementwise import convert, elementwise
from ..opencl import DType, Tensor, ones, recording, zeros
from ..opencl.storage import storage_serials
from ..opencl.trace import if_work_fails, tracing
from ..opencl.transaction import Transaction
from ..opencl.unwinding import restoring
from .function import Context, Dropped, Edge, Record, Slot, edge_of, name_layer, reaches_leaf, slot_of
from .higher_order import recorded_backward

_accumulating = threading.RLock()  # threads may add into one Parameter


def backward(
    outputs: Tensor | Sequence[Tensor],
    grads: Tensor | Sequence[Tensor | None] | None = None,
    *,
    retain: bool = False,
) -> None:
    """Add the gradients of `outputs` into the `grad` of every Parameter that they depend on.

    `grads` has the upstream gradient of each output; that of a single number may be None. The record is
    freed on the way, unless `retain` is set.
    """
    pairs = paired(outputs, grads)
    if not any(reaches_leaf(edge_of(y)) for y, _ in pairs):
        raise GradientError(
            "there is no gradient to compute: the output depends on no Parameter that requires one, or it "
            "was computed under no_grad() or after detach()"
        )
    Pass(retain).run([(edge_of(y), seed_for(slot_of(y), dy)) for y, dy in pairs])


def paired(
    outputs: Tensor | Sequence[Tensor], grads: Tensor | Sequence[Tensor | None] | None
) -> list[tuple[Tensor, Tensor | None]]:
    tensors = [outputs] if isinstance(outputs, Tensor) else list(outputs)
    upstream = [None] * len(tensors) if grads is None else grads if isinstance(grads, Sequence) else [grads]
    if len(upstream) != len(tensors):
        raise ArgumentError(f"got {len(upstream)} gradients for {len(tensors)} outputs")
    for tensor in tensors:
        expect_tensor("an output", tensor)
    return list(zip(tensors, upstream, strict=True))


def seed_for(slot: Slot | None, gradient: Tensor | None, stays_recorded: bool = False) -> Tensor:
    """The checked upstream gradient of an output."""
    if slot is None:
        raise GradientError("an integer output has no gradient")
    if gradient is None:
        if any(size != 1 for size in slot.shape):
            raise ArgumentError(f"an output of shape {slot.shape} is not one number, so it needs a gradient")
        return ones(slot.shape, slot.dtype, driver=slot.driver)
    expect_tensor("a gradient", gradient)
    if gradient.shape != slot.shape:
        raise ArgumentError(f"an output of shape {slot.shape} got a gradient of shape {gradient.shape}")
    return _fitted(gradient if stays_recorded else gradient.detach(), slot)


def _fitted(gradient: Tensor, slot: Slot) -> Tensor:
    if gradient.driver is not slot.driver:
        raise ArgumentError(f"a gradient is on {gradient.driver}, and its Tensor on {slot.driver}")
    return gradient if gradient.dtype == slot.dtype else _copied(gradient, slot.dtype)


def _copied(gradient: Tensor, dtype: DType) -> Tensor:
    return gradient.astype(dtype) if gradient._source or gradient._is_leaf else convert(gradient, dtype)


class Pass:
    """One backward pass. It stops at `probes`, and keeps the gradients that arrive there."""

    _creates_graph = False

    def __init__(self, retain: bool, probes: Collection[Record] = ()) -> None:
        self._retain, self._probes = retain, probes
        self._first_probe = min((probe.sequence for probe in probes), default=math.inf)
        self._arrived: dict[Any, Tensor] = {}  # by Edge
        self._uses: Counter[Tensor] = Counter()  # of each leaf, still to come
        self._first_serial = next(storage_serials)
        self._pending: list[Record] = []  # earliest first
        self._recomputed: dict[Record, Context] = {}  # of pending calls in a checkpoint
        self._given_away: set[int] = set()  # to the user, or to a Function or hook that may keep them

    @restoring
    def run(self, seeds: Sequence[tuple[Edge, Tensor]]) -> None:
        seeds = [(edge, gradient) for edge, gradient in seeds if self._wanted(edge)]
        records = self._collect([edge for edge, _ in seeds])
        trace = next((record.trace for record in records if record.trace), None)
        with tracing(trace.driver, trace.run) if trace else nullcontext():
            self._run_steps(seeds, records)

    def _run_steps(self, seeds: Sequence[tuple[Edge, Tensor]], records: list[Record]) -> None:
        state = recording.state
        before = state.enabled, state.layers, state.backward, state.autocast
        state.enabled, state.backward, state.autocast = self._creates_graph, True, None
        self._pending = records
        try:
            growing = {leaf.grad._storage for leaf in self._uses if leaf.grad is not None}
            for edge, gradient in [
                (edge, convert(dy) if dy._storage in growing else dy) for edge, dy in seeds
            ]:
                self._deliver(edge, gradient)
            while records:
                state.layers = records[-1].layers
                self._step(records.pop())
        finally:
            state.enabled, state.layers, state.backward, state.autocast = before

    def gradient_at(self, probe: Record) -> Tensor:
        gradient, slot = self._arrived.get((probe, 0)), probe.outputs[0]
        assert slot is not None
        return zeros(slot.shape, slot.dtype, driver=slot.driver) if gradient is None else self._own(gradient)

    def _wanted(self, edge: Edge) -> bool:
        if isinstance(edge, Tensor):
            return edge._is_leaf
        # Only calls made after the probes can lead to them.
        return edge is not None and (reaches_leaf(edge) or edge[0].sequence >= self._first_probe)

    def _collect(self, edges: list[Edge]) -> list[Record]:
        """The calls to run, earliest first. All are checked here, so that a refusal changes no gradient."""
        found: set[Record] = set()
        while edges:
            edge = edges.pop()
            if isinstance(edge, Tensor):
                self._uses[edge] += 1
            elif edge is not None and (record := edge[0]) not in found and record not in self._probes:
                check(record)
                found.add(record)
                edges += filter(self._wanted, record.edges)
        return sorted(found, key=lambda record: record.sequence)

    def _step(self, record: Record) -> None:
        ctx, wanted = record.ctx, tuple(map(self._wanted, record.edges))
        assert ctx is not None
        upstream = [self._arrived.pop((record, index), None) for index in range(len(record.outputs))]
        gradients: Sequence[Any] = ()
        if any(each is not None for each in upstream):
            if type(ctx) is Dropped:
                ctx = self._computed_again(record)
            ctx.needs_input_grad = wanted
            versions = {each._storage: each._storage.version for each in upstream if each is not None}
            self._given_away.update(storage.serial for storage in versions)
            try:
                dys = upstream if ctx._takes_none else map(_or_zeros, upstream, record.outputs)
                if self._creates_graph:
                    result = recorded_backward(record, ctx, *dys)
                else:
                    result = record.function.backward(ctx, *dys)
            except PuzzleError as error:
                name_layer(error)
                raise
            if any(storage.version != version for storage, version in versions.items()):
                raise GradientError(f"{record} wrote into a gradient that it was given, and others may share")
            gradients = result if isinstance(result, tuple | list) else (result,)
            if any(each is not None for each in gradients[len(wanted) :]) or any(wanted[len(gradients) :]):
                raise GradientError(
                    f"{record} has {len(wanted)} arguments, but returned {len(gradients)} gradients"
                )
        elif self._recomputed:
            self._recomputed.pop(record, None)
        if not self._retain:
            record.free()
        for index, edge in enumerate(record.edges):
            if wanted[index]:
                gradient = gradients[index] if gradients else None
                if gradient is not None:
                    gradient = _checked(record, index, gradient, self._creates_graph)
                self._deliver(edge, gradient)

    def _computed_again(self, record: Record) -> Context:
        """Also for the pending calls of its checkpoint. What comes back may be of one inside that."""
        recomputed, outermost = self._recomputed, record.ctx
        assert outermost is not None
        start = outermost.region.start
        within = record, *takewhile(lambda each: each.sequence > start, reversed(self._pending))
        while type(dropped := recomputed.get(record, outermost)) is Dropped:
            contexts = dropped.region.contexts()
            for each in within:
                if type(own := recomputed.get(each, each.ctx)) is Dropped and own.region is dropped.region:
                    recomputed[each] = contexts[own.index]
        return recomputed.pop(record)

    def _deliver(self, edge: Edge, gradient: Tensor | None) -> None:
        if gradient is not None:
            # Never in place: a gradient may be on its way to several Tensors.
            earlier = self._arrived.get(edge)
            self._arrived[edge] = gradient if earlier is None else sum_for(edge, earlier, gradient)
        if isinstance(edge, Tensor):
            self._uses[edge] -= 1
            if self._uses[edge] == 0 and edge in self._arrived:
                self._accumulate(edge, self._arrived.pop(edge))

    def _accumulate(self, leaf: Tensor, gradient: Tensor) -> None:
        with _accumulating:
            if leaf.grad is None:
                if_work_fails(id(leaf), partial(setattr, leaf, "grad", None))
                dtype = gradient.dtype if recording.state.narrow_gradients else leaf.dtype
                # A hook may write into it while the pass still needs it elsewhere.
                is_copied = leaf._hooks or dtype != gradient.dtype
                leaf.grad = convert(gradient, dtype) if is_copied else self._own(gradient)
            elif leaf.grad.dtype.itemsize < leaf.dtype.itemsize:  # left by a Trainer in mixed precision
                if_work_fails(id(leaf), partial(setattr, leaf, "grad", leaf.grad))
                leaf.grad = sum_for(leaf, leaf.grad, gradient)
            else:
                with recording.bypassing(Transaction):  # a gradient is not worth a copy
                    elementwise("add", leaf.grad, gradient, out=leaf.grad)
        for hook in list((leaf._hooks or {}).values()):
            hook(leaf)

    def _own(self, gradient: Tensor) -> Tensor:
        """`gradient` for the user to keep and change: itself if this pass made it for no one else."""
        serial = gradient._storage.serial
        if serial < self._first_serial or serial in self._given_away:
            return _copied(gradient, gradient.dtype)
        self._given_away.add(serial)
        return gradient


def sum_for(edge: Edge, a: Tensor, b: Tensor) -> Tensor:
    """The gradients of a Parameter's 16-bit copy add up in the Parameter's own type."""
    if isinstance(edge, Tensor) and a.dtype != edge.dtype:
        return elementwise("add", a, b, out=a._new(dtype=edge.dtype))
    return elementwise("add", a, b)


def _or_zeros(gradient: Tensor | None, slot: Slot | None) -> Tensor | None:
    return zeros(slot.shape, slot.dtype, driver=slot.driver) if gradient is None and slot else gradient


def check(record: Record) -> None:
    if record.ctx is None:
        raise GradientError(
            f"backward has already gone through {record} and freed it: pass retain=True to the first "
            "backward, or detach() what is carried over from an earlier step"
        )
    if any(storage.version != version for storage, version in record.versions):
        raise GradientError(
            f"a Tensor that {record} needs for its gradient was overwritten after the forward pass, "
            "by an optimizer step or another write in place"
        )
    if getattr(record.function, "backward", None) is None:
        raise GradientError(f"{record} has no backward method")


def _checked(record: Record, index: int, gradient: Any, stays_recorded: bool) -> Tensor:
    slot = record.inputs[index]
    assert slot is not None
    if not isinstance(gradient, Tensor) or gradient.shape != slot.shape:
        got = f"shape {gradient.shape}" if isinstance(gradient, Tensor) else f"a {type(gradient).__name__}"
        raise GradientError(
            f"the gradient of argument {index} of {record} must have shape {slot.shape}, got {got}"
        )
    return _fitted(gradient.detach() if gradient.requires_grad and not stays_recorded else gradient, slot)
