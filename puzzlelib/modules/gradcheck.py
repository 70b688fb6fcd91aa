"""Checking a backward pass by finite differences."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..autograd import backward
from ..autograd.nested import map_tensors, tensors_in
from ..errors import ArgumentError, DTypeError, GradientError
from ..kernels.pointwise.random import keeping_streams
from ..opencl import Tensor, default_driver, no_grad, to_device
from ..opencl.dtypes import FLOAT32, FLOAT64, DType, as_dtype, is_float
from .module import Module

Host: TypeAlias = NDArray[np.float64]

_STEPS = {FLOAT64: 1e-6, FLOAT32: 1e-3}
_TOLERANCES = {FLOAT64: 1e-5, FLOAT32: 1e-2}
_ELEMENTS, _DIRECTIONS = 24, 2  # tried in each Tensor


def gradcheck(
    module: Callable[..., Any], *inputs: Any, dtype: DTypeLike | None = None, tolerance: float | None = None
) -> bool:
    """Compare the gradients of a module, or of a function of Tensors, with finite differences.

    It checks each float input and each trained Parameter, at some single elements and along some random
    directions. It returns True, or raises a GradientError that says where they differ. It works on copies,
    in float64 where the device and the module allow it, else in float32; `dtype` chooses. Dropout draws the
    same mask in each call. `tolerance` is relative: by default 1e-5 in float64, and 1e-2 in float32.
    """
    inputs = tuple(to_device(each) if isinstance(each, np.ndarray) else each for each in inputs)
    if dtype is None:
        driver = next((tensor.driver for tensor in tensors_in(inputs)), None) or default_driver()
        if driver.runtime.target.has_float64:
            try:
                return _Trial(module, inputs, FLOAT64).check(tolerance)
            except DTypeError:  # a kernel of the user's that is written for float alone
                pass
        dtype = FLOAT32
    if as_dtype(dtype) not in _STEPS:
        raise ArgumentError(f"gradcheck works in float32 or float64, got {as_dtype(dtype)}")
    return _Trial(module, inputs, as_dtype(dtype)).check(tolerance)


class _Trial:
    def __init__(self, module: Callable[..., Any], inputs: tuple[Any, ...], dtype: DType) -> None:
        self._dtype, self._random = dtype, np.random.default_rng(0)
        self._inputs = map_tensors(self._as_leaf, inputs)
        self._leaves = {f"input {n}": x for n, x in enumerate(tensors_in(self._inputs)) if x.requires_grad}
        self._module = copy.deepcopy(module) if isinstance(module, Module) else module
        if isinstance(self._module, Module):
            for tensor in (*self._module.parameters(), *self._module.buffers()):
                if is_float(tensor.dtype):
                    tensor._take_over(tensor.detach().astype(dtype))
            self._leaves |= {name: p for name, p in self._module.named_parameters() if p.requires_grad}

    def _as_leaf(self, tensor: Tensor) -> Tensor:
        if not is_float(tensor.dtype):
            return tensor
        leaf = tensor.detach().astype(self._dtype)
        leaf.requires_grad = True
        return leaf

    def _outputs(self) -> list[Tensor]:
        with keeping_streams():
            return [y for y in tensors_in(self._module(*self._inputs)) if is_float(y.dtype)]

    def _values(self) -> Host:
        with no_grad():
            return np.concatenate([y.get().astype(np.float64).reshape(-1) for y in self._outputs()])

    def check(self, tolerance: float | None) -> bool:
        outputs = self._outputs()
        if not outputs or not self._leaves:
            raise ArgumentError("gradcheck needs a float output, and a float input or a trained Parameter")
        if self._dtype == FLOAT64 and any(y.dtype != FLOAT64 for y in outputs):
            raise DTypeError("the module gives no float64 output: pass dtype=np.float32")
        grads = [to_device(self._random.standard_normal(y.shape), y.dtype, driver=y.driver) for y in outputs]
        backward(outputs, grads)
        weights = np.concatenate([dy.get().reshape(-1) for dy in grads]).astype(np.float64)
        for name, leaf in self._leaves.items():
            self._check_leaf(
                name, leaf, weights, _TOLERANCES[self._dtype] if tolerance is None else tolerance
            )
        return True

    def _check_leaf(self, name: str, leaf: Tensor, weights: Host, tolerance: float) -> None:
        start, middle = leaf.get().astype(np.float64), self._values()
        gradient = np.zeros(leaf.shape) if leaf.grad is None else leaf.grad.get().astype(np.float64)
        step = _STEPS[self._dtype] * max(1.0, float(np.abs(start).mean()) if start.size else 1.0)
        typical = float(np.sqrt(np.mean(np.square(gradient)))) if start.size else 0.0
        for where, direction in self._directions(leaf.shape):
            slopes, noise = [], 0.0
            for shift in step, -step:
                leaf.detach()[...] = np.asarray(start + shift * direction)
                change = self._values() - middle
                slopes.append(float(change @ weights) / shift)
                noise += float(np.linalg.norm(np.abs(middle).mean() * weights[change != 0]))
            claimed = float(np.sum(gradient * direction))
            slack = tolerance * (abs(claimed) + typical) + 4 * noise * float(np.finfo(self._dtype).eps) / step
            # Anything between the two sides is right, so that a kink such as ReLU's raises no alarm.
            if not min(slopes) - slack <= claimed <= max(slopes) + slack:
                raise GradientError(
                    f"the gradient of {name} {where} is {claimed:.6g}, "
                    f"and finite differences in {self._dtype} give {sum(slopes) / 2:.6g}"
                )
        leaf.detach()[...] = start

    def _directions(self, shape: tuple[int, ...]) -> Iterator[tuple[str, Host]]:
        size = int(np.prod(shape))
        for index in np.sort(self._random.choice(size, min(size, _ELEMENTS), replace=False)):
            direction = np.zeros(shape)
            direction.flat[index] = 1
            yield f"at {tuple(map(int, np.unravel_index(index, shape)))}", direction
        for _ in range(_DIRECTIONS * (size > _ELEMENTS)):
            yield "along a random direction", self._random.standard_normal(shape) / np.sqrt(size)
