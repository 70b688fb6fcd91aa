"""Batch normalisation, and instance normalisation as that of one image with a channel for each map."""

import math
from collections.abc import Sequence

from ..kernels.cores.map import Map
from ..kernels.movement.joining import tiled
from ..kernels.norms.batch_norm import check_backward, check_forward
from ..kernels.norms.group_norm import check_instances, check_instances_backward
from ..kernels.norms.normalize import fixed_statistics, update_running
from ..kernels.norms.row_norm import Gradients
from ..kernels.pointwise.elementwise import convert, elementwise
from ..kernels.reducing import reductions
from ..kernels.reducing.moments import first_values
from ..opencl import Shape, Tensor
from .api import BatchNormMode
from .call import ONE, ZERO, decline_if, expect_usable
from .session import calling


def batch_norm(
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
    per_activation: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    _, shape = check_forward(x, running_mean, running_var, weight, bias, training, per_activation)
    expect_usable(x)
    images = _Images(x, per_activation, "batch_norm")
    if training:
        y, mean, inverse_std, variance = images.train(weight, bias, eps)
        if running_mean is not None and running_var is not None:
            update_running(running_mean, running_var, mean, variance, momentum, images.count)
    else:
        assert running_mean is not None and running_var is not None
        y = images.infer(weight, bias, running_mean, running_var, eps)
        mean, _, inverse_std, _ = fixed_statistics(running_mean, running_var, eps)
    return y._view(x.shape), mean._view(shape), inverse_std._view(shape)


def batch_norm_backward(
    dy: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse_std: Tensor,
    weight: Tensor | None = None,
    training: bool = False,
    per_activation: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    _, shape = check_backward(dy, x, mean, inverse_std, weight, per_activation)
    expect_usable(x)
    decline_if(not training, "the gradient of batch norm with fixed statistics")
    dx, dweight, dbias = _Images(x, per_activation, "batch_norm_backward").back(dy, mean, inverse_std, weight)
    return dx._view(x.shape), dweight._view(shape), dbias._view(shape)


def instance_norm(
    x: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> tuple[Tensor, Tensor, Tensor]:
    check_instances(x, running_mean, running_var, weight, bias)
    expect_usable(x)
    maps = _Images(_one_image(x), False, "instance_norm")
    y, *found = maps.train(_for_each_map(weight, x), _for_each_map(bias, x), eps)
    mean, inverse_std, variance = (each._view(x.shape[:2]) for each in found)
    if running_mean is not None and running_var is not None:
        averages = reductions.mean(mean, 0), reductions.mean(variance, 0)
        update_running(running_mean, running_var, *averages, momentum, maps.count)
    return y._view(x.shape), mean, inverse_std


def instance_norm_backward(
    dy: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse_std: Tensor,
    weight: Tensor | None = None,
    needs: Sequence[bool] = (True, True, True),
) -> Gradients:
    check_instances_backward(dy, x, mean, inverse_std, weight, needs)
    expect_usable(x)
    maps = _Images(_one_image(x), False, "instance_norm_backward")
    dx, *of_maps = maps.back(dy, mean, inverse_std, _for_each_map(weight, x))
    dweight, dbias = (
        reductions.total(each._view(x.shape[:2]), 0) if is_needed else None
        for each, is_needed in zip(of_maps, needs[1:], strict=True)
    )
    return dx._view(x.shape) if needs[0] else None, dweight, dbias


def _one_image(x: Tensor) -> Tensor:
    return x._view((1, x.shape[0] * x.shape[1], *x.shape[2:]))


def _for_each_map(parameter: Tensor | None, x: Tensor) -> Tensor | None:
    return None if parameter is None else tiled(parameter, (len(x),))


class _Images:
    """An input with the four axes that MIOpen wants. Statistics and parameters may have any shape."""

    def __init__(self, x: Tensor, per_activation: bool, label: str) -> None:
        self._x = x._view((*x.shape[:2], math.prod(x.shape[2:-1]), math.prod(x.shape[2:][-1:])))
        self._axes = (0,) if per_activation else (0, 2, 3)
        self._mode = BatchNormMode.BNPerActivation if per_activation else BatchNormMode.BNSpatial
        self._column: Shape = reductions.reduced_shape(self._x.shape, self._axes, keepdims=True)
        self._label = label
        self.count = x.size // math.prod(self._column)

    def train(self, weight: Tensor | None, bias: Tensor | None, eps: float) -> tuple[Tensor, ...]:
        """y, the mean, the inverse deviation and the biased variance."""
        self._expect_whole_vectors()
        # MIOpen takes the variance as E[x²] − mean², which cancels unless the mean is near 0.
        first, x = convert(first_values(self._x, self._axes)), self._x._new()
        Map("pointwise/elementwise.cl", "subtract")((self._x, first), x)
        weight, bias = self._or_filled(weight, 1), self._or_filled(bias, 0)
        y, mean, inverse_std = x._new(), first._new(), first._new()
        unused, unbiased = self._or_filled(None, 0), self._or_filled(None, 0)
        with calling(x.driver, self._label) as call:
            call.run(
                "BatchNormalizationForwardTraining",
                *(self._mode, ONE, ZERO),
                *(*call.reads(x), *call.writes(y), *call.reads(weight), call.input(bias)),
                *(1.0, call.output(unused, is_read=True), call.output(unbiased, is_read=True)),
                *(eps, call.output(mean), call.output(inverse_std)),
            )
        variance = elementwise("multiply", unbiased, (self.count - 1) / self.count)
        return y, elementwise("add", mean, first), inverse_std, variance

    def infer(
        self, weight: Tensor | None, bias: Tensor | None, mean: Tensor, var: Tensor, eps: float
    ) -> Tensor:
        weight, bias, y = self._or_filled(weight, 1), self._or_filled(bias, 0), self._x._new()
        with calling(y.driver, self._label) as call:
            call.run(
                "BatchNormalizationForwardInference",
                *(self._mode, ONE, ZERO, *call.reads(self._x), *call.writes(y), *call.reads(weight)),
                *(*map(call.input, (bias, mean, var)), eps),
            )
        return y

    def back(
        self, dy: Tensor, mean: Tensor, inverse_std: Tensor, weight: Tensor | None
    ) -> tuple[Tensor, ...]:
        self._expect_whole_vectors()
        x, weight = self._x, self._or_filled(weight, 1)
        dx, dweight, dbias = x._new(), weight._new(), weight._new()
        with calling(x.driver, self._label) as call:
            call.run(
                "BatchNormalizationBackward",
                *(self._mode, ONE, ZERO, ONE, ZERO),
                *(*call.reads(x), *call.reads(dy._view(x.shape)), *call.writes(dx)),
                *(*call.reads(weight), call.output(dweight), call.output(dbias)),
                *(0.0, call.input(mean), call.input(inverse_std)),  # which has the epsilon in it
            )
        return dx, dweight, dbias

    def _expect_whole_vectors(self) -> None:
        pixels = self.count // len(self._x)  # which it then reads in fours, across the maps' ends
        decline_if(pixels > 1024 and pixels % 4, "training on large maps whose size is no multiple of 4")

    def _or_filled(self, parameter: Tensor | None, value: float) -> Tensor:
        return self._x._new(self._column).fill(value) if parameter is None else parameter._view(self._column)
