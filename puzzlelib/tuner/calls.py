"""Finding the kernel calls of a net that have a choice to make."""

import copy
import inspect
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..autograd import backward
from ..autograd.function import edge_of, reaches_leaf
from ..autograd.nested import tensors_in
from ..checks import all_checks
from ..checks.dry_run import DryDriver
from ..checks.record import Case, Check, normal
from ..checks.scenes import Scene
from ..checks.strided import Strided, strided_case, with_strides
from ..checks.tables import Overrides
from ..dispatch.request import Request
from ..dispatch.trial import Trial
from ..kernels.pointwise.random import keeping_streams
from ..kernels.sparse.rulebook import Rulebook
from ..modules import Module
from ..modules.inputs import upload
from ..modules.summary import driver_of
from ..opencl import FLOAT32, Driver, DType, Tensor, ones
from ..opencl.intercept import Interceptor
from ..opencl.lazy_copies import view_of
from ..opencl.recording import intercepting
from ..opencl.tuning import Choice, Tunable
from ..opencl.views import View, tensor_of
from .channels_last import with_channels_last

_MADE_OF_PRODUCTS = "modulated_deform_conv2d", "modulated_deform_conv2d_backward"  # which are observed too
_STRIDED_OPERANDS = {"matmul": 2, "mul_tensor_batch": 2, "mul_tensor_on_vec_group": 1}  # the first arguments


class Call(NamedTuple):
    check: Check
    case: Case
    dtype: DType
    flops: int
    problems: list[Tunable]


class _Observer(Interceptor):
    def __init__(self, with_contests: bool) -> None:
        self.calls: list[Call] = []
        self.contests: dict[str, Trial] = {}
        self._with_contests = with_contests

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if isinstance(function, Request):  # our kernels serve them all
            if self._with_contests and function.key not in self.contests:
                self.contests[function.key] = Trial(function)
            return function.ours(*args, **kwargs)
        name = function.__name__ if inspect.isfunction(function) else ""
        check, case = all_checks().get(name), Case(*args, **kwargs)
        if check and check.flops and name not in _MADE_OF_PRODUCTS:
            first = next(x for x in (*args, *kwargs.values()) if isinstance(x, Tensor | View))
            if name in _STRIDED_OPERANDS:
                check, case = with_strides(check), _with_own_strides(function, case, _STRIDED_OPERANDS[name])
            assert check.flops
            case = case.map(lambda x: normal(*x.shape), Tensor)
            case = case.map(Scene.of, Rulebook)
            dtype, flops = tensor_of(first).dtype, case.into(check.flops)
            in_plans = with_channels_last(check, case, tensor_of(first).driver.runtime.target, dtype)
            self.calls += [Call(*each, dtype, flops, []) for each in (in_plans, (check, case)) if each]
        return NotImplemented


def _with_own_strides(function: Any, case: Case, count: int) -> Case:
    """Strides decide which axis a product reads as the fast one, and so its key."""
    bound = inspect.signature(function).bind(*case.args, **case.kwargs)
    operands = [Strided(view.shape, view.strides) for view in map(view_of, bound.args[:count])]
    return strided_case(*operands, *bound.args[count:], **bound.kwargs)


def observe(net: Module, inputs: tuple[Any, ...], with_contests: bool) -> tuple[list[Call], list[Trial]]:
    """Those of a forward pass and, in training mode, a backward pass. The largest come first."""
    driver, observer = driver_of(net), _Observer(with_contests)
    twin = copy.deepcopy(net)  # the net's own statistics and gradients stay as they are
    floats = next((parameter.dtype for parameter in twin.parameters()), FLOAT32)
    with keeping_streams(), intercepting(observer):
        output = twin(*(upload(each, driver, floats, pixels=True) for each in inputs))
        outputs = [tensor for tensor in tensors_in(output) if reaches_leaf(edge_of(tensor))]
        if net.training and outputs:
            backward(outputs, [ones(each.shape, each.dtype, driver=driver) for each in outputs])
    contests = sorted(observer.contests.values(), key=lambda each: -each.size)
    return list(_tunable(observer.calls, driver)), contests


def _tunable(observed: list[Call], driver: Driver) -> Iterator[Call]:
    known: set[str] = set()
    for call in sorted(observed, key=lambda call: -call.flops):
        problems = [each for each in problems_of(call, driver, {}) if each.key not in known]
        known.update(each.key for each in problems)
        if call.flops and problems:
            yield call._replace(problems=problems)


def problems_of(call: Call, driver: Driver, choices: dict[str, Choice]) -> list[Tunable]:
    """Which products a convolution has depends on its algorithm, which is therefore the first problem."""
    table = Overrides(choices)
    DryDriver(driver.runtime.target, table).run(call.check, call.case, call.dtype)
    return list(table.asked.values())
