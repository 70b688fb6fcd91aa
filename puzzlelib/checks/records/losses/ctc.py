"""Connectionist temporal classification."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....errors import DTypeError
from ....kernels.losses.ctc import ctc
from ....opencl.dtypes import INT64
from ...record import Array, Bad, Case, Check, Host, given, normal
from ..reducing.softmax import log_softmax


def _arrivals(log_probs: Host, states: Host) -> Host:
    """For each frame and state, the logarithm of the probability of all paths up to the frame before."""
    may_skip, reached = states[2:] != states[:-2], np.full((len(log_probs), len(states)), -np.inf)
    reached[0, :2] = 0
    for frame in range(1, len(log_probs)):
        old, new = reached[frame - 1] + log_probs[frame - 1, states], reached[frame]
        new[:] = old
        new[1:] = np.logaddexp(new[1:], old[:-1])
        new[2:] = np.logaddexp(new[2:], np.where(may_skip, old[:-2], -np.inf))
    return reached


def _sample(log_probs: Host, labels: Host, blank: int) -> tuple[float, Host]:
    states, gradient = np.full(2 * len(labels) + 1, blank), np.zeros_like(log_probs)
    states[1::2] = labels
    if len(log_probs) == 0:
        return np.inf if len(labels) else 0.0, gradient
    through = _arrivals(log_probs, states) + log_probs[:, states]
    through += _arrivals(log_probs[::-1], states[::-1])[::-1, ::-1]
    likelihood = np.logaddexp.reduce(through[0])
    np.subtract.at(gradient.T, states, np.exp(through - likelihood).T)
    return -likelihood, gradient


def _ctc(
    log_probs: Host,
    targets: Host,
    input_lengths: Host,
    target_lengths: Host,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> tuple[Any, Host]:
    rows = targets if targets.ndim == 2 else np.split(targets, np.cumsum(target_lengths))
    losses, gradient = np.zeros(len(input_lengths)), np.zeros_like(log_probs)
    for n, (frames, length) in enumerate(zip(input_lengths, target_lengths, strict=True)):
        loss, slopes = _sample(log_probs[:frames, n], rows[n][:length], blank)
        count = len(losses) * max(length, 1) if reduction == "mean" else 1
        if np.isfinite(loss) or not zero_infinity:
            losses[n], gradient[:frames, n] = loss / count, slopes / count
    return losses if reduction == "none" else losses.sum(), gradient


def _case(
    classes: int, frames: Sequence[int], lengths: Sequence[int], joined: bool = False, **options: Any
) -> Case:
    shape = max(frames, default=2), len(frames), classes
    places = (sum(lengths),) if joined else (len(lengths), max(lengths, default=0))
    labels = np.delete(np.arange(classes), options.get("blank", 0))
    return Case(
        Array(shape, lambda random: log_softmax(2 * random.standard_normal(shape), 2)),
        Array(places, lambda random: random.choice(labels, places), INT64),
        given(frames, INT64),
        given(lengths, INT64),
        **options,
    )


def _masked(random: np.random.Generator) -> Host:
    """Class 2 is ruled out at every other frame, and class 1 nearly so at one."""
    log_probs: Host = log_softmax(random.standard_normal((6, 1, 3)), 2)
    log_probs[::2, 0, 2], log_probs[3, 0, 1] = -np.inf, -6e4
    return log_probs


_SMALL = _case(3, [4, 4], [1, 2])

CHECKS = [
    Check.of(
        ctc,
        _ctc,
        samples=[
            _case(5, [12, 9, 1, 7], [4, 3, 1, 0]),
            _case(3, [41, 5, 0, 36], [17, 2, 0, 16], joined=True, blank=2, reduction="none"),
            _case(2, [5, 4, 0], [3, 3, 1], reduction="sum", zero_infinity=True),  # only the first fits
            _case(67, [4], [0], joined=True),
            _case(3, [], [], reduction="sum"),
            Case(Array((6, 1, 3), _masked), given([[2, 1, 2]], INT64), given([6], INT64), given([3], INT64)),
        ],
        scaled=lambda n: _case(29, [8 * n] * (n // 2 + 1), [2 * n] * (n // 2 + 1)),
        bad=[
            Bad(Case(*_SMALL.args, blank=3), "one of the 3 classes"),
            Bad(Case(normal(4, 3), *_SMALL.args[1:]), "(frames, batch, classes)"),
            Bad(Case(normal(4, 3, 3), *_SMALL.args[1:]), "padded to (3, longest)"),
            Bad(Case(*_SMALL.args[:3], normal(2)), "target_lengths must be integers", DTypeError),
        ],
        # For a blank and its label, alpha, beta and the posteriors each take two sums and two products.
        flops=lambda log_probs, targets, *lengths, **options: 12 * log_probs.shape[0] * targets.size,
        narrow={
            "ctc_alpha_beta": "each frame waits for the one before, so an alpha or a beta gets one group"
        },
    )
]
