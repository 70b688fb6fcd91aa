"""Recording other Tensors in the place of a call's arguments, whose lists and dicts stay the caller's own."""

from collections import ChainMap
from collections.abc import Callable
from typing import Any

from ..opencl.recording import RUNNING_STAND_INS, state
from ..opencl.tensor import Tensor
from ..opencl.unwinding import ensuring
from .nested import WithFeatures, entries_of, rebuilt


class StandIns(ensuring):
    """A block in which each Tensor of the arguments counts as what `twin_of` makes of it, on the same memory.

    One that is no part of a list or a dict is replaced. The others stay, and the record looks up their twins.
    """

    def __init__(self, twin_of: Callable[[Tensor], Tensor], each_place_counts: bool = True) -> None:
        self._twin_of, self._each_place_counts = twin_of, each_place_counts
        self._outer, self._twins = state.stand_ins, dict[Tensor, Tensor]()
        self._swaps: list[tuple[Any, Any, Any]] = []

    def put_in(self, args: tuple[Any, ...]) -> Any:
        args = self._visit(args, False)
        if self._twins:
            state.stand_ins = ChainMap(self._twins, self._outer)  # type: ignore[arg-type]
            RUNNING_STAND_INS.update(self._twins if self._each_place_counts else ())
        return args

    def cleanup(self) -> None:
        state.stand_ins = self._outer
        for tensor, twin in self._twins.items():
            if RUNNING_STAND_INS.get(tensor) is twin:
                RUNNING_STAND_INS.pop(tensor, None)
        for container, own, lent in reversed(self._swaps):
            for key, each in entries_of(container):
                if each is lent:
                    container[key] = own

    def _visit(self, value: Any, is_callers: bool) -> Any:
        if isinstance(value, Tensor):
            if is_callers and value not in self._twins:
                self._twins[value] = self._twin_of(value)
                return value
            # In [x, x], each place has its own gradient. So the second holds its twin, for the block.
            return self._twin_of(value) if self._each_place_counts or not is_callers else value
        if isinstance(value, WithFeatures):
            features = self._visit(value.features, is_callers)
            return value if features is value.features else value.replace_feature(features)
        if isinstance(value, tuple):
            return rebuilt(value, [self._visit(each, is_callers) for each in value])
        for key, each in entries_of(value) if isinstance(value, list | dict) else ():
            if (lent := self._visit(each, True)) is not each:
                self._swaps.append((value, each, lent))
                value[key] = lent
        return value
