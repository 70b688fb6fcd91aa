"""Kronecker-factored approximate curvature."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..errors import ArgumentError, DTypeError
from ..kernels.updates import update_rules
from ..kernels.updates.loss_scale import SCALE, LossScale
from ..modules import Conv2d, Linear, Module
from ..modules.arguments import count
from ..modules.hooks import tap
from ..opencl import Tensor, compute_dtype, no_grad, to_device
from ..opencl.recording import state
from . import curvature
from .curvature import Moment
from .fused import FusedOptimizer
from .optimizer import Group, State

_FACTORS, _INVERSES = ("input_factor", "output_factor"), ("input_inverse", "output_inverse")


class KFAC(FusedOptimizer):
    """SGD with momentum, on gradients that are multiplied by an inverse of the empirical Fisher matrix.

    For each Linear and ungrouped Conv2d of `net`, the gradient becomes G⁻¹ · grad · A⁻¹. A and G are the
    second moments of the layer's inputs and of its output's gradient, in diagonal blocks of `block_size`.
    Every `refresh` steps they keep `factor_decay` of themselves, take the rest from the batch, and are
    inverted with `damping`. These gradients are then shrunk so that lr² · Σ new · old is at most `kl_clip`;
    0 turns that off. Other parameters get plain SGD. The loss must be a mean over the batch.
    """

    _rule = update_rules.SGD

    def __init__(
        self,
        net: Module,
        lr: float,
        *,
        momentum: float = 0.5,
        weight_decay: float = 0,
        damping: float = 1e-3,
        factor_decay: float = 0.8,
        kl_clip: float = 1e-2,
        refresh: int = 10,
        block_size: int = 128,
    ) -> None:
        if not isinstance(net, Module):
            raise DTypeError(f"KFAC takes the net itself, not its parameters, got a {type(net).__name__}")
        self._block_size = count("block_size", block_size)
        settings = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay, "dampening": 0}
        settings |= {"nesterov": False, "damping": damping, "factor_decay": factor_decay, "kl_clip": kl_clip}
        super().__init__(net.parameters(), settings | {"refresh": refresh})
        layers: list[Any] = [each for each in net.modules() if _is_served(each)]
        if not layers:
            raise ArgumentError("KFAC needs a net with a Linear or an ungrouped Conv2d")
        # A weight that several layers share has no one pair of factors.
        owners = [id(p) for each in net.modules() for _, p in each._own_attributes(Tensor)]
        self._layers: list[Linear | Conv2d] = [each for each in layers if owners.count(id(each.weight)) == 1]
        self._moments: dict[tuple[Tensor, int], Moment] = {}  # since the last step, by weight and side
        self._loss_scale: Tensor | float = 1
        self._watch()

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        """A copy has layers of its own."""
        vars(self).update(attributes)
        self._watch()

    def _watch(self) -> None:
        for layer in self._layers:
            weakref.finalize(self, layer.register_forward_hook(_Watcher(self)).remove)

    def zero_grad(self, set_to_none: bool = True) -> None:
        super().zero_grad(set_to_none)
        self._moments.clear()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Afterwards, each `grad` is the preconditioned one."""
        loss = None if closure is None else closure()
        group = self.param_groups[0]
        self._check(group)
        changes: list[tuple[Any, Tensor]] = []
        with no_grad():
            for layer in (each for each in self._layers if each.weight.grad is not None):
                self._refresh(layer, group)
                changes += self._preconditioned(layer)
            self._moments.clear()
            factor: Any = 1
            if group["kl_clip"] and changes:
                length: Any = sum((new * parameter.grad).sum() for parameter, new in changes)
                factor = (group["lr"] ** 2 / group["kl_clip"] * length).clip(min=1).rsqrt()
            for parameter, new in changes:
                new *= factor
                parameter.grad = new if new.dtype == parameter.dtype else new.astype(parameter.dtype)
        super().step()
        return loss

    def _step_scaled(self, scale: LossScale) -> None:
        self._loss_scale = scale.field(SCALE)
        try:
            super()._step_scaled(scale)
        finally:
            self._loss_scale = 1

    def _is_due(self, layer: Linear | Conv2d) -> bool:
        own = self.state.get(layer.weight, {})
        return _INVERSES[0] not in own or own["age"] >= self.param_groups[0]["refresh"]

    def _gather(self, layer: Linear | Conv2d, x: Tensor, dy: Tensor) -> None:
        moments = (
            curvature.input_moment(layer, x, self._block_size),
            curvature.output_moment(layer, dy, self._block_size),
        )
        for side, moment in enumerate(moments):
            earlier = self._moments.get((layer.weight, side))
            self._moments[layer.weight, side] = moment if earlier is None else earlier + moment

    def _refresh(self, layer: Linear | Conv2d, group: Group) -> None:
        if (layer.weight, 0) not in self._moments:
            return
        own = self.state[layer.weight]
        inputs, outputs = (self._moments[layer.weight, side] for side in (0, 1))
        # A sample's own gradient is as many times that of the mean as there are samples.
        weight = (outputs.samples / self._loss_scale) ** 2 / outputs.rows
        factors, kept = [inputs.total / inputs.samples, outputs.total * weight], group["factor_decay"]
        if _FACTORS[0] in own:
            olds = (own[name].to(layer.weight.driver) for name in _FACTORS)
            factors = [kept * old + (1 - kept) * new for old, new in zip(olds, factors, strict=True)]
        inverses = curvature.damped_inverses(factors, _features(layer), group["damping"])
        own.update(zip(_FACTORS + _INVERSES, factors + inverses, strict=True), age=0)

    def _preconditioned(self, layer: Linear | Conv2d) -> list[tuple[Tensor, Tensor]]:
        own = self.state.get(layer.weight, {})
        if _INVERSES[0] not in own:  # its weight is used without a call of the layer
            return []
        own["age"] += 1
        own.update({name: own[name].to(layer.weight.driver) for name in _INVERSES})
        gradients = curvature.preconditioned(layer, *(own[name] for name in _INVERSES))
        pairs = zip((layer.weight, layer.bias), gradients, strict=False)
        return [(each, new) for each, new in pairs if each is not None and each.grad is not None]

    def _initial_state(self, group: Group) -> dict[str, float]:
        return {"momentum_buffer": 0} if group["momentum"] else {}

    def _check(self, group: Group) -> None:
        super()._check(group)
        count("refresh", group["refresh"])
        if not group["damping"] > 0 or not group["factor_decay"] < 1:
            got = f"{group['damping']} and {group['factor_decay']}"
            raise ArgumentError(f"damping must be above 0 and factor_decay below 1, got {got}")

    def _loaded(self, parameter: Tensor, saved: Mapping[str, Any]) -> State:
        names = {*_FACTORS, *_INVERSES, "age"}
        layer = next((each for each in self._layers if each.weight is parameter), None)
        if layer is None or not names <= saved.keys():
            return super()._loaded(parameter, saved)
        own = super()._loaded(parameter, {name: saved[name] for name in saved.keys() - names})
        for name, features in zip(_FACTORS + _INVERSES, _features(layer) * 2, strict=True):
            array = np.asarray(saved[name], compute_dtype(parameter.dtype))
            if array.shape != (shape := curvature.factor_shape(features, self._block_size)):
                raise ArgumentError(
                    f"the state {name} must have shape {shape} at this block_size, got {array.shape}"
                )
            own[name] = to_device(array, driver=parameter.driver)
        return own | {"age": int(saved["age"])}


