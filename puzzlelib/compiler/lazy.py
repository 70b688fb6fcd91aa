"""Finding the plan of what a trace has noted, or making it."""

import operator
import weakref
from contextlib import AbstractContextManager
from typing import Any

from ..errors import OutOfMemoryError
from ..kernels.fusion.graph import OUTSIDE, Liveness, refs
from ..kernels.gemm.core import PATIENCE, forget_tiles
from ..kernels.launch.lru import Entry, entry_for
from ..opencl import Driver
from ..opencl.pool import format_bytes
from ..opencl.recording import describe
from ..opencl.storage import Storage
from ..opencl.trace import Slot, Tape, Trace, tracing
from .lowering import Traced, lower
from .plan import Plan
from .prepared import forget_prepared

_PLANS_KEPT = 64  # for each Driver; the one that ran longest ago goes first
_PIECES_KEPT = 2048  # where MIOpen cuts each step into hundreds of short plans
_SHARED = OUTSIDE._replace(shared=True)


def lazily(driver: Driver) -> AbstractContextManager[None]:
    """Compile this thread's work on `driver` in the block, and the backward pass of what it records."""
    return tracing(driver, _run_or_explain)


def _run_or_explain(trace: Trace, tape: Tape) -> None:
    """A plan asks for all its layers' memory at once. The error names the one with the largest result."""
    try:
        _run(trace, tape)
    except OutOfMemoryError as error:
        results = [
            (tape.slots[ref.slot].nbytes, layers)
            for step, (layers, _) in zip(tape.steps, tape.places, strict=True)
            for ref in refs(step.writes)
            if layers and tape.slots[ref.slot].memory is None
        ]
        if results and not hasattr(error, "_layer"):
            size, layers = max(results, key=lambda each: each[0])
            layer = vars(error)["_layer"] = describe(layers)
            error.args = (
                f"{layer}, whose {format_bytes(size)} are the largest result of a compiled call: {error}",
            )
        raise


def _run(trace: Trace, tape: Tape) -> None:
    if not tape.slots:
        return
    driver, storages = trace.driver, [slot.storage() for slot in tape.slots]
    driver.runtime.check_process()
    liveness = tuple(map(_liveness_of, tape.slots, storages))
    is_backward = tuple(map(operator.itemgetter(1), tape.places))
    traced = Traced(tuple(tape.steps), liveness, is_backward, trace.inference)
    if not trace.inference:
        forget_prepared(driver)

    key = traced, driver.runtime.tuning, driver.runtime.tuning.revision
    cache, size = ("pieces", _PIECES_KEPT) if driver.runtime.has_outside_work else ("plans", _PLANS_KEPT)
    entry = entry_for(driver, cache, size, hash(key))  # by its hash, as so long a key is slow to compare
    known, plan = entry.value or (None, None)
    if plan is None or known != key:
        plan = _keep(entry, key, Plan(driver, lower(driver, traced)), driver)
    elif plan.runs == PATIENCE and driver.runtime.target.is_gpu:
        forget_tiles(driver)  # it may have borrowed those of a larger batch, and has become the rule
        plan = _keep(entry, key, Plan(driver, lower(driver, traced), plan.runs), driver)
    try:
        plan.run(trace, tape, storages)
        return
    except OutOfMemoryError:
        if not plan.has_preparations:
            raise
    forget_prepared(driver)  # there is no room for a second copy of the weights
    plan = _keep(entry, key, Plan(driver, lower(driver, traced._replace(inference=False))), driver)
    plan.run(trace, tape, storages)


def _liveness_of(slot: Slot, storage: Storage | None) -> Liveness:
    if slot.memory is None:
        return Liveness(True, storage is not None, slot.nbytes)
    if slot.shared:
        return _SHARED
    return Liveness(False, False, slot.nbytes) if storage is None else OUTSIDE


def _keep(entry: Entry, key: Any, plan: Plan, driver: Driver) -> Plan:
    entry.on_eviction = weakref.ref(entry, lambda _: plan.retire(driver))
    entry.value = key, plan
    return plan
