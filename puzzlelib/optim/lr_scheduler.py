"""Learning-rate schedules, as in torch.optim.lr_scheduler. Call a scheduler's `step` after the optimizer's.

A schedule only changes `optimizer.param_groups` on the host. To resume a run, make the optimizer and the
scheduler as before: the Trainer's checkpoints have the state of both.
"""

import bisect
import copy
import itertools
import math
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from types import FunctionType
from typing import Any, Literal

from ..errors import ArgumentError, DTypeError
from ..kernels.launch import one_of
from ..modules.arguments import count
from .optimizer import Group, Optimizer

__all__ = [
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "OneCycleLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]


_living: "weakref.WeakKeyDictionary[LRScheduler, None]" = weakref.WeakKeyDictionary()


def schedules_of(optimizer: Optimizer) -> list["LRScheduler"]:
    """In the order in which they were made, so that a checkpoint has them without being told."""
    return [each for each in list(_living) if each.optimizer is optimizer]


class LRScheduler:
    """The base of the schedules. A subclass writes `get_lr`, from `last_epoch` and `base_lrs`.

    `last_epoch` is the number of steps so far. As an argument it is −1, or the last step of an earlier run.
    """

    _unsaved: tuple[str, ...] = ("optimizer",)

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        groups = _groups_of(optimizer)
        self.optimizer, self.last_epoch = optimizer, count("last_epoch", last_epoch, least=-1)
        if last_epoch >= 0:
            _expect_resumed(groups, "initial_lr")
        for group in groups:
            group.setdefault("initial_lr", group["lr"])
        self.base_lrs: list[float] = [group["initial_lr"] for group in groups]
        self._start()
        _living[self] = None

    def get_lr(self) -> list[float]:
        """Each group's rate at step `last_epoch`. Only `step` should call it."""
        raise NotImplementedError(f"{type(self).__name__} has no get_lr method")

    def step(self) -> None:
        self._advance(self.get_lr)

    def get_last_lr(self) -> list[float]:
        """Each group's rate as the latest step set it."""
        return list(self._last_lr)

    def state_dict(self) -> dict[str, Any]:
        """A copy of everything but the optimizer, which saves the rates that are in force."""
        return copy.deepcopy({name: each for name, each in vars(self).items() if name not in self._unsaved})

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self._check_saved(state_dict)
        self._load(state_dict)

    def _check_saved(self, saved: Mapping[str, Any]) -> None:
        if not isinstance(saved, Mapping):
            raise DTypeError(f"a scheduler's state is a dict, got a {type(saved).__name__}")
        if missing := self.state_dict().keys() - saved.keys():
            raise ArgumentError(f"the saved state lacks {sorted(missing)} of {type(self).__name__}")

    def _load(self, saved: Mapping[str, Any]) -> None:
        vars(self).update({name: copy.deepcopy(saved[name]) for name in saved if name not in self._unsaved})

    def _start(self) -> None:
        """The step that the constructor takes."""
        self.step()

    def _take_over(self) -> None:
        """Begin anew, after another schedule."""
        self.last_epoch = -1
        self._start()

    def _advance(self, rates: Callable[[], list[float]]) -> None:
        self.last_epoch += 1
        self._last_lr = list(rates())
        groups = self.optimizer.param_groups
        if len(self._last_lr) != len(groups):
            raise ArgumentError(
                f"{type(self).__name__} has rates for {len(self._last_lr)} groups, and the optimizer has "
                f"{len(groups)}: add groups before making the scheduler"
            )
        for group, rate in zip(groups, self._last_lr, strict=True):
            group["lr"] = rate


class _Chainable(LRScheduler):
    """Works on the rates that are in force, so it combines with other schedules and with changes by hand."""

    def get_lr(self) -> list[float]:
        return self._scaled(self._factor(self.last_epoch))

    def _factor(self, epoch: int) -> float:
        """Of the rate at `epoch` over the rate before it."""
        return 1

    def _scaled(self, factor: float) -> list[float]:
        return [group["lr"] * factor for group in self.optimizer.param_groups]

    def _start(self) -> None:
        """A resumed optimizer comes with the rates of this step."""
        self._advance(lambda: self._scaled(self._factor(0) if self.last_epoch == 0 else 1))

    def _take_over(self) -> None:
        for group, rate in zip(self.optimizer.param_groups, self.base_lrs, strict=False):
            group["lr"] = rate
        super()._take_over()


class StepLR(_Chainable):
    """Multiplies the rate by `gamma` every `step_size` steps."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size, self.gamma = count("step_size", step_size), _number("gamma", gamma)
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma if epoch and epoch % self.step_size == 0 else 1

    def _start(self) -> None:
        self.step()  # PyTorch decays at once if it resumes at a multiple of step_size


class MultiStepLR(_Chainable):
    """Multiplies the rate by `gamma` at each of the `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = _steps(milestones), _number("gamma", gamma)
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** self.milestones.count(epoch)

    def _start(self) -> None:
        self.step()  # as StepLR


class ExponentialLR(_Chainable):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = _number("gamma", gamma)
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma if epoch else 1


class LinearLR(_Chainable):
    """A warm-up: the rate's factor goes from `start_factor` to `end_factor` in `total_iters` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self.start_factor = _number("start_factor", start_factor, most=1, positive=True)
        self.end_factor = _number("end_factor", end_factor, most=1)
        self.total_iters = count("total_iters", total_iters, least=0)
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        if epoch == 0:
            return self.start_factor
        if epoch > self.total_iters:
            return 1
        before, now = (
            self.start_factor * (self.total_iters - done) + self.end_factor * done
            for done in (epoch - 1, epoch)
        )
        return now / before


class CosineAnnealingLR(_Chainable):
    """The rate falls to `eta_min` along half a cosine wave of `T_max` steps, and then rises again."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = _number("T_max", T_max, positive=True), _number("eta_min", eta_min)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        floor, groups = self.eta_min, self.optimizer.param_groups
        before, now = (_cosine(1, 0, done / self.T_max) for done in (self.last_epoch - 1, self.last_epoch))
        if (self.last_epoch - 1) % (2 * self.T_max) == self.T_max:  # at the floor there is nothing to scale
            return [g["lr"] + (base - floor) * now for g, base in zip(groups, self.base_lrs, strict=False)]
        return [floor + (group["lr"] - floor) * (now / before) for group in groups]


class LambdaLR(LRScheduler):
    """The rate is the initial one times `lr_lambda(step)`. A list has a function for each group.

    The state includes the attributes of callable objects, but no functions.
    """

    _unsaved = "optimizer", "lr_lambdas"

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = _per_group("lr_lambda", lr_lambda, optimizer)
        if not all(map(callable, self.lr_lambdas)):
            raise DTypeError(f"lr_lambda must be a function of the step, got {lr_lambda!r}")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [
            base * factor(self.last_epoch)
            for base, factor in zip(self.base_lrs, self.lr_lambdas, strict=True)
        ]

    def state_dict(self) -> dict[str, Any]:
        attributes = [
            None if isinstance(f, FunctionType) else getattr(f, "__dict__", None) for f in self.lr_lambdas
        ]
        return super().state_dict() | {"lr_lambdas": copy.deepcopy(attributes)}

    def _load(self, saved: Mapping[str, Any]) -> None:
        super()._load(saved)
        for factor, attributes in zip(self.lr_lambdas, saved["lr_lambdas"], strict=False):
            if attributes:
                vars(factor).update(copy.deepcopy(attributes))


class OneCycleLR(LRScheduler):
    """The rate rises from max_lr / div_factor to `max_lr`, then falls to its start over `final_div_factor`.

    It is stepped after every batch, `total_steps` or epochs · steps_per_epoch times, of which the rise takes
    the share `pct_start`. With `three_phase`, the rate first falls back to its start as fast as it rose. The
    momentum, or Adam's first beta, moves the other way (Smith and Topin, 2018).
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: Literal["cos", "linear"] = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        groups = _groups_of(optimizer)
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ArgumentError("OneCycleLR needs total_steps, or both epochs and steps_per_epoch")
            total_steps = count("epochs", epochs) * count("steps_per_epoch", steps_per_epoch)
        if anneal_strategy not in _CURVES:
            raise ArgumentError(f"anneal_strategy is 'cos' or 'linear', got {anneal_strategy!r}")
        if cycle_momentum and not optimizer.defaults.keys() & {"momentum", "betas"}:
            raise ArgumentError(f"{type(optimizer).__name__} has no momentum: pass cycle_momentum=False")
        self.total_steps = count("total_steps", total_steps)
        self.pct_start = _number("pct_start", pct_start, 1)
        self.anneal_strategy, self.three_phase = anneal_strategy, three_phase
        self.cycle_momentum = cycle_momentum

        given = {"max_lr": max_lr}
        if cycle_momentum:
            given |= {"base_momentum": base_momentum, "max_momentum": max_momentum}
        ends = {
            name: [_number(name, each) for each in _per_group(name, given[name], optimizer)] for name in given
        }
        ends["initial_lr"] = [
            rate / _number("div_factor", div_factor, positive=True) for rate in ends["max_lr"]
        ]
        last = _number("final_div_factor", final_div_factor, positive=True)
        ends["min_lr"] = [rate / last for rate in ends["initial_lr"]]
        for name, values in ends.items():
            if last_epoch == -1:
                for group, value in zip(groups, values, strict=True):
                    group[name] = value
            else:
                _expect_resumed(groups, name)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise ArgumentError(
                f"OneCycleLR has {self.total_steps} steps, and this is step {self.last_epoch}"
            )
        curve, (start, end, share) = _CURVES[self.anneal_strategy], self._phase()
        groups = self.optimizer.param_groups[: len(self.base_lrs)]
        for group in groups if self.cycle_momentum else ():
            momentum = curve(group[_MOMENTUM_AT[start]], group[_MOMENTUM_AT[end]], share)
            if "betas" in self.optimizer.defaults:
                group["betas"] = (momentum, *group["betas"][1:])
            else:
                group["momentum"] = momentum
        return [curve(group[start], group[end], share) for group in groups]

    def _phase(self) -> tuple[str, str, float]:
        """The rates between which this step lies, and how far along it is."""
        peak = self.pct_start * self.total_steps - 1
        corners = [(0.0, "initial_lr"), (peak, "max_lr"), (self.total_steps - 1, "min_lr")]
        if self.three_phase:
            corners.insert(2, (2 * peak, "initial_lr"))
        phases = list(itertools.pairwise(corners))
        (first, start), (last, end) = next((p for p in phases if self.last_epoch <= p[1][0]), phases[-1])
        return start, end, (self.last_epoch - first) / (last - first) if last != first else 1


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a metric has not improved for more than `patience` steps.

    An improvement is one by more than `threshold`, relative or absolute. After a cut, `cooldown` steps do not
    count. The rate stays at `min_lr` or above, and a cut by less than `eps` is not made.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: Literal["min", "max"] = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: Literal["rel", "abs"] = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self.min_lrs = [_number("min_lr", each) for each in _per_group("min_lr", min_lr, optimizer)]
        self.mode = one_of("mode", mode, ("min", "max"))
        self.threshold_mode = one_of("threshold_mode", threshold_mode, ("rel", "abs"))
        self.factor = _number("factor", factor)
        if factor >= 1:
            raise ArgumentError(f"factor must be below 1, got {factor}")
        self.threshold, self.eps = _number("threshold", threshold), _number("eps", eps)
        self.patience, self.cooldown = count("patience", patience, 0), count("cooldown", cooldown, 0)
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        # Unlike the others, it leaves no initial_lr in the groups for a later schedule to start from.
        self.optimizer, self._last_lr = optimizer, [group["lr"] for group in optimizer.param_groups]
        _living[self] = None

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        """`metrics` is one number, such as an epoch's `val_loss`."""
        if not hasattr(metrics, "__float__"):
            raise DTypeError(
                f"ReduceLROnPlateau.step takes a number, such as epoch.val_loss, got {metrics!r}"
            )
        _per_group("min_lr", self.min_lrs, self.optimizer)
        if self._is_better(value := float(metrics)):
            self.best, self.num_bad_epochs = value, 0
        else:
            self.num_bad_epochs += 1
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        rates = [group["lr"] for group in self.optimizer.param_groups]
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            rates = list(map(self._cut, rates, self.min_lrs))
        self._advance(lambda: rates)

    def _is_better(self, value: float) -> bool:
        margin = self.threshold if self.mode == "max" else -self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return value > bar if self.mode == "max" else value < bar

    def _cut(self, rate: float, least: float) -> float:
        lower = max(rate * self.factor, least)
        return lower if rate - lower > self.eps else rate


class SequentialLR(LRScheduler):
    """One schedule after another. At each of the `milestones`, the next begins from its initial rates."""

    _unsaved = "optimizer", "_schedulers"

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Iterable[int],
        last_epoch: int = -1,
    ) -> None:
        self._schedulers, self._milestones = list(schedulers), _steps(milestones)
        for scheduler in self._schedulers:
            if not isinstance(scheduler, LRScheduler):
                raise DTypeError(f"SequentialLR takes schedulers, got a {type(scheduler).__name__}")
            if isinstance(scheduler, ReduceLROnPlateau):
                raise ArgumentError("SequentialLR has no metric to give a ReduceLROnPlateau")
            if scheduler.optimizer is not optimizer:
                raise ArgumentError(f"the {type(scheduler).__name__} belongs to another optimizer")
        if len(self._milestones) != len(self._schedulers) - 1 or self._milestones != sorted(self._milestones):
            raise ArgumentError(
                f"milestones are in rising order, one between each two schedulers: got {self._milestones} "
                f"for {len(self._schedulers)}"
            )
        if last_epoch != -1:
            raise ArgumentError(f"SequentialLR resumes by load_state_dict, not by last_epoch={last_epoch}")
        super().__init__(optimizer)

    def step(self) -> None:
        self._advance(self._step_current)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [each.state_dict() for each in self._schedulers]}

    def _step_current(self) -> list[float]:
        current = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch == 0 or self.last_epoch in self._milestones:
            current._take_over()
        else:
            current.step()
        return current.get_last_lr()

    def _check_saved(self, saved: Mapping[str, Any]) -> None:
        super()._check_saved(saved)
        if len(saved["_schedulers"]) != len(self._schedulers):
            raise ArgumentError(
                f"{len(saved['_schedulers'])} schedulers were saved, not {len(self._schedulers)}"
            )
        for scheduler, each in zip(self._schedulers, saved["_schedulers"], strict=True):
            scheduler._check_saved(each)

    def _load(self, saved: Mapping[str, Any]) -> None:
        super()._load(saved)
        for scheduler, each in zip(self._schedulers, saved["_schedulers"], strict=True):
            scheduler._load(each)


def _cosine(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * share)) / 2


def _line(start: float, end: float, share: float) -> float:
    return start + (end - start) * share


_CURVES = {"cos": _cosine, "linear": _line}
_MOMENTUM_AT = {"initial_lr": "max_momentum", "max_lr": "base_momentum", "min_lr": "max_momentum"}


def _groups_of(optimizer: Optimizer) -> list[Group]:
    if not isinstance(optimizer, Optimizer):
        raise DTypeError(f"a scheduler takes an optimizer, got a {type(optimizer).__name__}")
    return optimizer.param_groups


def _expect_resumed(groups: list[Group], name: str) -> None:
    if not all(name in group for group in groups):
        raise ArgumentError(
            f"to resume from a last_epoch, each group needs its {name}: load the optimizer's state"
        )


def _per_group(name: str, given: Any, optimizer: Optimizer) -> list[Any]:
    groups = len(_groups_of(optimizer))
    values = list(given) if isinstance(given, list | tuple) else [given] * groups
    if len(values) != groups:
        raise ArgumentError(f"{name} needs one value for each of {groups} groups, got {len(values)}")
    return values


def _number(name: str, value: float, most: float = math.inf, positive: bool = False) -> float:
    if not isinstance(value, Real):
        raise DTypeError(f"{name} must be a number, got {value!r}")
    if not 0 <= value <= most or (positive and value == 0):
        limit = f" and at most {most}" if most < math.inf else ""
        raise ArgumentError(f"{name} must be {'above 0' if positive else '0 or more'}{limit}, got {value}")
    return float(value)


def _steps(milestones: Iterable[int]) -> list[int]:
    if not isinstance(milestones, Iterable):
        raise DTypeError(f"milestones are a list of steps, got {milestones!r}")
    return [count("a milestone", each, least=0) for each in milestones]
