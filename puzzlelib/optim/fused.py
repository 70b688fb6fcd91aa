"""The step of the optimizers that have a rule in update_rules.cl: a few launches for all parameters."""

from collections.abc import Callable, Mapping
from itertools import repeat, zip_longest
from operator import attrgetter, itemgetter
from typing import Any, ClassVar

import numpy as np

from ..errors import ArgumentError, DTypeError
from ..kernels.launch import planned
from ..kernels.updates.loss_scale import UNSETTLED_SKIPS, LossScale
from ..kernels.updates.optimizers import PARTS, check_gradient, update_columns
from ..kernels.updates.update_rules import Numbers, Rule, check_settings
from ..opencl import Tensor, compute_dtype, no_grad
from ..opencl.transaction import Transaction, hold_the_rest, on_rollback
from .flat_state import Needs, lay_out
from .optimizer import Group, Optimizer, State

_real_of = planned(compute_dtype)


class _Columns:
    """The Parameters that a step updates, and for each its state, the parts of that, and its numbers."""

    def __init__(self) -> None:
        self.parameters: list[Tensor] = []
        self.states: list[State] = []
        self.counts: list[int] = []
        self.parts: list[list[Any]] = list(map(list, repeat((), PARTS)))
        self.numbers: list[Numbers] = []  # of each group and count
        self.choices: list[int] = []  # among those


