"""Costs that compare each element of an output with its own target, which takes the output's dtype."""

from typing import Any

from ..kernels.launch import expect_floats
from ..kernels.losses.cost_pass import Comparison, Formula, reductions_of
from ..kernels.losses.costs import check_beta
from ..opencl import Tensor
from ..ops.losses import pointwise_loss
from .base import Cost, Values, beside


class _ElementwiseCost(Cost):
    def forward(self, input: Tensor, target: Values) -> Any:
        expect_floats(output=input)
        return pointwise_loss(self._comparison(), input, beside(input, target))

    def _comparison(self) -> Comparison:
        raise NotImplementedError


class MSELoss(_ElementwiseCost):
    """(output − target)². `reduction` is "mean", "sum" or "none", as for the other costs."""

    def _comparison(self) -> Comparison:
        return Comparison(Formula.SQUARE, self.reduction)


class L1Loss(_ElementwiseCost):
    """|output − target|."""

    def _comparison(self) -> Comparison:
        return Comparison(Formula.SMOOTH_L1, self.reduction)


class SmoothL1Loss(_ElementwiseCost):
    """With d = |output − target|: d² / (2 · beta) below `beta`, and d − beta / 2 from there on."""

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        check_beta(beta)
        self.beta = beta

    def _comparison(self) -> Comparison:
        return Comparison(Formula.SMOOTH_L1, self.reduction, self.beta)


class BCEWithLogitsLoss(_ElementwiseCost):
    """−weight · (pos_weight · t · log sigmoid(x) + (1 − t) · log sigmoid(−x)).

    It is finite for any finite score x. Both weights broadcast to the output's shape.
    """

    weight: Tensor | None
    pos_weight: Tensor | None

    def __init__(
        self, weight: Values | None = None, *, reduction: str = "mean", pos_weight: Values | None = None
    ) -> None:
        super().__init__(reduction=reduction)
        self._register_weight("weight", weight)
        self._register_weight("pos_weight", pos_weight)

    def _comparison(self) -> Comparison:
        return Comparison(Formula.LOGISTIC, self.reduction, 0, None, self.weight, self.pos_weight)


class KLDivLoss(_ElementwiseCost):
    """t · (log t − output), for an output of log-probabilities. With `log_target`, t comes as log t.

    The reduction "batchmean" gives the divergence for each sample. "mean" is over all elements.
    """

    _reductions = reductions_of(Formula.DIVERGENCE)

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(reduction=reduction)
        self.log_target = log_target

    def _comparison(self) -> Comparison:
        return Comparison(Formula.DIVERGENCE, self.reduction, bool(self.log_target))
