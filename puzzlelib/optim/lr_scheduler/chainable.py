"""Schedules that scale the rates in force."""

from collections.abc import Iterable

from ...modules.arguments import count
from ..optimizer import Optimizer
from .arguments import number, steps_in
from .base import LRScheduler
from .curves import cosine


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
        self.step_size, self.gamma = count("step_size", step_size), number("gamma", gamma)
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
        self.milestones, self.gamma = steps_in(milestones), number("gamma", gamma)
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** self.milestones.count(epoch)

    def _start(self) -> None:
        self.step()  # as StepLR


class ExponentialLR(_Chainable):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = number("gamma", gamma)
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
        self.start_factor = number("start_factor", start_factor, most=1, positive=True)
        self.end_factor = number("end_factor", end_factor, most=1)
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
        self.T_max, self.eta_min = number("T_max", T_max, positive=True), number("eta_min", eta_min)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        floor, groups = self.eta_min, self.optimizer.param_groups
        before, now = (cosine(1, 0, done / self.T_max) for done in (self.last_epoch - 1, self.last_epoch))
        if (self.last_epoch - 1) % (2 * self.T_max) == self.T_max:  # at the floor there is nothing to scale
            return [g["lr"] + (base - floor) * now for g, base in zip(groups, self.base_lrs, strict=False)]
        return [floor + (group["lr"] - floor) * (now / before) for group in groups]
