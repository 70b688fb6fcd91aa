"""Convolution with images in either layout. The CPU schedule has only one, and runs the same cases in it."""

from typing import Any

import numpy as np

from ....kernels.conv import depthwise
from ....kernels.conv.choice import algorithm_for
from ....kernels.conv.problem import Problem
from ....kernels.conv.weight_order import transposition_of
from ....kernels.gemm.epilogue import Epilogue
from ....kernels.launch.primitive import pack_number
from ....opencl import Tensor
from ....opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32
from ...channels_last import from_last, to_last, transposed
from ...record import Case, Check, Host, normal
from .algorithms import EPILOGUE_OP, SLOPE, problem_for
from .passes import CHECKS as PASSES
from .passes import Layer

_convolve, _backward_data, _backward_weights = (check.reference for check in PASSES[:3])

_LAYOUTS = {"both": (True, True), "x": (True, False), "y": (False, True)}  # which have their channels last


def _problem(last: str, x: Tensor, weight: Tensor, geometry: Any) -> Problem:
    p = problem_for(x.shape, weight.shape, geometry)
    has_kernels = depthwise.channels_last.suits(p) or min(p.channels, p.filters) > 1 or p.filters > 4
    return p._replace(channels_last=_LAYOUTS[last]) if x.driver.runtime.target.is_gpu and has_kernels else p


def _forward(p: Problem, x: Tensor, weight: Tensor, epilogue: Epilogue) -> Tensor:
    y, taps = x._new(p.output_shape), transposed(weight, transposition_of(p, "conv"))
    algorithm_for(p, "conv", x).forward(p, to_last(x, p.channels_last[0]), taps, y, epilogue)
    return from_last(y, p.channels_last[1])


def _passes(last: str, dy: Tensor, x: Tensor, weight: Tensor, bias: Tensor, *geometry: Any) -> Any:
    """Forward adds `dy` as a residual."""
    p = _problem(last, x, weight, geometry)
    (x_last, y_last), plain, dx, dweight = p.channels_last, dy._new(), x._new(), weight._new()
    dy, slope = to_last(dy, y_last), pack_number(SLOPE, FLOAT32)
    y = _forward(p, x, weight, Epilogue(bias, EPILOGUE_OP, dy, [slope], plain))
    taps = transposed(weight, transposition_of(p, "conv_backward_data"))
    algorithm_for(p, "conv_backward_data", x).backward_data(p, dy, taps, dx)
    algorithm_for(p, "conv_backward_weights", x).backward_weights(p, dy, to_last(x, x_last), dweight)
    in_order = transposed(dweight, transposition_of(p, "conv_backward_weights"))
    return y, from_last(plain, y_last), from_last(dx, x_last), in_order


def _passes_reference(last: str, dy: Host, x: Host, weight: Host, bias: Host, *geometry: Any) -> Any:
    plain = _convolve(x, weight, bias, *geometry)
    return (
        np.maximum(plain + dy, SLOPE * (plain + dy)),
        plain,
        _backward_data(dy, weight, x.shape, *geometry),
        _backward_weights(dy, x, weight.shape, *geometry),
    )


def _with_stats(last: str, x: Tensor, weight: Tensor, bias: Tensor, *geometry: Any) -> Any:
    moments = bias._new(), bias._new()
    return _forward(_problem(last, x, weight, geometry), x, weight, Epilogue(bias, moments=moments)), *moments


def _with_stats_reference(last: str, *arguments: Any) -> tuple[Host, Host, Host]:
    y = _convolve(*arguments)
    return y, y.mean((0, 2, 3)) - y[0, :, 0, 0], y.var((0, 2, 3))


_PRODUCTS = [
    ("both", Layer((3, 8, 7, 9), (24, 8, 2, 3), padding=1)),
    ("both", Layer((0, 8, 7, 9), (24, 8, 2, 3), padding=1)),
    ("both", Layer((2, 16, 9, 11), (16, 8, 3, 2), (2, 3), [(2, 0), (1, 2)], (1, 2), groups=2)),
    ("both", Layer((3, 40, 5, 7), (16, 40, 1, 1))),
    ("both", Layer((2, 8, 7, 6), (16, 8, 1, 1), stride=2)),
    ("x", Layer((2, 8, 7, 9), (5, 8, 3, 2), stride=2, padding=1)),
    ("y", Layer((2, 3, 11, 9), (8, 3, 3, 4), stride=2, padding=1)),
    ("both", Layer((1, 8, 3, 4, 5), (8, 8, 2, 3, 2), (2, 1, 1), 1)),
]
_DEPTHWISE = [
    Layer((2, 36, 9, 7), (36, 1, 3, 3), padding=1, groups=36),
    Layer((2, 8, 11, 10), (8, 1, 3, 3), 2, [(1, 0), (3, 2)], groups=8),
    Layer((1, 4, 10, 13), (4, 1, 2, 5), (1, 2), (1, 4), (2, 1), groups=4),
    Layer((2, 4, 21), (4, 1, 3), padding=2, dilation=2, groups=4),
]
_WITH_STATS = [
    Layer((3, 8, 13, 11), (40, 8, 2, 3), padding=1),
    Layer((2, 8, 5, 3), (24, 8, 2, 3), padding=1),
    Layer((1, 160, 3, 5), (16, 80, 3, 3), padding=1, groups=2),  # with split-K
    Layer((3, 36, 21, 9), (36, 1, 3, 3), padding=1, groups=36),
]


def _case(last: str, layer: Layer) -> Case:
    return Case(last, layer.result(), *layer.forward().args)


def _far_from_zero(layer: Layer) -> Case:
    return Case("both", normal(*layer.x), normal(*layer.weight), normal(layer.weight[0], mean=30), *layer[2:])


CHECKS = [
    Check(
        "nhwc_conv",
        _passes,
        _passes_reference,
        [*(_case(*each) for each in _PRODUCTS), *(_case("both", each) for each in _DEPTHWISE)],
        None,
        dtypes=(FLOAT32, FLOAT16, BFLOAT16),
        gpu_only=True,
    ),
    Check(
        "nhwc_stats",
        _with_stats,
        _with_stats_reference,
        list(map(_far_from_zero, _WITH_STATS)),
        None,
        dtypes=(FLOAT32,),
        gpu_only=True,
    ),
]
