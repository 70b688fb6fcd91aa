"""One update of the weights: from one batch or several, on one rank or all."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..autograd.precision import scaled_backward
from ..errors import NonFiniteError, OutOfMemoryError
from ..kernels.pointwise.random import Stream, continue_from, drawing_from, upcoming_stream
from ..kernels.updates.gradients import clip_norm
from ..kernels.updates.loss_scale import ALL_SKIPS, SCALE, LossScale
from ..modules import Module
from ..modules.summary import driver_of, turn_of
from ..opencl import Driver, Tensor, full, no_grad
from ..opencl.recording import bypassing, setting, without_probes
from ..opencl.runtime import note_writes
from ..opencl.transaction import Transaction, on_rollback
from ..opencl.unwinding import restoring
from ..optim.fused import FusedOptimizer
from ..optim.lr_scheduler.base import schedules_of
from ..optim.optimizer import Optimizer, gradients_of
from ..ranks import World
from .backups import Backups
from .batches import Piece, as_arrays
from .diagnosis import explain
from .loss_watch import BadLoss, Judged, LossWatch, Unchecked
from .meter import Meter, SumMeter
from .passes import Outcome, Passes, Placement
from .reduction import AllReduce, Sent
from .weighting import counting, denominators, shares_of


class _Step(NamedTuple):
    """One in progress. Only in `fit` does it have the last two."""

    transaction: Transaction
    placement: Placement | None
    meter: Meter | SumMeter | None
    unchecked: Unchecked | None


class _Part(NamedTuple):
    """What a piece is of its batch."""

    shares: list[float]  # of each term of the cost
    earlier_loss: Tensor | None
    is_last: bool
    trained: bytes  # the ids of the optimizer's Parameters, on which the pass then depends


class Stepper:
    def __init__(
        self, passes: Passes, optimizer: Optimizer, world: World, max_grad_norm: float | None
    ) -> None:
        self.passes, self.optimizer, self.world, self._max_grad_norm = passes, optimizer, world, max_grad_norm
        self.scale: LossScale | None = None
        self.shared_updates = 0  # those made with other ranks
        self.watch, self._backups, self._reduction = (
            LossWatch(passes.scales_loss),
            Backups(),
            AllReduce(world),
        )

    @property
    def net(self) -> Module:
        return self.passes.net

    @property
    def cost(self) -> Callable[..., Tensor]:
        return self.passes.cost

    @property
    def skipped_steps(self) -> int:
        return int(self.scale.field(ALL_SKIPS)) if self.scale else 0

    @restoring
    def update(
        self,
        pieces: Sequence[Piece],
        placement: Placement | None = None,
        meter: Meter | SumMeter | None = None,
        when: str = "",
    ) -> Tensor:
        """Whole or not at all. With a `meter`, a loss that is not finite stops it, here or later."""
        with turn_of(self.passes.net):
            if self.watch.steps and not meter:
                self.check_losses()
            if self.passes.scales_loss and self.scale is None:
                self.scale = LossScale.first(driver_of(self.net))
            transaction, unchecked = self._backups.begin(), None
            if meter and placement:
                tables = *self.optimizer.param_groups, *map(vars, schedules_of(self.optimizer))
                unchecked = Unchecked(
                    [], transaction, list(zip(tables, map(dict.copy, tables), strict=True)), when
                )
                self.watch.add(unchecked, placement[0])
            loss = transaction.run(
                partial(self._update, pieces, _Step(transaction, placement, meter, unchecked))
            )
            self._backups.expect(transaction.written)
            if meter and (bad := self.watch.first_bad_loss(waits=False)):
                self._explain(bad)
        return loss

    def check_losses(self) -> None:
        """Wait for the verdicts on all steps so far."""
        with turn_of(self.net):
            if bad := self.watch.first_bad_loss(waits=True):
                self._explain(bad)

    def _explain(self, bad: BadLoss) -> NoReturn:
        def forward() -> object:
            return self.passes.call_net(self.passes.placement(), bad.judged.inputs)

        def fail() -> NoReturn:
            with drawing_from(bad.judged.stream):
                raise NonFiniteError(
                    f"{bad.when}, {explain(self.net, bad.value, forward, self.passes.is_mixed)}"
                )

        Transaction().run(fail)  # which takes back what that call does to the buffers

    def _update(self, pieces: Sequence[Piece], step: _Step) -> Tensor:
        on_rollback("random", partial(continue_from, upcoming_stream()))
        self.optimizer.zero_grad()
        if self.world.size == 1 and len(pieces) == 1:
            loss, _ = self._pass(pieces[0], None, step)
            self._apply(loss.driver, step)
            return loss
        counts = [denominators(self.cost, piece) for piece in pieces]
        total = sum(self.world.exchange("a training step", sum(counts)))
        shares = [
            (piece, shares_of(self.cost, own, total)) for piece, own in zip(pieces, counts, strict=True)
        ]
        with self.world.inseparable(), self._own_random_numbers():
            loss = self._in_pieces([each for each in shares if any(each[1])], step)
            self._apply(loss.driver, step)
        return loss

    def _own_random_numbers(self) -> AbstractContextManager[None]:
        """Each rank drops other units. The shared stream stays as it is, for the same shuffling."""
        if self.world.size == 1:
            return nullcontext()
        self.shared_updates += 1
        words = [*upcoming_stream(), self.shared_updates, self.world.rank]
        seed = np.random.SeedSequence(words).generate_state(1, np.uint64)[0]
        return drawing_from(Stream(int(seed), 0))

    def _trained(self) -> list[Tensor]:
        return [each for each in self.optimizer._parameters() if each._is_leaf]

    def _in_pieces(self, shares: list[tuple[Piece, list[float]]], step: _Step) -> Tensor:
        trained, loss, sent = self._trained(), None, list[Sent]()
        ids = np.fromiter(map(id, trained), np.uint64).tobytes()
        for index, (piece, own) in enumerate(shares):
            loss, sent = self._pass(piece, _Part(own, loss, index == len(shares) - 1, ids), step)
        if trained and self.world.size > 1:
            return self._reduction.finish(trained, sent or self._reduction.send_the_rest(trained, [], None))
        return full((), math.nan, driver=driver_of(self.net)) if loss is None else loss

    def _pass(self, piece: Piece, part: _Part | None, step: _Step) -> tuple[Tensor, list[Sent]]:
        """Forward and backward. Returns the loss of the batch so far, and the buckets that were sent."""
        meter, stream, watch = step.meter, upcoming_stream(), self.watch
        # Our update kernels read gradients of 16 bits. Those of several pieces add up in float32.
        is_narrow = (
            self.passes.is_mixed and self.optimizer._ends_in_launches and (part is None or part.is_last)
        )

        def both_passes(
            placement: Placement,
            x: Any,
            targets: Any,
            samples: int,
            part: _Part | None,
            is_narrow: bool,
            *_: Any,
        ) -> Any:
            with without_probes(), counting(self.cost, part and part.shares) as share:
                outcome = self.passes.forward(placement, x, targets)
            doubts = self._measure(meter, outcome, samples, part is None) if meter else (None,)
            self.passes.forget_terms()
            with setting(narrow_gradients=is_narrow):
                return *self._backward(outcome.loss, share, part), *doubts

        # It finds these by itself. As arguments, they may be other Tensors in a replay.
        written = meter and (meter.tensors, watch.gate, watch.streak), self.scale and self.scale.state
        x, targets = as_arrays(piece.inputs), as_arrays(piece.targets)
        loss, sent, _, *doubts = self.passes.run(
            both_passes, step.placement, x, targets, piece.samples, part, is_narrow, *written
        )
        if meter:
            assert watch.latest_verdict and step.unchecked
            meter.hear(iter(doubts))
            step.unchecked.pieces.append(Judged(watch.latest_verdict, x, stream))
            # Other optimizers cannot be stopped from the device, and other ranks would get the gradients.
            is_urgent = self.world.size > 1 or not self.optimizer._ends_in_launches
            if is_urgent and (bad := watch.bad_loss_of(step.unchecked)):
                watch.steps.pop()  # its transaction is still open, and the error undoes it
                self._explain(bad)
        return loss, sent

    def _measure(
        self, meter: Meter | SumMeter, outcome: Outcome, samples: int, is_whole: bool
    ) -> tuple[Any, ...]:
        """Returns the verdict, and the meter's doubts. A piece's loss leaves out terms without labels."""
        terms, scale = meter.terms(*outcome), self._scale_on(outcome.loss.driver)
        counts = [each.counts for each in terms if is_whole]
        if scale:
            note_writes((scale.state,))  # which the transaction must put back, unlike the run's own Tensors
        with bypassing(Transaction):
            verdict = self.watch.judge(outcome.loss, counts, scale.state if scale else self.watch.gate)
            meter.add(iter(terms), samples, verdict)
        self.watch.send(verdict)
        return verdict, *(each.doubt for each in terms)

    def _backward(self, loss: Tensor, share: float | None, part: _Part | None) -> tuple[Tensor, list[Sent]]:
        scale, trained = self._scale_on(loss.driver), self._trained() if part else []
        sends = bool(part and part.is_last and trained and self.world.size > 1)
        with self._reduction.overlapping(trained if sends else []) as sent:
            if scale is None and share is None:
                loss.backward()
            elif scale is None:
                scaled_backward(loss, full((), share or 0, loss.dtype, driver=loss.driver))
            else:
                scaled_backward(loss, scale.field(SCALE) if share is None else scale.field(SCALE) * share)
        if part is None or share is None:
            return loss.detach(), []
        loss = (loss.detach() * share).reshape(())
        loss = loss if part.earlier_loss is None else part.earlier_loss + loss
        return loss, self._reduction.send_the_rest(trained, sent, loss) if sends else []

    def _apply(self, driver: Driver, step: _Step) -> None:
        optimizer, scale, transaction = self.optimizer, self.scale, step.transaction
        transaction.may_hold = optimizer._ends_in_launches
        if not transaction.may_hold:
            optimizer._prepare_rollback()
        try:
            gradients = gradients_of(optimizer._parameters()) if scale or self._max_grad_norm else []
            if scale:
                scale.find_overflow(gradients)
            if self._max_grad_norm:
                with no_grad():
                    clip_norm(gradients, self._max_grad_norm, 2.0, scale=scale)
            if scale:
                optimizer._step_scaled(scale)
                scale.end_step()
            elif step.unchecked and isinstance(optimizer, FusedOptimizer) and transaction.may_hold:
                optimizer._step_gated(self.watch.gate)
            else:
                optimizer.step()
        except OutOfMemoryError as error:
            error.args = (f"{type(optimizer).__name__}: {error}",)
            raise
        if not transaction.held:
            driver.runtime.stream.submit()

    def _scale_on(self, driver: Driver) -> LossScale | None:
        if self.scale and self.scale.state.driver is not driver:
            self.scale.state = self.scale.state.to(driver)
        return self.scale
