"""The original's Kernels.ElementWise. Most are called as `kernel(dtype)(out, ...)`. All write in place."""

from collections.abc import Callable
from typing import Any

from .. import kernels
from ..opencl import Tensor
from ..ops.public import where
from .arrays import adapter, into

Kernel = Callable[..., Any]

_LATE = 10**9  # a step at which Adam's correction is over: the original has it in the rate


def _typed(kernel: Kernel) -> Callable[[Any], Kernel]:
    return lambda dtype: adapter(kernel)


def _activation(name: str) -> tuple[Callable[[Any], Kernel], ...]:
    return (
        _typed(lambda out, x, *settings: kernels.activation(x, name, *settings, out=out)),
        _typed(lambda out, dy, y, *settings: kernels.activation_backward(dy, y, name, *settings, out=out)),
    )


sigmoidKer, sigmoidDerKer = _activation("sigmoid")
tanhKer, tanhDerKer = _activation("tanh")
reluKer, reluDerKer = _activation("relu")
leakyReluKer, leakyReluDerKer = _activation("leaky_relu")
eluKer, eluDerKer = _activation("elu")
softPlusKer, softPlusDerKer = _activation("softplus")
clipKer, clipDerKer = _activation("clip")


def _drop(out: Tensor, x: Tensor, uni: Tensor, p: float, mapsize: int = 1) -> None:
    into(out, where(uni.reshape(-1, 1)[: x.size // mapsize] < p, x.reshape(-1, mapsize) / p, 0))


dropoutKer = dropout2dKer = _typed(_drop)
toVectorAddVectorKer = _typed(lambda y, x, alpha: kernels.add_scaled(x, y, y, alpha))
addKer = _typed(lambda out, a, alpha, b, beta: kernels.add_scaled(a, b, out, alpha, beta))
mulKer = _typed(lambda out, a, b: into(out, a * b))
linearKer = _typed(lambda out, x, a, b: into(out, x * a + b))

absKer: Kernel = adapter(lambda out, x: into(out, abs(x)))
signKer: Kernel = adapter(lambda out, a, b: into(out, kernels.mul_sign(a, b)))
rbmKer: Kernel = adapter(lambda out, x, uni: into(out, kernels.sample_sigmoid(x, uni)))
weightDecayKer: Kernel = adapter(lambda grad, param, rate: kernels.add_scaled(param, grad, grad, -rate))
l1penaltyKer: Kernel = adapter(lambda out, grad, data, a: into(out, kernels.add_sign(grad, data, -a)))
l1gradKer: Kernel = adapter(
    lambda grad, pred, target, norm: into(grad, kernels.l1(pred, target, reduction="sum")[1] * -norm)
)


def _momentum(param: Tensor, grad: Tensor, mom: Tensor, learnRate: float, momRate: float) -> None:
    param += kernels.add_scaled(grad, mom, mom, learnRate, momRate)


def _nesterov(param: Tensor, grad: Tensor, mom: Tensor, learnRate: float, momRate: float) -> None:
    param += kernels.add_scaled(
        grad, kernels.add_scaled(grad, mom, mom, learnRate, momRate), None, learnRate, momRate
    )


def _with_mean(update: Kernel, grad: Tensor, mg: Tensor) -> None:
    """The original's gradient, and with it the running mean, has the other sign."""
    mean = -mg
    update(-grad, mean)
    into(mg, -mean)


def _adam(
    param: Tensor,
    grad: Tensor,
    mg: Tensor,
    ms: Tensor,
    learnRate: float,
    fix1: float,
    fix2: float,
    epsilon: float,
) -> None:
    settings: Any = {"lr": learnRate, "betas": (1 - fix1, 1 - fix2), "eps": epsilon}
    _with_mean(lambda g, mean: kernels.adam_update(param, g, mean, ms, _LATE, **settings), grad, mg)


def _graves(
    param: Tensor,
    grad: Tensor,
    mg: Tensor,
    ms: Tensor,
    delta: Tensor,
    learnRate: float,
    alpha: float,
    momRate: float,
    epsilon: float,
) -> None:
    settings = {"lr": learnRate, "alpha": alpha, "momentum": momRate, "eps": epsilon}
    _with_mean(lambda g, mean: kernels.rmsprop_graves_update(param, g, ms, mean, delta, **settings), grad, mg)


def _smorms3(
    param: Tensor, grad: Tensor, mem: Tensor, mg: Tensor, ms: Tensor, learnRate: float, epsilon: float
) -> None:
    _with_mean(
        lambda g, mean: kernels.smorms3_update(param, g, ms, mean, mem, lr=learnRate, eps=epsilon), grad, mg
    )


classicMomSGDKer, nesterovMomSGDKer = _typed(_momentum), _typed(_nesterov)
adamKer, rmspropGravesKer, smorms3Ker = _typed(_adam), _typed(_graves), _typed(_smorms3)
adagradKer = _typed(
    lambda param, grad, h, lr, eps: kernels.adagrad_update(param, grad, h, 1, lr=lr, eps=eps, maximize=True)
)
adadeltaKer = _typed(
    lambda param, grad, msg, msdx, rho, eps: kernels.adadelta_update(
        param, grad, msg, msdx, lr=1, rho=rho, eps=eps, maximize=True
    )
)
rmspropKer = _typed(
    lambda param, grad, ms, lr, factor, eps: kernels.rmsprop_update(
        param, grad, ms, lr=lr, alpha=factor, eps=eps, maximize=True
    )
)
