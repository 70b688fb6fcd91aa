"""A convolution's pass as a plan would run it with channels-last images, whose products have other keys."""

import dataclasses
import inspect
import math
from typing import Any

from ..checks.record import Case, Check, Host
from ..kernels.conv.passes import Convolution, ConvolutionGradient
from ..kernels.conv.problem import problem_of
from ..kernels.conv.weight_order import transposition_of
from ..kernels.gemm.epilogue import Epilogue
from ..kernels.spatial.windows import hashable
from ..opencl import DType, Shape, Target, Tensor
from ..opencl.shapes import as_shape

# What each reads first and second, and what it gives.
_ROLES = {"conv": "xwy", "conv_backward_data": "ywx", "conv_backward_weights": "yxw"}


def with_channels_last(check: Check, case: Case, target: Target, dtype: DType) -> tuple[Check, Case] | None:
    """On each side that gains, if any does. Tensors keep their shapes, and count as being in that order."""
    if check.name not in _ROLES:
        return None
    bound = inspect.signature(check.run).bind(*case.args, **case.kwargs)
    bound.apply_defaults()
    which: Any = check.name
    (first, second, third, *geometry, groups), roles = bound.args, _ROLES[which]
    shapes = {roles[0]: first.shape, roles[1]: second.shape}
    shapes |= {} if which == "conv" else {roles[2]: as_shape(third)}
    p = problem_of(shapes["x"], shapes["w"], hashable(tuple(geometry)), groups)
    p, shapes["y"] = p._replace(channels_last=p.gains_from_channels_last(target, dtype)), p.output_shape
    if not any(p.channels_last):
        return None

    # For each role, the stack of matrices that has been transposed.
    stacks = {
        role: (*shapes[role][:2], math.prod(shapes[role][2:])) if is_last else None
        for role, is_last in zip("xy", p.channels_last, strict=True)
    }
    weights = transposition_of(p, which)
    stacks["w"] = _turned(weights) if roles[2] == "w" else weights

    def run(a: Tensor, b: Tensor, bias: Any, *_: Any) -> Tensor:
        out = a._new(shapes[roles[2]])
        if which == "conv":
            Convolution(p).launch(a, b, out, Epilogue(bias))
        else:
            ConvolutionGradient(p, which).run((a, b), (out,))
        return out

    def reference(a: Host, b: Host, *rest: Any) -> Host:
        a, b = _transposed(a, _turned(stacks[roles[0]])), _transposed(b, _turned(stacks[roles[1]]))
        return _transposed(check.reference(a, b, *rest), stacks[roles[2]])

    return dataclasses.replace(check, run=run, reference=reference), Case(*bound.args)


def _turned(stack: Shape | None) -> Shape | None:
    return stack and (stack[0], stack[2], stack[1])


def _transposed(array: Host, stack: Shape | None) -> Host:
    return array if stack is None else array.reshape(stack).mT.reshape(array.shape)
