"""Winograd's and the direct convolution, whatever the cost rule thinks of them, and every epilogue."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ....kernels.conv import depthwise, direct, implicit, winograd
from ....kernels.conv.choice import Algorithm
from ....kernels.conv.problem import Problem, problem_of
from ....kernels.cores.expression import Call, Expression
from ....kernels.gemm.epilogue import Epilogue
from ....kernels.launch.primitive import pack_number
from ....kernels.spatial.windows import hashable
from ....opencl import Shape, Tensor
from ....opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32
from ...record import Case, Check, Host
from .passes import CHECKS as PASSES
from .passes import Layer

_convolve = PASSES[0].reference

# leaky_relu(sum + side, slope)
EPILOGUE_OP = Expression(
    3,
    (Call("pointwise/elementwise.cl", "add", (0, 1)), Call("pointwise/functions.cl", "leaky_relu", (3, 2))),
    (4,),
)
SLOPE = 0.25


def problem_for(x: Shape, weight: Shape, geometry: Sequence[Any]) -> Problem:
    return problem_of(x, weight, hashable(tuple(geometry[:3])), geometry[3])


def _forward(algorithm: Algorithm, x: Tensor, weight: Tensor, bias: Tensor, *geometry: Any) -> Tensor:
    problem = problem_for(x.shape, weight.shape, geometry)
    algorithm.forward(problem, x, weight, y := x._new(problem.output_shape), Epilogue(bias))
    return y


def _backward_data(algorithm: Algorithm, dy: Tensor, weight: Tensor, shape: Shape, *geometry: Any) -> Tensor:
    algorithm.backward_data(problem_for(shape, weight.shape, geometry), dy, weight, dx := dy._new(shape))
    return dx


def _backward_weights(algorithm: Algorithm, dy: Tensor, x: Tensor, shape: Shape, *geometry: Any) -> Tensor:
    algorithm.backward_weights(problem_for(x.shape, shape, geometry), dy, x, dweight := dy._new(shape))
    return dweight


def _passes(
    name: str, algorithm: Algorithm, layers: Sequence[Layer], scaled: Callable[[int], Layer]
) -> Iterator[Check]:
    runs: Any = _forward, _backward_data, _backward_weights
    cases = Layer.forward, Layer.backward_data, Layer.backward_weights
    for check, run, case in zip(PASSES, runs, cases, strict=False):
        if algorithm is not direct or run is not _backward_data:
            yield dataclasses.replace(
                check,
                name=check.name.replace("conv", name),
                run=partial(run, algorithm),
                samples=list(map(case, layers)),
                scaled=partial(lambda case, n: case(scaled(n)), case),
                bad=(),
                dtypes=(FLOAT32, FLOAT16, BFLOAT16),
            )


_WINOGRAD = [
    Layer((3, 5, 7, 9), (7, 5, 3, 3), padding=1),
    Layer((1, 67, 5, 3), (6, 67, 3, 3), padding=1),
    Layer((1, 3, 6, 4), (67, 3, 3, 3), padding=[(3, 0), (0, 4)]),
    Layer((0, 3, 5, 5), (2, 3, 3, 3)),
    Layer((2, 2, 43, 33), (3, 2, 3, 3)),
    Layer((1, 2, 3, 271), (2, 2, 3, 3), padding=1),
]
_DIRECT = [
    Layer((3, 1, 23, 19), (7, 1, 3, 3), padding=1),
    Layer((0, 1, 5, 5), (2, 1, 3, 3)),
    Layer((1, 1, 3, 263), (2, 1, 3, 3), padding=1),
    Layer((2, 3, 11, 14), (67, 3, 4, 3), (3, 2), [(2, 0), (1, 2)], (2, 1)),
]

_ALGORITHMS: dict[str, Algorithm] = {
    "implicit": implicit,
    "depthwise": depthwise,
    "winograd": winograd,
    "direct": direct,
}
_WITH_EPILOGUE = [
    ("implicit", Layer((3, 4, 13, 11), (6, 2, 3, 3), padding=1, groups=2)),
    ("implicit", Layer((1, 300, 3, 5), (5, 300, 3, 3), padding=1)),  # with split-K
    ("depthwise", Layer((3, 3, 9, 21), (6, 1, 3, 3), padding=1, groups=3)),
    ("depthwise", Layer((2, 13, 5, 7), (13, 1, 3, 3), padding=1, groups=13)),
    ("winograd", Layer((2, 3, 37, 35), (5, 3, 3, 3), padding=1)),
    ("direct", _DIRECT[0]),
]


def _with_epilogue_op(
    name: str, side: Tensor, x: Tensor, weight: Tensor, bias: Tensor, *geometry: Any
) -> Any:
    y, plain = side._new(), side._new()
    epilogue = Epilogue(bias, EPILOGUE_OP, side, [pack_number(SLOPE, FLOAT32)], plain)
    _ALGORITHMS[name].forward(problem_for(x.shape, weight.shape, geometry), x, weight, y, epilogue)
    return y, plain


def _with_epilogue_op_reference(name: str, side: Host, *arguments: Any) -> tuple[Host, Host]:
    plain = _convolve(*arguments)
    return np.maximum(plain + side, SLOPE * (plain + side)), plain


def _with_stats(name: str, x: Tensor, weight: Tensor, bias: Tensor, *geometry: Any) -> Any:
    problem = problem_for(x.shape, weight.shape, geometry)
    y, moments = x._new(problem.output_shape), (bias._new(), bias._new())
    _ALGORITHMS[name].forward(problem, x, weight, y, Epilogue(bias, moments=moments))
    return y, *moments


def _with_stats_reference(name: str, *arguments: Any) -> tuple[Host, Host, Host]:
    y = _convolve(*arguments)
    return y, y.mean((0, 2, 3)) - y[0, :, 0, 0], y.var((0, 2, 3))


CHECKS = [
    *_passes(
        "winograd",
        winograd,
        _WINOGRAD,
        lambda n: Layer((n // 2, 2 * n, 28, 28), (2 * n, 2 * n, 3, 3), padding=1),
    ),
    *_passes("direct", direct, _DIRECT, lambda n: Layer((n // 2, 3, 2 * n, 2 * n), (n, 3, 3, 3), padding=1)),
    Check(
        "conv_tail",
        _with_epilogue_op,
        _with_epilogue_op_reference,
        [Case(name, layer.result(), *layer.forward().args) for name, layer in _WITH_EPILOGUE],
        None,
        dtypes=(FLOAT32, FLOAT16, BFLOAT16),
    ),
    Check.combination(
        "conv_tallies",
        _with_stats,
        _with_stats_reference,
        [Case(name, *layer.forward().args) for name, layer in _WITH_EPILOGUE],
    ),
]
