"""Deciding for each call whether to replay it, to record it, or only to trace it."""

import functools
import itertools
import operator
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from ..autograd.precision import autocast_key
from ..errors import DTypeError
from ..opencl import Driver, Tensor
from ..opencl.recording import state
from ..opencl.transaction import Transaction
from .family import Family
from .lazy import lazily
from .recorder import Recorder
from .recording import StandInsFailed, difference, expect_same, record
from .replay import Inputs, Missed
from .snapshot import HOOKS, UNWANTED, Snapshot

_FAMILIES_KEPT = 16
# A recording is a debt of 1 and a symbolic one of 4, of which each replay pays 1. Beyond this much, only
# every so many calls is recorded.
_MOST_DEBT, _SYMBOLIC_DEBT = 32, 4
_ATTEMPTS = 3  # a first call may fill a cache, and only seem to keep a Tensor

_grad_of = operator.attrgetter("grad")
_record_of = operator.attrgetter("_is_leaf", "_source")
_form_of = operator.attrgetter("driver", "shape", "dtype")


class State:
    """A Snapshot of the modules, which is kept for as long as it holds."""

    def __init__(self, owners: Sequence[Any], trusted: bool) -> None:
        self.snapshot = snapshot = Snapshot(owners, trusted)
        self.memo: dict[Hashable, Any] = {}  # for what the owners derive from their modules
        if snapshot.obstacle:
            return
        self.is_current, self.key = snapshot.currency_check(), _Key(snapshot.tokens)
        self.leaves = [each for each in snapshot.tensors if each._is_leaf]
        tables = (each for each in snapshot.tables if isinstance(each, dict))
        self.latest_calls = [each["_latest"] for each in tables if "_latest" in each and "_buffers" in each]


class _Key:
    """A long tuple that is hashed once, and compared at once with itself."""

    def __init__(self, tokens: list[Any]) -> None:
        self._tokens = tuple(tokens)
        self._hash = hash(self._tokens)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: Any) -> bool:
        is_equal = self._tokens is other._tokens or self._tokens == other._tokens
        if is_equal:
            self._tokens = other._tokens
        return bool(is_equal)


