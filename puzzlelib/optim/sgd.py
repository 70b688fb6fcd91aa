"""Stochastic gradient descent."""

from ..kernels.updates import update_rules
from .fused import FusedOptimizer
from .optimizer import Group, Parameters


class SGD(FusedOptimizer):
    """g = grad + weight_decay · w;  v = momentum · v + (1 − dampening) · g;  w −= lr · v.

    The first v is g itself. With `nesterov`, the step is g + momentum · v.
    """

    _rule = update_rules.SGD

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        settings = {"lr": lr, "momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        super().__init__(params, settings | {"nesterov": nesterov, "maximize": maximize})

    def _initial_state(self, group: Group) -> dict[str, float]:
        return {"momentum_buffer": 0} if group["momentum"] else {}
