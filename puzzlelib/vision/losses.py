"""The losses of detectors."""

from ..autograd.precision import at_least_float32, widened
from ..errors import ArgumentError
from ..functional import binary_cross_entropy_with_logits
from ..functional.arguments import as_type
from ..functional.targets import Values, beside
from ..kernels.launch import expect_floats, one_of
from ..kernels.losses.arguments import REDUCTIONS
from ..opencl import Tensor
from .arguments import as_number


def sigmoid_focal_loss(
    inputs: Tensor, targets: Values, alpha: float = 0.25, gamma: float = 2, reduction: str = "none"
) -> Tensor:
    """The binary cross-entropy of logits, times (1 − p)^gamma for the probability p of the target.

    Targets of 1 weigh `alpha` and those of 0 weigh 1 − alpha, unless it is −1. `reduction` is "none", "mean"
    or "sum".
    """
    expect_floats(inputs=inputs)
    one_of("reduction", reduction, REDUCTIONS)
    alpha, gamma = as_number("alpha", alpha), as_number("gamma", gamma)
    if not 0 <= alpha <= 1 and alpha != -1:
        raise ArgumentError(f"alpha is between 0 and 1, or -1 for no weights, got {alpha}")
    inputs = widened(inputs)
    x = at_least_float32(inputs)
    yes = beside(x, targets)
    loss, no = binary_cross_entropy_with_logits(x, yes, reduction="none"), 1 - yes
    if gamma:
        miss = (-x).sigmoid() * yes + x.sigmoid() * no
        # Below 1, the power's slope at 0 is infinite. The loss there is 0 in any case.
        loss = loss * (miss.clip(1e-30) if 0 < gamma < 1 else miss) ** gamma
    if alpha >= 0:
        loss = loss * (alpha * yes + (1 - alpha) * no)
    loss = loss if reduction == "none" else loss.sum() if reduction == "sum" else loss.mean()
    return as_type(loss, inputs.dtype)
