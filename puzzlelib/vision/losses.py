"""The losses of detectors."""

from ..autograd.precision import at_least_float32, widened
from ..errors import ArgumentError
from ..functional.arguments import as_type
from ..functional.targets import Values, beside
from ..kernels.launch import expect_floats, one_of
from ..kernels.losses.arguments import REDUCTIONS
from ..opencl import Tensor, is_float
from ..ops.detection import focal_loss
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
    if not isinstance(targets, Tensor) or is_float(targets.dtype):  # the kernel reads bools and integers
        targets = beside(x, targets)
    if targets.shape != x.shape:  # (n, 1) against (n,) would compare all pairs
        raise ArgumentError(f"the target must have the output's shape {x.shape}, got {targets.shape}")
    weights = (1.0, 1.0) if alpha < 0 else (alpha, 1 - alpha)
    loss = focal_loss(x, targets, *weights, gamma)
    loss = loss if reduction == "none" else loss.sum() if reduction == "sum" else loss.mean()
    return as_type(loss, inputs.dtype)
