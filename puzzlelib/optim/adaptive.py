"""Optimizers that divide by a root of the squared gradients. In each, g = grad + weight_decay · w."""

from ..kernels.updates import update_rules
from .fused import FusedOptimizer
from .optimizer import Group, Parameters


class Adagrad(FusedOptimizer):
    """s += g²;  w −= lr / (1 + (step − 1) · lr_decay) · g / (sqrt(s) + eps)."""

    _rule = update_rules.ADAGRAD

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        settings = {"lr": lr, "lr_decay": lr_decay, "eps": eps, "weight_decay": weight_decay}
        settings |= {"initial_accumulator_value": initial_accumulator_value, "maximize": maximize}
        super().__init__(params, settings)

    def _initial_state(self, group: Group) -> dict[str, float]:
        return {"sum": group["initial_accumulator_value"]}


class Adadelta(FusedOptimizer):
    """d = g · sqrt((u + eps) / (v + eps));  w −= lr · d.

    v and u are running means, with the decay rate `rho`, of g² and of the earlier d².
    """

    _rule = update_rules.ADADELTA

    def __init__(
        self,
        params: Parameters,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params, {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay, "maximize": maximize}
        )


class RMSprop(FusedOptimizer):
    """b = momentum · b + g / (sqrt(v) + eps);  w −= lr · b.

    v is the running mean of g², with the decay rate `alpha`. `centered` takes the squared mean of g off it.
    """

    _rule = update_rules.RMSPROP

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        settings = {"lr": lr, "alpha": alpha, "eps": eps, "weight_decay": weight_decay, "momentum": momentum}
        super().__init__(params, settings | {"centered": centered, "maximize": maximize})

    def _initial_state(self, group: Group) -> dict[str, float]:
        kept = True, group["centered"], group["momentum"]
        return {name: 0 for name, keep in zip(self._rule.parts, kept, strict=True) if keep}


class RMSpropGraves(FusedOptimizer):
    """d = momentum · d − lr · g / sqrt(v − m² + eps);  w += d  (Graves, 2013).

    m and v are the running means of g and g², with the decay rate `alpha`.
    """

    _rule = update_rules.RMSPROP_GRAVES

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-4,
        alpha: float = 0.95,
        momentum: float = 0.9,
        eps: float = 1e-4,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(
            params, {"lr": lr, "alpha": alpha, "momentum": momentum, "eps": eps, "weight_decay": weight_decay}
        )


class SMORMS3(FusedOptimizer):
    """x = m² / (v + eps);  w −= g · min(lr, x) / (sqrt(v) + eps);  memory = 1 + memory · (1 − x).

    m and v are running means of g and g², in which the newest has the share 1 / (memory + 1). Each element's
    memory starts at 1, and grows while its gradient is mostly noise (Funk, 2015).
    """

    _rule = update_rules.SMORMS3

    def __init__(
        self, params: Parameters, lr: float = 1e-3, eps: float = 1e-16, weight_decay: float = 0
    ) -> None:
        super().__init__(params, {"lr": lr, "eps": eps, "weight_decay": weight_decay})

    def _initial_state(self, group: Group) -> dict[str, float]:
        return super()._initial_state(group) | {"memory": 1}