class Replayer:
    """For one net. With `replay` None, it replays only calls that run no code of the user's."""

    def __init__(self, replay: bool | None) -> None:
        self.replay, self._debt, self._has_warned = replay, 0, False
        self._state: State | None = None
        self._families = functools.lru_cache(_FAMILIES_KEPT)(lambda key: Family())

    def __reduce__(self) -> Any:
        return Replayer, (self.replay,)

    def release(self) -> None:
        """What has been taken out of the modules since the last call is then freed."""
        self._state = None

    def state_of(self, owners: Sequence[Any]) -> State | None:
        """`owners` are the net and what else the calls depend on, and the same each time."""
        kept = self._state
        if self.replay is False or (kept and kept.is_current()):
            return kept
        self._state = None
        new = State(owners, bool(self.replay))
        if not new.snapshot.obstacle:
            self._state = new
            for driver in {each.driver for each in new.snapshot.tensors}:
                driver.runtime.release_with_pool(self)
        return new

    def call(
        self,
        modules: State | None,
        driver: Driver,
        function: Callable[..., Any],
        arguments: list[Any],
        *,
        is_sparse: bool = False,
    ) -> Any:
        """`function(*arguments)`, compiled. All else that it depends on must be among the `modules`.

        With `is_sparse` its launches are those of an eager call, which it is unless it can be replayed.
        """
        members, runtime = state.interceptors.members, driver.runtime
        is_nested = state.layers or members[1:] or (members and type(members[0]) is not Transaction)
        if modules is None or is_nested:
            return _traced(driver, function, arguments, is_sparse)
        given = modules.snapshot
        if not given.obstacle:
            given = Snapshot([arguments], bool(self.replay), uploads=True)
        if given.obstacle and given.obstacle not in (HOOKS, UNWANTED):
            self._warn(f"a call is traced each time: it {given.obstacle}")
        if given.obstacle or (state.enabled and any(map(any, map(_record_of, given.tensors)))):
            return _traced(driver, function, arguments, is_sparse)
        has_other_threads = runtime.has_other_threads()  # which decides whether copies are lazy
        inputs, pattern = _inputs_of(modules, given)
        mode = state.enabled, autocast_key(), not members, is_sparse
        setting = *mode, driver, driver.backend, runtime.has_outside_work
        tuning = runtime.tuning, runtime.tuning.revision, has_other_threads
        family = self._families((modules.key, function.__code__, *setting, *tuning, pattern, *given.tokens))
        if given.lazy_numbers and (family.copies_first or has_other_threads):
            for tensor in given.tensors:
                tensor._storage.buffer  # noqa: B018
            return self.call(modules, driver, function, arguments, is_sparse=is_sparse)

        is_due = family.runs >= family.next_check and (
            modules.snapshot.has_users_code or given.has_users_code
        )
        for replay in () if is_due else family.candidates(inputs.numbers):
            try:
                result = replay.run(driver, inputs)
            except Missed as miss:
                if miss.is_for_good:
                    family.forget(replay)
                continue
            family.note_run(replay, inputs.numbers)
            self._debt -= self._debt > 0
            for latest in modules.latest_calls:
                latest.call = None
            return result

        call = functools.partial(_call, function, arguments)
        if family.failures < _ATTEMPTS and self._may_record():
            try:
                return self._record(
                    family, Recorder(driver, inputs), (modules.snapshot, given), call, is_sparse
                )
            except StandInsFailed as failure:
                cause = "sizes that change" if family.varying else "host arrays"
                obstacle = f"calls with {cause} are traced, as their stand-ins led to {failure}"
            result = _traced(driver, function, arguments, is_sparse)  # which raises, if the error is real
            family.failures += not family.varying
            family.give_up_symbols()
            self._warn(obstacle)
            return result
        return _traced(driver, function, arguments, is_sparse)

    def _may_record(self) -> bool:
        self._debt += 1
        if self._debt >= 2 * _MOST_DEBT:
            self._debt = _MOST_DEBT
        return self._debt <= _MOST_DEBT

    def _record(
        self, family: Family, recorder: Recorder, snapshots: Sequence[Snapshot], call: Any, is_sparse: bool
    ) -> Any:
        inputs, stream, replay = recorder.inputs, recorder.first_stream, recorder.replay
        has_users_code = any(each.has_users_code for each in snapshots)
        rivals = (
            family.candidates(inputs.numbers) if has_users_code and family.runs >= family.next_check else []
        )
        rivals = [each for each in rivals if each.known_for(inputs, stream)]
        varying = () if rivals else family.varying_in(inputs.numbers, snapshots, recorder.driver)
        result = record(recorder, snapshots, varying, call, not is_sparse)
        inputs.counts[:] = recorder.counts
        self._debt += (_SYMBOLIC_DEBT - 1) * bool(varying)
        for rival in rivals:
            if known := rival.known_for(inputs, stream):
                with family.checking():
                    if recorder.obstacle:
                        raise difference(recorder.obstacle, "only")
                    expect_same(rival.signature, known, recorder.facts, "the net")
                self._debt -= 1
                return result
        if recorder.obstacle:
            family.failures += 1
            if family.failures == _ATTEMPTS:
                self._warn(f"a call is traced each time: {recorder.obstacle}")
        elif rivals and family.varying:  # its counts are new to them. The next call records that symbolically
            family.next_check += 1
        else:
            replay.signature = recorder.facts if has_users_code else []
            family.add(replay, inputs.numbers, snapshots)
        return result

    def _warn(self, obstacle: str) -> None:
        if self.replay and not self._has_warned:
            self._has_warned = True
            warnings.warn(f"despite replay=True, {obstacle}", stacklevel=1)


def checked_replay(replay: Any) -> bool | None:
    if not isinstance(replay, bool | None):
        raise DTypeError(f"replay is True, False or None, got {replay!r}")
    return replay


def _call(function: Callable[..., Any], arguments: list[Any]) -> Any:
    return function(*arguments)


def _traced(driver: Driver, function: Callable[..., Any], arguments: list[Any], is_sparse: bool) -> Any:
    if is_sparse:
        return function(*arguments)
    with lazily(driver):
        return function(*arguments)


def _inputs_of(modules: State, given: Snapshot) -> tuple[Inputs, Hashable]:
    """Also the pattern of the gradients that there are, and of the Tensors that share memory."""
    own, leaves = modules.snapshot, modules.leaves if state.enabled else []
    gradients: list[Tensor] = list(map(_grad_of, leaves))
    has_gradient = tuple(map(operator.is_not, gradients, itertools.repeat(None)))
    gradients = list(itertools.compress(gradients, has_gradient))
    tensors = own.tensors + given.tensors + gradients
    storages, offsets = [each._storage for each in tensors], [each._offset for each in tensors]
    sharing: Hashable = None
    if len(set(storages)) < len(storages):
        firsts = list(map(dict[Any, int]().setdefault, storages, itertools.count()))
        sharing = *firsts, *map(operator.sub, offsets, map(offsets.__getitem__, firsts))
    objects, numbers = own.objects + given.objects + gradients, (*own.numbers, *given.numbers)
    inputs = Inputs(tensors, storages, offsets, given.arrays, objects, numbers, leaves, [])
    return inputs, (has_gradient, *map(_form_of, gradients), sharing)
