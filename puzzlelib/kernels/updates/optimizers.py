"""Optimizer updates, in place and in one pass. For 16-bit weights, the optimizer's state is float32."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from ...errors import ArgumentError, DTypeError
from ...opencl.bulk import BulkLaunch
from ...opencl.dtypes import FLOAT32, INT32, NARROW_FLOATS, DType, compute_dtype, is_float
from ...opencl.shapes import as_integers
from ...opencl.tensor import Tensor
from ...opencl.transaction import launch_in_bulk
from ..cores.multi_tensor import MultiTensor, Own, Shared, enum_of
from ..launch import expect_floats, expect_shape, expect_tensor, unrecorded
from ..launch.primitive import pack_number
from . import update_rules as rules
from .loss_scale import SCALE_PLACES, LossScale

PARTS = 3  # the most Tensors in a rule's state
_GRADIENTS_OF_FLOAT32 = FLOAT32, *NARROW_FLOATS
RULE_DEFINITIONS = (
    ("PARTS", PARTS),
    enum_of("RULE_NAMES", [rule.name for rule in rules.RULES]),
    enum_of("NUMBER_NAMES", rules.Numbers._fields),
)
_UPDATES = MultiTensor(
    "updates/optimizers.cl", 2, PARTS, len(rules.Numbers._fields), (SCALE_PLACES, *RULE_DEFINITIONS)
)
_INDEX_OF = {rule: pack_number(index, INT32) for index, rule in enumerate(rules.RULES)}

# A weight and its gradient, the PARTS of its state, and its numbers.
Member: TypeAlias = tuple[Sequence[Tensor], Sequence[Tensor | None], Sequence[float]]


def update_many(rule: rules.Rule, members: Sequence[Member], scale: LossScale | None = None) -> None:
    if members:
        pairs, states, numbers = zip(*members, strict=True)
        own, state = list(zip(*pairs, strict=True)), list(zip(*states, strict=True))
        update_columns(rule, own, state, numbers, range(len(members)), scale.state if scale else None)


def update_columns(
    rule: rules.Rule,
    own: Own,
    state: Shared,
    numbers: Sequence[Sequence[float]],
    choices: Sequence[int],
    scaling: Tensor | None,
) -> None:
    """A step for each weight, or for none if one is wrong. `own` is the weights and their gradients.

    Weights share a launch if their state shares buffers. With a LossScale's state as `scaling`, the gradients
    are divided by the scale, and nothing changes if one has overflowed.
    """

    def check() -> None:
        for weight, gradient, *parts in zip(*own, *state, strict=True):
            check_gradient(weight, gradient)
            real = (compute_dtype(weight.dtype),)
            for name, part in zip(rule.parts, parts, strict=False):
                if part is not None and not _fits(part, weight, real):
                    _check_state(name, part, weight)

    index, near = _INDEX_OF[rule], scaling
    launches: list[BulkLaunch] = []
    for batch in _UPDATES.batches(own, state, numbers, choices, check):
        writes = list(batch.tensors)
        for part in batch.shared:
            if part is not None:
                writes += (part,)
        if near is not None and near.driver is not batch.like.driver:
            near = near.to(batch.like.driver)
        launches += (batch.launch("update", *batch.shared, near, index, writes=writes, label=rule.name),)
    launch_in_bulk(launches, may_wait=True)


def check_gradient(weight: Tensor, gradient: Tensor) -> None:
    """A float32 weight may have a 16-bit one."""
    dtypes = _GRADIENTS_OF_FLOAT32 if weight.dtype == FLOAT32 else (weight.dtype,)
    if not _fits(gradient, weight, dtypes) or not is_float(weight.dtype):
        expect_floats(gradient=gradient, weight=weight)
        _check_partner("gradient", gradient, weight)


def _fits(x: object, weight: Tensor, dtypes: tuple[DType, ...]) -> bool:
    return (
        isinstance(x, Tensor) and x.shape == weight.shape and x.dtype in dtypes and x.driver is weight.driver
    )


def _check_state(name: str, part: Tensor, weight: Tensor) -> None:
    _check_partner(name, part, weight)
    if part.dtype != compute_dtype(weight.dtype):
        raise DTypeError(f"{name} must be {compute_dtype(weight.dtype)}, got {part.dtype}")


def _check_partner(name: str, tensor: Tensor, weight: Tensor) -> None:
    expect_tensor(name, tensor)
    expect_shape(name, tensor, weight.shape)
    if tensor.driver is not weight.driver:
        raise ArgumentError(
            f"the weight and its {name} are on two Drivers, {weight.driver} and {tensor.driver}: "
            "move them to one with x.to(driver) or net.to(driver)"
        )


def _update_one(
    rule: rules.Rule,
    weight: Tensor,
    gradient: Tensor,
    needed: Sequence[Tensor],
    optional: Sequence[Tensor | None] = (),
    step: int = 2,
    **settings: Any,
) -> None:
    """A rule that does not count steps is taken to be past its first."""
    for name, tensor in zip(("weight", *rule.parts), (weight, *needed), strict=False):
        expect_tensor(name, tensor)
    if as_integers([step], "the step")[0] < 1:
        raise ArgumentError(f"steps count from 1, got {step}")
    rules.check_settings(settings, settings)
    state = [*needed, *optional, *[None] * PARTS][:PARTS]
    update_many(rule, [((weight, gradient), state, rule.numbers(settings, step))])


@unrecorded
def sgd_update(
    weight: Tensor,
    gradient: Tensor,
    velocity: Tensor | None = None,
    *,
    lr: float,
    momentum: float = 0.0,
    dampening: float = 0.0,
    weight_decay: float = 0.0,
    nesterov: bool = False,
    maximize: bool = False,
) -> None:
    """One step of torch.optim.SGD. Momentum needs a `velocity`, which starts at zero."""
    if momentum and velocity is None:
        raise ArgumentError(f"momentum={momentum} needs a velocity Tensor")
    if velocity is not None:
        expect_tensor("weight", weight)
        _check_state("velocity", velocity, weight)
    _update_one(
        rules.SGD, weight, gradient, (), (velocity,),
        lr=lr, momentum=momentum, dampening=dampening, weight_decay=weight_decay, nesterov=nesterov,
        maximize=maximize,
    )  # fmt: skip


@unrecorded
def adam_update(
    weight: Tensor,
    gradient: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    step: int,
    max_exp_avg_sq: Tensor | None = None,
    *,
    lr: float,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0.0,
    maximize: bool = False,
) -> None:
    """Step number `step`, counted from 1, of torch.optim.Adam; with `max_exp_avg_sq`, of AMSGrad.

    The state starts at zero.
    """
    _update_one(
        rules.ADAM, weight, gradient, (exp_avg, exp_avg_sq), (max_exp_avg_sq,), step,
        lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, maximize=maximize,
    )  # fmt: skip


@unrecorded
def adamw_update(
    weight: Tensor,
    gradient: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    step: int,
    max_exp_avg_sq: Tensor | None = None,
    *,
    lr: float,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 1e-2,
    maximize: bool = False,
) -> None:
    """As `adam_update`, for torch.optim.AdamW: the weight shrinks by lr · weight_decay of itself."""
    _update_one(
        rules.ADAM, weight, gradient, (exp_avg, exp_avg_sq), (max_exp_avg_sq,), step,
        lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, maximize=maximize,
        decoupled_weight_decay=True,
    )  # fmt: skip


@unrecorded
def adagrad_update(
    weight: Tensor,
    gradient: Tensor,
    sum: Tensor,
    step: int,
    *,
    lr: float,
    lr_decay: float = 0.0,
    eps: float = 1e-10,
    weight_decay: float = 0.0,
    maximize: bool = False,
) -> None:
    """Step number `step`, counted from 1, of torch.optim.Adagrad. `sum` gathers the squared gradients."""
    _update_one(
        rules.ADAGRAD, weight, gradient, (sum,), (), step,
        lr=lr, lr_decay=lr_decay, eps=eps, weight_decay=weight_decay, maximize=maximize,
    )  # fmt: skip


@unrecorded
def adadelta_update(
    weight: Tensor,
    gradient: Tensor,
    square_avg: Tensor,
    acc_delta: Tensor,
    *,
    lr: float,
    rho: float = 0.9,
    eps: float = 1e-6,
    weight_decay: float = 0.0,
    maximize: bool = False,
) -> None:
    """One step of torch.optim.Adadelta. The state starts at zero."""
    _update_one(
        rules.ADADELTA, weight, gradient, (square_avg, acc_delta),
        lr=lr, rho=rho, eps=eps, weight_decay=weight_decay, maximize=maximize,
    )  # fmt: skip


@unrecorded
def rmsprop_update(
    weight: Tensor,
    gradient: Tensor,
    square_avg: Tensor,
    grad_avg: Tensor | None = None,
    momentum_buffer: Tensor | None = None,
    *,
    lr: float,
    alpha: float = 0.99,
    eps: float = 1e-8,
    weight_decay: float = 0.0,
    momentum: float = 0.0,
    maximize: bool = False,
) -> None:
    """One step of torch.optim.RMSprop, centered if there is a `grad_avg`. The state starts at zero."""
    if momentum and momentum_buffer is None:
        raise ArgumentError(f"momentum={momentum} needs a momentum_buffer Tensor")
    _update_one(
        rules.RMSPROP, weight, gradient, (square_avg,), (grad_avg, momentum_buffer),
        lr=lr, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum, maximize=maximize,
    )  # fmt: skip


@unrecorded
def rmsprop_graves_update(
    weight: Tensor,
    gradient: Tensor,
    square_avg: Tensor,
    grad_avg: Tensor,
    delta: Tensor,
    *,
    lr: float,
    alpha: float = 0.95,
    momentum: float = 0.9,
    eps: float = 1e-4,
    weight_decay: float = 0.0,
) -> None:
    """One step of `optim.RMSpropGraves`. The state starts at zero; `delta` is the weight's last change."""
    _update_one(
        rules.RMSPROP_GRAVES, weight, gradient, (square_avg, grad_avg, delta),
        lr=lr, alpha=alpha, momentum=momentum, eps=eps, weight_decay=weight_decay,
    )  # fmt: skip


@unrecorded
def smorms3_update(
    weight: Tensor,
    gradient: Tensor,
    square_avg: Tensor,
    grad_avg: Tensor,
    memory: Tensor,
    *,
    lr: float,
    eps: float = 1e-16,
    weight_decay: float = 0.0,
) -> None:
    """One step of `optim.SMORMS3`. The averages start at zero, and `memory` at one."""
    state = square_avg, grad_avg, memory
    _update_one(rules.SMORMS3, weight, gradient, state, lr=lr, eps=eps, weight_decay=weight_decay)
