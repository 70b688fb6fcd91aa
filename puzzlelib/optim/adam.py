"""Adam and AdamW."""

from ..kernels.updates import update_rules
from .fused import FusedOptimizer
from .optimizer import Group, Parameters


class Adam(FusedOptimizer):
    """w −= lr · m / (sqrt(v) + eps), with m and v the bias-corrected running means of g and g².

    g = grad + weight_decay · w, and `betas` are the decay rates of the two means (Kingma and Ba, 2015).
    With `amsgrad`, v is the largest mean so far. With `decoupled_weight_decay`, this is AdamW.
    """

    _rule = update_rules.ADAM

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        settings = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        flags = {"amsgrad": amsgrad, "maximize": maximize, "decoupled_weight_decay": decoupled_weight_decay}
        super().__init__(params, settings | flags)

    def _initial_state(self, group: Group) -> dict[str, float]:
        return dict.fromkeys(self._rule.parts[: 3 if group["amsgrad"] else 2], 0)


class AdamW(Adam):
    """Adam whose weight decay is no part of g: w −= lr · weight_decay · w (Loshchilov and Hutter, 2019)."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize, decoupled_weight_decay=True
        )