class FusedOptimizer(Optimizer):
    """A parameter gets its state with its first gradient, and counts its own steps."""

    _rule: ClassVar[Rule]
    _scattered = False  # whether the state was loaded, and is not yet in flat buffers
    # Under a loss scale, the Parameters whose counts include steps that only the device knows it skipped.
    _unsettled: tuple[LossScale, list[Tensor]] | None = None

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        transaction = Transaction()
        transaction.may_hold = True
        transaction.run(self._step_unscaled)
        return loss

    def _step_unscaled(self) -> None:
        self._settle()
        self._update(None)

    def _step_gated(self, state: Tensor) -> None:
        """A step, unless OVERFLOWED is set in `state`, which is as a LossScale's with a scale of 1.

        A skipped step stays in the counts, until its transaction is rolled back.
        """
        self._settle()
        self._update(LossScale(state), is_gate=True)

    @property
    def _ends_in_launches(self) -> bool:
        return type(self).step is FusedOptimizer.step and "step" not in self.__dict__

    def _step_scaled(self, scale: LossScale) -> None:
        if not self._ends_in_launches:
            super()._step_scaled(scale)
            return
        parameters = [each for each in self._parameters() if each.grad is not None]
        if (
            self._unsettled is None
            or self._unsettled[0] is not scale
            or not _same(self._unsettled[1], parameters)
        ):
            self._prepare_rollback(keeps_tensors=False)
            self._settle()
            scale.forget_skips()
        self._update(scale)
        self._unsettled = scale, parameters

    def _settle(self) -> None:
        if self._unsettled:
            self._prepare_rollback(keeps_tensors=False)
            (scale, parameters), self._unsettled = self._unsettled, None
            skips = int(scale.field(UNSETTLED_SKIPS))
            for parameter in parameters:
                if "step" in self.state.get(parameter, ()):
                    self.state[parameter]["step"] -= skips

    def _update(self, scale: LossScale | None, is_gate: bool = False) -> None:
        for group in self.param_groups:
            self._check(group)  # settings may have been changed
        columns = self._columns()
        if columns is None:
            self._prepare_rollback(keeps_tensors=False)
            self._settle()
            if scale and not is_gate:
                scale.forget_skips()
            self._lay_out_state()
            columns = self._columns()
        assert columns is not None
        states, counts, unsettled = columns.states, columns.counts, self._unsettled

        def undo() -> None:
            self._unsettled = unsettled
            for state, count in zip(states, counts, strict=True):
                state["step"] = count

        on_rollback(undo, undo)
        hold_the_rest()
        scaling = scale.state if scale else None
        own = columns.parameters, list(map(attrgetter("grad"), columns.parameters))
        update_columns(self._rule, own, columns.parts, columns.numbers, columns.choices, scaling)
        for state, count in zip(states, counts, strict=True):
            state["step"] = count + 1

    def state_dict(self) -> dict[str, Any]:
        self._settle()
        return super().state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._scattered, self._unsettled = True, None

    def _snapshot(self) -> dict[str, Any]:
        """Skipped steps stay in the counts: the device corrects for them, and rounds unlike the host."""
        unsettled, self._unsettled = self._unsettled, None
        try:
            members = set(unsettled[1]) if unsettled else set()
            places = [place for place, each in enumerate(self._parameters()) if each in members]
            return self.state_dict() | {"unsettled": places if unsettled else None}
        finally:
            self._unsettled = unsettled

    def _restore(self, snapshot: dict[str, Any], scale: LossScale | None) -> None:
        everyone = self._parameters()
        unsettled = [everyone[place] for place in snapshot["unsettled"] or ()]
        self.load_state_dict(snapshot)
        self.zero_grad()
        self._lay_out_state()
        self._unsettled = (scale, unsettled) if scale and unsettled else None

    def _initial_state(self, group: Group) -> dict[str, float]:
        """The Tensors that these settings need, each with its first value."""
        return dict.fromkeys(self._rule.parts, 0.0)

    def _columns(self) -> _Columns | None:
        """Those of this step, or None if some state is missing or not where it belongs."""
        if self._scattered:
            return None
        columns = _Columns()
        for group in self.param_groups:
            parameters = [each for each in group["params"] if each.grad is not None]
            states, needed = list(map(self.state.__getitem__, parameters)), self._initial_state(group)
            absent = [None] * len(states)
            try:
                counts = list(map(itemgetter("step"), states))
                for column, name in zip_longest(columns.parts, self._rule.parts):
                    column += list(map(itemgetter(name), states)) if name in needed else absent
            except KeyError:
                return None
            rows: dict[int, int] = {}  # by count
            for count in set(counts):
                rows[count] = len(columns.numbers)
                columns.numbers += (self._rule.numbers(group, count + 1),)
            columns.parameters += parameters
            columns.states += states
            columns.counts += counts
            columns.choices += map(rows.__getitem__, counts)
        dtype = real = None
        for parameter, part in zip(columns.parameters, columns.parts[0], strict=True):
            if parameter.dtype is not dtype:
                dtype, real = parameter.dtype, _real_of(parameter.dtype)
            is_tensor = type(part) is Tensor or (part is not None and isinstance(part, Tensor))
            if is_tensor and (part.driver is not parameter.driver or part.dtype != real):
                return None
        return columns

    def _lay_out_state(self) -> None:
        needs = []
        for group in self.param_groups:
            initial = self._initial_state(group)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    check_gradient(parameter, parameter.grad)
                if parameter.grad is not None or self.state.get(parameter):
                    state = self.state[parameter]
                    self._check_state(parameter, state)
                    held = {name: 0.0 for name in self._rule.parts if name in state}
                    # PyTorch's SGD does not count, but its first step with a momentum is special.
                    state["step"] = state.get("step", 1) if held else 0
                    needs.append(Needs(parameter, state, held | initial))
        with no_grad():
            lay_out(needs)
        self._scattered = False

    def _check(self, group: Group) -> None:
        check_settings(group, self.defaults)

    def _check_state(self, parameter: Tensor, state: State) -> None:
        for name in state.keys() & self._rule.parts:
            if not isinstance(state[name], Tensor):
                raise DTypeError(f"the state {name} must be a Tensor, got a {type(state[name]).__name__}")
            if state[name].shape != parameter.shape:
                raise ArgumentError(
                    f"the state {name} has shape {state[name].shape}, and its parameter {parameter.shape}"
                )

    def _loaded(self, parameter: Tensor, saved: Mapping[str, Any]) -> State:
        """np.asarray and int take PyTorch's tensors too."""
        if unknown := saved.keys() - {"step", *self._rule.parts}:
            raise ArgumentError(f"{type(self).__name__} has no state {sorted(unknown)}")
        real = compute_dtype(parameter.dtype)
        arrays = {name: np.asarray(saved[name], real) for name in saved if name != "step"}
        state = super()._loaded(parameter, arrays)
        self._check_state(parameter, state)
        if "step" in saved:
            state["step"] = int(saved["step"])
            if state["step"] < 0:
                raise ArgumentError(f"a count of steps must not be negative, got {saved['step']}")
        return state


def _same(a: list[Tensor], b: list[Tensor]) -> bool:
    return list(map(id, a)) == list(map(id, b))
