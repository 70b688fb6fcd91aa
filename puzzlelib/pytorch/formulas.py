"""Element-wise operators as formulas of our kernels' functions. Each is one launch, and rounds once."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal

from ..kernels.cores.expression import Builder, Expression, Value
from ..kernels.cores.map import Elementwise
from ..kernels.launch.layouts import in_place_of_copies
from ..kernels.launch.primitive import pack_number, perform
from ..kernels.pointwise.elementwise import apart_from
from ..opencl import Array, DType, Tensor, compute_dtype
from ..opencl.dispatch_cache import cached
from ..opencl.shapes import broadcast_shapes

ELEMENTWISE, FUNCTIONS = "pointwise/elementwise.cl", "pointwise/functions.cl"


def _operator(function: str, reflected: bool = False) -> Callable[[Term, Any], Term]:
    return lambda a, b: call(function, *((b, a) if reflected else (a, b)), file=ELEMENTWISE)


class Term:
    """A value within a formula. Truths are 0 and 1."""

    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder, self.value = builder, value

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __and__, __or__ = _operator("smaller"), _operator("larger")

    def __neg__(self) -> Term:
        return call("negative", self, file=ELEMENTWISE)

    def __abs__(self) -> Term:
        return call("absolute", self, file=ELEMENTWISE)


def call(function: str, *arguments: Any, file: str = FUNCTIONS) -> Term:
    """A function of `file`, or a built-in of OpenCL."""
    builder = next(each.builder for each in arguments if isinstance(each, Term))
    values = [each.value if isinstance(each, Term) else builder.operand((each,)) for each in arguments]
    return Term(builder, builder.call(file, function, *values))


where, larger, smaller = (
    functools.partial(call, name, file=ELEMENTWISE) for name in ("where", "larger", "smaller")
)


class Formula:
    """`function` of Terms. The operands in `promoting`, by default those without a default, decide the type.

    By its `rule` the result has that type, or a float type for integers too, or is bool. With "only" in
    the rule, other types are not for it.
    """

    def __init__(
        self,
        function: Callable[..., Term],
        rule: Literal["promoted", "float", "bool", "only float", "only integer", "only number"] = "promoted",
        promoting: slice | None = None,
    ) -> None:
        parameters = inspect.signature(function).parameters.values()
        self.names = [each.name for each in parameters]
        self.defaults = tuple(each.default for each in parameters)
        self.function, self.rule = function, rule
        self.promoting = promoting or slice(sum(each is inspect.Parameter.empty for each in self.defaults))
        self.launcher = functools.cache(self._launcher)

    def __call__(self, *operands: Any, **named: Any) -> tuple[Formula, Sequence[Any]]:
        """Itself with all its operands."""
        rest = self.defaults[len(operands) :]
        if named:
            rest = tuple(map(named.get, self.names[len(operands) :], rest))
        return self, operands + rest

    def on(self, dtype: DType, *operands: Any, out: Tensor | None = None) -> Tensor:
        """Of our Tensors and numbers, with a result of `dtype`."""
        result: Tensor = self.launcher(dtype, dtype)(out, *operands)
        return result

    @functools.cached_property
    def built(self) -> tuple[Expression, tuple[Any, ...]]:
        """Its Expression, and the constants that follow its own operands there."""
        builder = Builder()
        terms = [Term(builder, builder.operand(index)) for index in range(len(self.names))]
        value = self.function(*terms).value
        expression, keys = builder.finish([value], keep=[term.value for term in terms])
        return expression, tuple(key[0] for key in keys[len(terms) :])

    def _launcher(self, dtype: DType, result_dtype: DType) -> Callable[..., Any]:
        (expression, constants), real = self.built, compute_dtype(dtype)

        @functools.partial(cached, any_numbers=True)
        def launch(out: Array | None, *operands: Any) -> Array:
            if out is None:
                tensors = [each for each in operands if isinstance(each, Tensor)]
                out = tensors[0]._new(broadcast_shapes(*(each.shape for each in tensors)), result_dtype)
            reads = [
                apart_from(out, each) if isinstance(each, Tensor) else pack_number(each, real)
                for each in operands
            ]
            perform(Elementwise(expression, real), in_place_of_copies(reads, [out]), [out])
            return out

        return (lambda out, *operands: launch(out, *operands, *constants)) if constants else launch
