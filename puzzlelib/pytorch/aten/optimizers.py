"""The steps of optimizers with `fused=True`, and GradScaler's. None of them waits for the device."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch

from ...errors import ArgumentError, DTypeError
from ...kernels.cores.multi_tensor import are_independent
from ...kernels.updates import grad_scaler, gradients
from ...kernels.updates import update_rules as rules
from ...kernels.updates.separate_state import update_separate
from ...opencl import FLOAT32, INT32, DType, Tensor, compute_dtype, is_float
from ..arguments import as_dtype
from ..lists import column
from ..memory import Declined, our_dtype, ours
from ..registry import mixed_devices, on_their_tensors
from ..transfers import copy_

Lists: TypeAlias = Sequence[Sequence[torch.Tensor]]
# It gets the columns of some members, and says which those are.
Run: TypeAlias = Callable[[list[list[Tensor]], slice], None]


def _in_columns(lists: Lists, run: Run, written: Sequence[int]) -> None:
    """Members that are not dense and alike, or that overlap, take launches of their own."""
    if len(set(map(len, lists))) > 1:
        raise ArgumentError("the lists differ in length")
    if not lists[0]:
        return
    if columns := _columns(lists):
        run(columns, slice(None))
        return
    for first, *others in zip(*lists, strict=True):  # nothing is written before all are known to be right
        if any(each.is_cpu for each in (first, *others)):
            raise mixed_devices()
        if not is_float(our_dtype(first.dtype)):
            raise DTypeError(f"it does not take {first.dtype}")
        if any((each.dtype, each.shape) != (first.dtype, first.shape) for each in others):
            raise ArgumentError("a parameter, its gradient and its state differ in dtype or shape")
    _in_halves(lists, run, written, 0, len(lists[0]))


def _in_halves(lists: Lists, run: Run, written: Sequence[int], start: int, end: int) -> None:
    if columns := _columns([each[start:end] for each in lists]):
        run(columns, slice(start, end))
    elif end - start > 1:
        _in_halves(lists, run, written, start, (start + end) // 2)
        _in_halves(lists, run, written, (start + end) // 2, end)
    else:
        copies = [each[start].clone(memory_format=torch.contiguous_format) for each in lists]
        run([[ours(each)] for each in copies], slice(start, end))
        for index in written:
            copy_(lists[index][start], copies[index])


def _columns(lists: Lists) -> list[list[Tensor]] | None:
    try:
        first, *others = map(column, lists)
    except Declined:
        return None
    if any((each.dtype, each.layouts) != (first.dtype, first.layouts) for each in others):
        return None
    columns = [each.tensors for each in (first, *others)]
    return columns if are_independent(columns, ()) else None


def _one(name: str, tensor: torch.Tensor, dtype: DType = FLOAT32) -> Tensor:
    if tensor.is_cpu:
        raise mixed_devices()
    if tensor.numel() != 1 or our_dtype(tensor.dtype) != dtype:
        raise RuntimeError(
            f"{name} must be a 1-element {dtype} tensor, got {tensor.dtype} {list(tensor.shape)}"
        )
    return ours(tensor)


def _step(
    rule: rules.Rule,
    lists: Lists,
    counts: Sequence[torch.Tensor] | None,
    step: int = 1,
    *,
    lr: Any,
    grad_scale: torch.Tensor | None = None,
    found_inf: torch.Tensor | None = None,
    **settings: Any,
) -> None:
    """The kernel goes by `counts` if there are any, and otherwise by `step`."""
    rate = None
    if isinstance(lr, torch.Tensor):
        if lr.numel() != 1:
            raise ArgumentError("lr must have one element")
        rate, lr = (None, lr.item()) if lr.is_cpu else (ours(lr), 1)
    numbers = rule.numbers({"lr": lr, **settings}, step)
    scale = None if grad_scale is None else _one("grad_scale", grad_scale)
    overflowed = None if found_inf is None else _one("found_inf", found_inf)
    steps = _steps(counts, len(lists[0])) if counts is not None else None

    def run(columns: list[list[Tensor]], members: slice) -> None:
        near = None if rate is None else as_dtype(rate, compute_dtype(columns[0][0].dtype))
        update_separate(rule, columns, numbers, steps and steps[members], near, scale, overflowed)

    _in_columns(lists, run, [index for index in range(len(lists)) if index != 1 or scale is not None])


def _steps(counts: Sequence[torch.Tensor], members: int) -> list[Tensor]:
    if len(counts) != members:
        raise ArgumentError("each parameter needs a step count")
    try:
        found = column(counts)
        if found.dtype == FLOAT32 and set(found.layouts) == {((), ())}:
            return found.tensors
    except Declined:
        pass
    return [_one("a step count", each) for each in counts]


def _adam(
    is_decoupled: bool, *lists: Any, beta1: float, beta2: float, amsgrad: bool, **settings: Any
) -> None:
    *always, maxima, counts = lists
    if maxima and not amsgrad:
        raise ArgumentError("only amsgrad keeps maxima")
    used = [*always, maxima] if amsgrad else always
    _step(rules.ADAM, used, counts, betas=(beta1, beta2), decoupled_weight_decay=is_decoupled, **settings)


on_their_tensors("_fused_adam_")(functools.partial(_adam, False))
on_their_tensors("_fused_adamw_")(functools.partial(_adam, True))


@on_their_tensors("_fused_adagrad_")
def adagrad(*lists: Any, **settings: Any) -> None:
    _step(rules.ADAGRAD, lists[:-1], lists[-1], **settings)


@on_their_tensors("_fused_sgd_")
def sgd(weights: Any, grads: Any, velocities: Any, *, is_first_step: bool, **settings: Any) -> None:
    if bool(velocities) != bool(settings["momentum"]) and weights:
        raise ArgumentError("only a momentum has buffers, and it needs them")
    if is_first_step:  # they come uninitialised, and must not stay so if this step is skipped
        _in_columns([velocities], lambda columns, _: gradients.clear(columns[0]), [0])
    lists = [weights, grads, velocities] if velocities else [weights, grads]
    _step(rules.SGD, lists, None, 1 if is_first_step else 2, **settings)


@on_their_tensors("_amp_foreach_non_finite_check_and_unscale_")
def unscale_(grads: Any, found_inf: torch.Tensor, inv_scale: torch.Tensor) -> None:
    overflowed, factor = _one("found_inf", found_inf), _one("inv_scale", inv_scale)
    _in_columns([grads], lambda columns, _: grad_scaler.unscale(columns[0], overflowed, factor), [0])


@on_their_tensors("_amp_update_scale_")
def update_scale_(
    scale: torch.Tensor, growth_tracker: torch.Tensor, found_inf: torch.Tensor, *policy: Any
) -> torch.Tensor:
    clean = _one("growth_tracker", growth_tracker, INT32)
    grad_scaler.adapt_scale(_one("the scale", scale), clean, _one("found_inf", found_inf), *policy)
    return scale
