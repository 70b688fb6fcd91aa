"""One call of `Trainer.fit`: its epochs, where it stands in them, and saving and resuming that."""

import math
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ..errors import ArgumentError, FileError, FormatError, NonFiniteError, PuzzleError
from ..files import is_writable_folder, remove_partials
from ..kernels.pointwise.random import next_stream, upcoming_stream
from ..modules import Module
from ..modules.summary import turn_of
from ..opencl.recording import intercepting
from ..optim.gating import CheckingFirst
from . import checkpoints
from .batches import Arrays, Piece, updates_of
from .best_epoch import BestEpoch
from .evaluation import evaluate, share_buffers
from .feeding import for_each_update
from .meter import Epoch, meter_for
from .stepping import Stepper
from .stopping import Stop, leave, listening

_BAR = "{desc} |{bar}| {rate_noinv_fmt}{postfix}, {remaining} left"


@dataclass(frozen=True)
class Settings:
    epochs: int
    batch_size: int
    accumulate: int
    shuffle: bool
    progress: bool
    checkpoint: Path | None
    checkpoint_every: float
    on_step: Callable[[], object] | None
    on_epoch: Callable[[Epoch], object] | None
    patience: int | None
    monitor: str


@dataclass
class _Position:
    """Within the epoch after those of the history."""

    seed: tuple[int, ...]  # of all epochs' orders and augmentation
    samples: int = 0
    seconds: float = 0.0
    meters: list[Any] = field(default_factory=list)  # of each rank