def _is_served(layer: Module) -> bool:
    return (
        isinstance(layer, Linear) or (isinstance(layer, Conv2d) and layer.groups == 1)
    ) and layer.weight.size > 0


def _features(layer: Linear | Conv2d) -> tuple[int, int]:
    return curvature.input_features(layer), len(layer.weight)


class _Watcher:
    """A forward hook that, when factors are due, pairs a call's input with its output's gradient."""

    def __init__(self, optimizer: KFAC | None = None) -> None:
        self._optimizer = optimizer and weakref.ref(optimizer)

    def __reduce__(self) -> Any:
        """In a copy of the net, it does nothing."""
        return _Watcher, ()

    def __call__(self, layer: Any, inputs: tuple[Tensor, ...], y: Tensor) -> Any:
        optimizer = self._optimizer and self._optimizer()
        is_training = state.enabled and layer.weight.requires_grad and inputs and y.size
        if not (optimizer and is_training and optimizer._is_due(layer)):
            return None
        for side in (0, 1) if layer.weight.grad is None else ():  # earlier passes were discarded
            optimizer._moments.pop((layer.weight, side), None)
        x = inputs[0].detach()

        def gather(gradients: Any) -> Any:
            optimizer._gather(layer, x, gradients[0])
            return gradients

        return tap(gather, y)
