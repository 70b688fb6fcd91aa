"""`fuse`: a Python function of Tensor operations as generated kernels."""

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from ...errors import ArgumentError, DTypeError
from ...opencl import Driver, Tensor, View
from ...opencl.lazy_copies import lazy_copy, strided
from ...opencl.storage import Storage
from ...opencl.trace import Ref, Step
from ..launch import Generated, refuse_recorded
from ..launch.primitive import perform
from ..pointwise.elementwise import convert
from .capture import Capture
from .graph import size_of
from .passes import Pass, passes_for
from .refusals import IN_PLACE, expect_joinable, refusal


def fuse(function: Callable[..., Any]) -> "Fused":
    """Turn a function of element-wise operations and reductions into one pass over its inputs.

    It takes Tensors, lists of them and plain values, and returns a Tensor or a tuple. Like the other
    kernels, it records nothing. Its Python runs at each call, so nothing in it is frozen.
    """
    if not callable(function):
        raise DTypeError(f"fuse takes a function, got {function!r}")
    return Fused(function)


class Fused:
    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._name = function, getattr(function, "__name__", type(function).__name__)
        self._latest: list[Pass] | None = None

    @property
    def source(self) -> str:
        """The OpenCL C that was generated for the latest call: a function for each pass."""
        if self._latest is None:
            raise ArgumentError(
                f"{self._name} has no source yet: it depends on the arguments, so call it first"
            )
        parts = (
            each.primitive.expression.sources(f"pass{number}") for number, each in enumerate(self._latest, 1)
        )
        return "\n\n".join(text for sources in parts for text in sources if isinstance(text, Generated))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name, given = self._name, _tensors_in((args, kwargs))
        refuse_recorded(name, given)
        if not given:
            raise DTypeError(f"{name} got no Tensor: use puzzlelib.to_device")
        call = _Call(name, given[0].driver)
        returned, refs = self._capture(call, args, kwargs)
        self._latest = passes = passes_for(name, tuple(call.tape.steps), call.sizes(), refs)
        results = iter(call.run_passes(passes, refs))
        return _map_nested(lambda _: next(results), returned)

    def _capture(self, call: "_Call", args: Any, kwargs: Any) -> tuple[Any, tuple[Ref, ...]]:
        name = self._name
        with call.capturing():
            returned = self._function(*_map_nested(call.argument, args), **_map_nested(call.argument, kwargs))
            if not (outputs := _tensors_in(returned)):
                raise DTypeError(
                    f"{name} must return a Tensor or a tuple of them, got {type(returned).__name__}"
                )
            refuse_recorded(name, outputs)  # it may have found a Parameter elsewhere
            return returned, tuple(map(call.result, outputs))


class _Call(Capture):
    """One call of a fused function: what it asks for, and the Tensors that its passes then run on."""

    takes_launches = False

    def __init__(self, name: str, driver: Driver) -> None:
        super().__init__(driver)
        self._name = name

    def argument(self, tensor: Tensor) -> Tensor:
        self.driver.runtime.expect_own(tensor, self._name)
        if not (tensor._storage.lazy_copy and isinstance(view := strided(tensor), View)):
            return self.stand_in(tensor, tensor.shape, tensor.dtype)
        # Steps read the source where they can. Elsewhere they read the argument, which then copies itself.
        source = view._replace(tensor=self.stand_in(view.tensor, (0,), tensor.dtype))
        return self.note(tensor, lazy_copy(source, lambda *_: None))

    def result(self, tensor: Tensor) -> Ref:
        """One that was there before needs memory of its own."""
        if not tensor._storage.lazy_copy:
            ref = self.ref(tensor)
            if self.tape.slots[ref.slot].memory is None and ref.slot not in self.originals:
                return ref
        return self.ref(convert(tensor))

    def sizes(self) -> tuple[int | None, ...]:
        sizes = [slot.nbytes if slot.memory is None else None for slot in self.tape.slots]
        for slot in self.originals:
            sizes[slot] = None
        return tuple(sizes)

    def run_passes(self, passes: list[Pass], results: tuple[Ref, ...]) -> list[Any]:
        driver, values = self.driver, self.tape.values
        places = {slot: (tensor._storage, tensor._offset) for slot, tensor in self.originals.items()}
        for index, slot in enumerate(self.tape.slots):
            if slot.memory is not None:  # the function found it elsewhere
                places[index] = slot.storage() or Storage(slot.memory, slot.nbytes), slot.base
        for ref in (ref for each in passes for ref in each.writes):
            places[ref.slot] = driver.runtime.new_storage(size_of(ref) * ref.dtype.itemsize), 0
        for primitive, reads, writes in passes:
            arguments = [
                each.on(driver, *places[each.slot])
                if isinstance(each, Ref)
                else each.packed(values, primitive.real)
                for each in reads
            ]
            perform(primitive, arguments, [ref.on(driver, *places[ref.slot]) for ref in writes])
        return [ref.on(driver, *places[ref.slot]) for ref in results]

    def add(self, step: Step, written: Sequence[Tensor]) -> None:
        for tensor in written:
            if tensor._storage.trace is not self:  # a real one, which must stay untouched
                self._refuse(*IN_PLACE, step)
        super().add(step, written)

    def launch(self, runtime: Any, launch: Any, arguments: Any, writes: Any) -> bool:
        self._refuse(f"uses {launch.kernel.label}", "")

    def flush(self) -> None:
        self._refuse("reads a Tensor's value on the host, as `if x:`, float(x) and x.get() do", "use where")

    def _refuse(self, what: str, advice: str, *latest: Step) -> NoReturn:
        """An earlier reason comes first. Steps are checked only here and in planning, to save time."""
        for step in (*self.tape.steps, *latest):
            expect_joinable(self._name, step.primitive)
        raise refusal(self._name, what, advice)


def _tensors_in(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    _map_nested(found.append, value)
    return found


def _map_nested(function: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map_nested(function, each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        items = [_map_nested(function, each) for each in value]
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    return function(value) if isinstance(value, Tensor) else value