class Run:
    def __init__(
        self, stepper: Stepper, train: Any, val: Any, settings: Settings, history: list[Epoch]
    ) -> None:
        self._stepper, self._world, self._train, self._val = stepper, stepper.world, train, val
        self._settings, self._history = settings, history
        self._saved_at = time.monotonic()
        modules = [each for each in (stepper.net, stepper.cost) if isinstance(each, Module)]
        self._best = BestEpoch(modules, settings.monitor, settings.patience) if settings.patience else None
        sizes = len(train), 0 if val is None else len(val)
        plan = *sizes, settings.batch_size, settings.accumulate, settings.epochs, settings.shuffle
        # Without a use for one, no number is drawn, so that fit has the dropout of its steps.
        seed = next_stream() if settings.shuffle or hasattr(train, "reseed") else upcoming_stream()
        own = (
            (plan, settings.patience, settings.monitor),
            isinstance(train, Arrays) and train.fingerprint(),
            seed,
        )
        plans, fingerprints, seeds = zip(*self._world.exchange("the start of fit", own), strict=True)
        if len(set(plans)) > 1:
            raise ArgumentError("all ranks must call fit with the same data, batch size and number of epochs")
        if len(set(fingerprints)) > 1:
            warnings.warn(
                "the ranks were given different samples: seed what makes or splits them", stacklevel=3
            )
        self._position = _Position(tuple(seeds[0]))

    def prepare(self, resume: Path | bool) -> None:
        """Find out now what would go wrong with the checkpoint, and not after hours."""
        own, state = self._settings.checkpoint, None
        source = (own if own and own.exists() else None) if resume is True else resume or None
        if self._world.rank == 0:
            if own and own.exists() and not (source and source.exists() and own.samefile(source)):
                raise FileError(
                    f"the checkpoint {own} exists: pass resume=True to go on from it, or remove it"
                )
            if own and not is_writable_folder(own.parent):
                raise FileError(f"cannot write the checkpoint {own}: its folder is not writable")
            state = checkpoints.read(source) if source else None
            if own:
                checkpoints.expect_savable(self._stepper)
                remove_partials(own)
        if (state := self._world.broadcast("the start of fit", state)) is not None:
            try:
                self._resume(state)
            except PuzzleError:
                raise
            except (ValueError, TypeError, LookupError, AttributeError) as error:
                raise FormatError(f"the checkpoint {source} is damaged: {error!r}") from None

    def _resume(self, state: checkpoints.State) -> None:
        if state["data"] != self._data():
            raise ArgumentError(
                f"the checkpoint is of a run with {state['data']}, and this one has {self._data()}"
            )
        history, position = [Epoch(**each) for each in state["history"]], _Position(**state["position"])
        if not 0 <= position.samples <= len(self._train) or min(position.seed) < 0:
            raise ValueError(f"its position is {position}")
        if self._best:
            self._best.restore(state.get("best"), len(history))
        checkpoints.restore(self._stepper, state)
        self._history[:], self._position = history, position
        if self._settings.progress and not self._is_over():
            print(f"resuming epoch {len(history) + 1} after {position.samples:,} samples", flush=True)

    def _data(self) -> dict[str, Any]:
        return {"samples": len(self._train), "shuffle": self._settings.shuffle}

    def run(self) -> None:
        self._stepper.check_losses()  # of a `fit` whose callback this is
        with listening(self._settings.checkpoint is not None) as stop:
            while not self._is_over():
                self._run_epoch(stop)
                if len(self._history) == 1:  # so that whatever an epoch leaves behind has a checkpoint
                    self._saved_at = -math.inf
                self._pause(stop, None, 0.0, is_due=self._is_over())
        if self._best:  # after the last checkpoint, from which more epochs go on as if there had been no end
            with turn_of(self._stepper.net):
                number = self._best.bring_back()
            if number and self._settings.progress:
                print(
                    f"kept the weights of epoch {number}, whose {self._settings.monitor} is best", flush=True
                )

    def _is_over(self) -> bool:
        done = len(self._history)
        return done >= self._settings.epochs or bool(self._best and self._best.is_exhausted(done))

    def _run_epoch(self, stop: Stop) -> None:
        start, settings, stepper = time.perf_counter(), self._settings, self._stepper
        meter, skipped = meter_for(stepper.passes.placement()[0], stepper.cost), stepper.skipped_steps
        meter.start_from(self._position.meters, self._world)
        self._train_epoch(meter, stop, start)
        train = meter.result(self._world.exchange("the end of an epoch", meter.totals()))
        val = None if self._val is None else evaluate(stepper, self._val, settings.batch_size, stop)
        val_loss, val_accuracy = val or (None, None)
        # A signal may have cut the validation short.
        if any(self._world.exchange("the end of an epoch", stop.signal)):
            self._pause(stop, meter, time.perf_counter() - start)
        share_buffers(stepper)
        seconds = self._position.seconds + time.perf_counter() - start
        number = len(self._history) + 1
        self._history.append(Epoch(number, train.loss, train.accuracy, val_loss, val_accuracy, seconds))
        self._position = _Position(self._position.seed)
        if self._best:
            with turn_of(stepper.net):
                self._best.see(self._history[-1])
        if settings.progress:
            skipped = stepper.skipped_steps - skipped
            print(self._history[-1], *[f" steps skipped for overflow: {skipped}"] * bool(skipped), flush=True)
        if settings.on_epoch:
            settings.on_epoch(self._history[-1])

    def _train_epoch(self, meter: Any, stop: Stop, start: float) -> None:
        data, settings, position, stepper = self._train, self._settings, self._position, self._stepper
        number, placement = len(self._history) + 1, stepper.passes.placement()
        random = np.random.default_rng([*position.seed, number])
        order = random.permutation(len(data)) if settings.shuffle else np.arange(len(data))
        if hasattr(data, "reseed"):
            data.reseed(int(random.integers(2**63)))
        with turn_of(stepper.net):
            stepper.net.train()
        shows_bar = settings.progress and self._world.rank == 0
        with tqdm(
            desc=f"epoch {number}/{settings.epochs}",
            total=len(data),
            initial=position.samples,
            unit=" samples",
            unit_scale=True,
            bar_format=_BAR,
            leave=False,
            disable=None if shows_bar else True,  # None: unless on a terminal
        ) as bar:

            def train(samples: int, pieces: list[Piece]) -> bool:
                stepper.update(
                    pieces, placement, meter, f"in epoch {number} after {position.samples:,} samples"
                )
                position.samples += samples
                if settings.on_step:
                    with intercepting(CheckingFirst(stepper.check_losses, stepper.watch.is_sound)):
                        settings.on_step()
                if bar.update(samples) and (metrics := meter.peek()):
                    bar.set_postfix_str(metrics._text(digits=3), refresh=False)
                self._pause(stop, meter, time.perf_counter() - start)
                return True

            updates = updates_of(
                order[position.samples :], settings.batch_size, settings.accumulate, self._world
            )
            try:
                for_each_update(data, updates, placement, train)
                stepper.check_losses()
            except BaseException as error:  # steps that the device has skipped are undone all the same
                with nullcontext() if isinstance(error, Exception) else suppress(NonFiniteError):
                    stepper.check_losses()
                raise

    def _pause(self, stop: Stop, meter: Any, seconds: float, is_due: bool = False) -> None:
        """Save if it is time, and leave if any rank was asked to."""
        path = self._settings.checkpoint
        if path is None:
            return
        is_time = time.monotonic() - self._saved_at >= self._settings.checkpoint_every
        signals, times = zip(*self._world.exchange("a pause", (stop.signal, is_time)), strict=True)
        if is_due or times[0] or any(signals):
            self._stepper.check_losses()
            try:
                self._save(path, meter, seconds)
            except FileError as error:
                if is_due or any(signals):
                    raise
                warnings.warn(f"{error}. Training goes on, and the last checkpoint is kept", stacklevel=1)
            self._saved_at = time.monotonic()
        if any(signals):
            if self._world.rank == 0:
                print(f"\nstopped; {path} has the checkpoint", file=sys.stderr, flush=True)
            raise leave(max(signals), is_alone=self._world.size == 1)

    def _save(self, path: Path, meter: Any, seconds: float) -> None:
        meters = self._world.exchange("a checkpoint", meter.totals()) if meter else []
        if self._world.rank == 0:
            position = replace(self._position, seconds=self._position.seconds + seconds, meters=meters)
            history = list(map(asdict, self._history))
            progress = {"data": self._data(), "position": asdict(position), "history": history}
            progress |= {"best": self._best.snapshot()} if self._best else {}
            with turn_of(self._stepper.net):
                captured = checkpoints.capture(self._stepper)
            checkpoints.write(path, captured | progress)
