"""Costs that compare each element of an output with its own target, which takes the output's dtype."""

from typing import Any

from .. import functional as F
from ..functional.targets import Values
from ..kernels.losses.cost_pass import Formula, reductions_of
from ..kernels.losses.costs import check_beta
from ..opencl import Tensor
from .base import Cost


class MSELoss(Cost):
    """(output − target)². `reduction` is "mean", "sum" or "none", as for the other costs."""

    def forward(self, input: Tensor, target: Values) -> Any:
        return F.mse_loss(input, target, reduction=self.reduction)


class L1Loss(Cost):
    """|output − target|."""

    def forward(self, input: Tensor, target: Values) -> Any:
        return F.l1_loss(input, target, reduction=self.reduction)


class SmoothL1Loss(Cost):
    """With d = |output − target|: d² / (2 · beta) below `beta`, and d − beta / 2 from there on."""

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        check_beta(beta)
        self.beta = beta

    def forward(self, input: Tensor, target: Values) -> Any:
        return F.smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


class BCEWithLogitsLoss(Cost):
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

    def forward(self, input: Tensor, target: Values) -> Any:
        return F.binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


class KLDivLoss(Cost):
    """t · (log t − output), for an output of log-probabilities. With `log_target`, t comes as log t.

    The reduction "batchmean" gives the divergence for each sample. "mean" is over all elements.
    """

    _reductions = reductions_of(Formula.DIVERGENCE)

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(reduction=reduction)
        self.log_target = log_target

    def forward(self, input: Tensor, target: Values) -> Any:
        return F.kl_div(input, target, reduction=self.reduction, log_target=self.log_target)
