"""One rise and fall of the rate, with the momentum moving against it."""

import itertools
from collections.abc import Sequence
from typing import Literal

from ...errors import ArgumentError
from ...modules.arguments import count
from ..optimizer import Optimizer
from .arguments import expect_resumed, groups_of, number, per_group
from .base import LRScheduler
from .curves import cosine, line

_CURVES = {"cos": cosine, "linear": line}
_MOMENTUM_AT = {"initial_lr": "max_momentum", "max_lr": "base_momentum", "min_lr": "max_momentum"}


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
        groups = groups_of(optimizer)
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ArgumentError("OneCycleLR needs total_steps, or both epochs and steps_per_epoch")
            total_steps = count("epochs", epochs) * count("steps_per_epoch", steps_per_epoch)
        if anneal_strategy not in _CURVES:
            raise ArgumentError(f"anneal_strategy is 'cos' or 'linear', got {anneal_strategy!r}")
        if cycle_momentum and not optimizer.defaults.keys() & {"momentum", "betas"}:
            raise ArgumentError(f"{type(optimizer).__name__} has no momentum: pass cycle_momentum=False")
        self.total_steps = count("total_steps", total_steps)
        self.pct_start = number("pct_start", pct_start, 1)
        self.anneal_strategy, self.three_phase = anneal_strategy, three_phase
        self.cycle_momentum = cycle_momentum

        given = {"max_lr": max_lr}
        if cycle_momentum:
            given |= {"base_momentum": base_momentum, "max_momentum": max_momentum}
        ends = {
            name: [number(name, each) for each in per_group(name, given[name], optimizer)] for name in given
        }
        ends["initial_lr"] = [
            rate / number("div_factor", div_factor, positive=True) for rate in ends["max_lr"]
        ]
        last = number("final_div_factor", final_div_factor, positive=True)
        ends["min_lr"] = [rate / last for rate in ends["initial_lr"]]
        for name, values in ends.items():
            if last_epoch == -1:
                for group, value in zip(groups, values, strict=True):
                    group[name] = value
            else:
                expect_resumed(groups, name)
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
