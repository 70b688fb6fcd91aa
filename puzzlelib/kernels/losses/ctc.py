"""The launcher of ctc.cl: connectionist temporal classification."""

from typing import NamedTuple

from ...errors import ArgumentError
from ...opencl import INT32, INT64, DType, Kernel, Target, Tensor, compute_dtype
from ...opencl.faults import FAULTS
from ...opencl.shapes import as_integers
from ...opencl.watchdog import work_of
from ..cores.map_reduce import add_up
from ..launch import (
    Launch,
    expect_floats,
    expect_shape,
    group_size,
    make_kernel,
    pack,
    planned,
    round_up,
    unrecorded,
    vec_size_for,
)
from ..pointwise.elementwise import convert
from .arguments import check_reduction, expect_integers

_ROW_GROUP = 64  # rows are many and short
_PAIR_WORK = 32, 12  # multiply-adds and memory accesses for a blank and its label in one frame


class _Ctc(NamedTuple):
    """For the struct of that name in ctc.cl, which explains the fields."""

    frames: int
    batch: int
    classes: int
    blank: int
    pairs: int
    padded: int
    with_beta: bool
    averaged: bool
    zero_infinity: bool
    dloss_step: bool


class Saved(NamedTuple):
    problem: _Ctc
    table: Tensor
    alpha_beta: Tensor
    likelihoods: Tensor


@unrecorded
def ctc(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    *,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> tuple[Tensor, Tensor]:
    """The loss of `costs.CTCLoss` for (frames, batch, classes) `log_probs`, and its gradient.

    Targets are padded to (batch, longest), or joined into one axis. With reduction "none" the gradient is
    that of the sum. A bad label or length raises OutOfRangeError at the next wait for the device.
    """
    lengths = input_lengths, target_lengths
    loss, saved = ctc_forward(
        log_probs, targets, *lengths, blank, reduction, zero_infinity, for_backward=True
    )
    return loss, ctc_backward(None, log_probs, saved)


def ctc_forward(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    blank: int,
    reduction: str,
    zero_infinity: bool,
    *,
    for_backward: bool,
) -> tuple[Tensor, Saved]:
    """The loss. Without `for_backward` it takes half the work, and no memory for each frame."""
    integers = {"targets": targets, "input_lengths": input_lengths, "target_lengths": target_lengths}
    (blank,) = as_integers([blank], "blank")
    check_reduction(reduction)
    _check(log_probs, integers, blank)
    frames, batch, classes = log_probs.shape
    problem = _Ctc(
        *(frames, batch, classes, blank),
        pairs=targets.size + batch,
        padded=targets.shape[1] if targets.ndim == 2 else -1,
        with_beta=for_backward,
        averaged=reduction == "mean",
        zero_infinity=bool(zero_infinity),
        dloss_step=reduction == "none",
    )
    real, rows = compute_dtype(log_probs.dtype), 2 * (frames + 1) if for_backward else 2
    table = log_probs._new((3 * (batch + problem.pairs),), INT32)
    alpha_beta, likelihoods = log_probs._new((rows, 4, problem.pairs), real), log_probs._new((2, batch), real)
    losses = log_probs._new((batch,), real)

    widened = (each if each.dtype == INT64 else convert(each, INT64) for each in integers.values())
    prepare, recurse, _ = _launches(log_probs.driver.runtime.target, log_probs.dtype, problem)
    prepare(*widened, table, FAULTS, writes=(table,))
    recurse(log_probs, table, alpha_beta, likelihoods, losses, writes=(alpha_beta, likelihoods, losses))

    if reduction == "none":
        loss = losses if real == log_probs.dtype else convert(losses, log_probs.dtype)
    else:
        loss = log_probs._new(())
        add_up(losses, (0,), loss, real, reduction)
    return loss, Saved(problem, table, alpha_beta, likelihoods)


def ctc_backward(dloss: Tensor | None, log_probs: Tensor, saved: Saved) -> Tensor:
    """The gradient. A `dloss` of None stands for ones."""
    problem, gradient = saved.problem, log_probs._new()
    posteriors = saved.alpha_beta._new((problem.frames, problem.pairs))
    _, _, launch = _launches(log_probs.driver.runtime.target, log_probs.dtype, problem)
    launch(dloss, log_probs, *saved[1:], posteriors, gradient, writes=(gradient,))
    return gradient


def _check(log_probs: Tensor, integers: dict[str, Tensor], blank: int) -> None:
    expect_floats(log_probs=log_probs)
    if log_probs.ndim != 3:
        raise ArgumentError(f"log_probs must be (frames, batch, classes), got shape {log_probs.shape}")
    _, batch, classes = log_probs.shape
    if not 0 <= blank < classes:
        raise ArgumentError(f"blank must be one of the {classes} classes, got {blank}")
    for name, tensor in integers.items():
        expect_integers(name, tensor)
        if name != "targets":
            expect_shape(name, tensor, (batch,))
        elif tensor.ndim != 1 and tensor.shape[:-1] != (batch,):
            raise ArgumentError(
                f"targets must be padded to ({batch}, longest) or have one axis, got shape {tensor.shape}"
            )


@planned
def _kernels(target: Target, dtype: DType) -> tuple[Kernel, Kernel, Kernel]:
    row_group, vec_size = min(group_size(target), _ROW_GROUP), vec_size_for(target, dtype, on_gpu=1)
    prepare, recurse, gradient = (
        make_kernel(target, ("losses/ctc.cl",), function, dtype, vec_size=vec_size, ROW_GROUP=row_group)
        for function in ("ctc_prepare", "ctc_alpha_beta", "ctc_gradient")
    )
    return prepare, recurse, gradient._replace(group_size=row_group)


@planned
def _launches(target: Target, dtype: DType, problem: _Ctc) -> tuple[Launch, Launch, Launch]:
    (prepare, recurse, gradient), frames, batch = _kernels(target, dtype), problem.frames, problem.batch
    packed = pack(prepare, "Ctc", problem)
    # Only the device knows the lengths of joined targets, but one with more labels than frames has no path.
    longest = problem.padded if problem.padded >= 0 else min(frames, problem.pairs - batch)
    work = frames * round_up(longest + 1, recurse.group_size) * work_of(*_PAIR_WORK, compute_dtype(dtype))
    return (
        Launch(prepare, batch, packed),
        Launch(recurse, batch * (1 + problem.with_beta), packed, work),
        Launch(gradient, frames * batch, packed),
    )
