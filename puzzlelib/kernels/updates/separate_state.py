"""The launcher of separate_state.cl: updates as PyTorch's fused optimizers ask for them, without a wait."""

from collections.abc import Sequence
from itertools import chain

from ...errors import ArgumentError, DTypeError
from ...opencl import FLOAT32, Tensor
from ...opencl.transaction import launch_in_bulk
from ..cores.multi_tensor import MultiTensor, Own
from ..launch import expect_floats, planned
from .optimizers import RULE_DEFINITIONS
from .update_rules import Numbers, Rule


def update_separate(
    rule: Rule,
    columns: Own,
    numbers: Numbers,
    steps: Sequence[Tensor] | None = None,
    lr: Tensor | None = None,
    scale: Tensor | None = None,
    overflowed: Tensor | None = None,
) -> None:
    """`columns` are the weights, their gradients and the parts of their state, and must be independent.

    `steps`, in float32, replace the step that `numbers` are for. `lr`, in the type of the arithmetic,
    multiplies their learning rate. Gradients are divided by `scale` in place. If `overflowed` is 1, nothing
    changes.
    """

    def check() -> None:
        for weight, *others in zip(*columns, strict=True):
            expect_floats(weight=weight)
            for each in others:
                if (each.shape, each.dtype) != (weight.shape, weight.dtype):
                    raise ArgumentError(
                        f"a weight is {weight.dtype} {weight.shape}, "
                        f"and its gradient or state {each.dtype} {each.shape}"
                    )
        if any((each.size, each.dtype) != (1, FLOAT32) for each in steps or ()):
            raise DTypeError("a step count must be one float32")

    core = _plan(rule, len(columns) - 2, steps is not None)
    own = columns if steps is None else [*columns, steps]
    written = columns if scale is not None else [columns[0], *columns[2:]]
    launch_in_bulk(
        [
            batch.launch(
                "update_separate",
                lr,
                scale,
                overflowed,
                writes=list(chain(*map(batch.members_of, written))),
                label=rule.name,
            )
            for batch in core.batches(own, (), [numbers], [0] * len(columns[0]), check)
        ]
    )


@planned
def _plan(rule: Rule, kept: int, counts: bool) -> MultiTensor:
    own = 2 + kept + counts
    definitions = (
        ("RULE", rule.name.upper()),
        ("KEPT", kept),
        ("COUNTS", counts),
    )
    return MultiTensor(
        "updates/separate_state.cl", own, 0, len(Numbers._fields), RULE_DEFINITIONS + definitions
    )
