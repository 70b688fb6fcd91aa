"""Op, the record of an operation. Tensor methods, layers, ONNX and `kernels.from_json` are served from it."""

import functools
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import Any, Literal, TypeAlias, TypeVar

from ..autograd.function import Context, recorded_call, versions_in
from ..opencl.tensor import OPERATIONS, Tensor
from .higher_order import Derivative, RecordedDerivatives, Rule
from .operands import sum_to

F = TypeVar("F", bound=Callable[..., Any])
Derivatives: TypeAlias = Mapping[str, Callable[..., Tensor] | None]


class Op:
    """`launcher` computes the result. It also is the rule for shapes, since it runs without memory too.

    `derivatives` has an entry for each operand: None, or a function of `dy` that gives its gradient. The
    names of that function's other parameters say what a call keeps for it: any of the launcher's arguments,
    the result `y`, one of `extras`, or a shape, as in `weight_shape` and, for the first operand,
    `input_shape`. A gradient is summed over the axes that its operand was broadcast along.

    The launcher's other parameters are the settings. `settings` names those that it takes as `*args`, and a
    derivative with `*args` gets the same.

    `create_graph` gives it second derivatives. It is a rule for all operands, or a mapping with one for each:

    - "operations": the derivative is made of recorded operations alone, without launchers and `_view`.
    - "linear": the result is a product of the operands with this rule, or a fixed linear map of the one. Any
      other operand is a bias that may be None. Neither `extras` nor settings depend on their values.
    - "piecewise": the derivative scales each element of dy, by a factor that is the same for nearby operands.
    - A function made of operations, in the place of the derivative. It may take what that takes.
    """

    apply = recorded_call
    # `op(...)` is `op.call(...)`, without the cost of a Python call in between.
    __call__: Callable[..., Tensor] = property(operator.attrgetter("call"))  # type: ignore[assignment]

    def __init__(
        self,
        name: str,
        launcher: Callable[..., Any],
        derivatives: Derivatives,
        *,
        settings: Mapping[str, Any] | None = None,
        extras: Sequence[str] = (),  # what the launcher returns after y, for the derivatives alone
        forward: Callable[..., Any] | None = None,  # written by hand: see `operation`
        dtype_rule: Literal["promoted", "float", "bool", "int64"] = "float",
        half_from: int | None = None,  # the first argument that mixed precision converts
        widens: bool | Callable[..., bool] = False,  # whether mixed precision gives it float32, or when
        in_half: Literal["narrow", "wide"] | None = None,  # in the place of that, under a Trainer in half
        create_graph: Rule | Mapping[str, Rule] | None = None,
        linear_at: Mapping[str, Any] | None = None,  # the settings with which a "linear" one is so
        onnx: str | None = None,  # the operator that is the same
        onnx_attributes: Sequence[str] = (),  # its names for the settings
        is_pointwise: bool = False,
        method: bool = False,  # whether Tensor has it, which makes it public
        in_json: bool = True,  # whether `kernels.from_json` offers it
    ) -> None:
        assert name not in OPERATIONS, f"there are two records of {name}"
        assert isinstance(onnx_attributes, list | tuple), (
            "onnx_attributes lists names, in the settings' order"
        )
        self.__name__ = self.name = name
        self.launcher, self.operands, self.dtype_rule = launcher, tuple(derivatives), dtype_rule
        self.onnx, self.onnx_attributes = onnx, onnx_attributes
        self.is_pointwise, self.in_json = is_pointwise, in_json
        self.parameters = parameters_of(launcher) or dict.fromkeys(derivatives, Parameter.empty)
        self.parameters |= settings or {}
        self.defaults, self._extras = tuple(self.parameters.values()), extras
        self._half_from, self._widens, self._in_half = half_from, widens, in_half
        self.call: Callable[..., Any] = self.apply
        self.forward: Callable[..., Any] = forward or self._forward
        self._without_context = None if forward or extras else launcher
        self._derivatives = [
            self._resolved(derivatives.get(each), settings or {}) for each in self.parameters
        ]
        self._first_shape = len(self.parameters) + 1 + len(extras)
        # A forward pass that is written by hand leaves a Context, as that of a Function does.
        assert not forward or create_graph in (None, "operations"), "write a recorded_derivative"
        self.supports_create_graph = bool(forward and create_graph)
        self._recorded_backward: Callable[..., Any] | None = None
        self._settings_kept: Sequence[int] = ()
        if create_graph and not forward:
            self._recorded_backward = recorded = self._recorded(create_graph, settings or {}, linear_at or {})
            self._settings_kept = recorded.settings
        self._kept_for = functools.cache(self._places_kept)
        self.backward: Callable[..., Any] | None = self._backward if any(self._derivatives) else None
        OPERATIONS[name] = self
        if method:
            assert not hasattr(Tensor, name), f"Tensor already has {name}"
            setattr(Tensor, name, self._as_method())

    def _resolved(self, derivative: Callable[..., Tensor] | None, settings: Mapping[str, Any]) -> Any:
        if derivative is None:
            return None
        names = [*self.parameters, "y", *self._extras, *(f"{name}_shape" for name in self.parameters)]
        wanted = [
            f"{names[0]}_shape" if name == "input_shape" else name
            for name in list(parameters_of(derivative))[1:]
        ]
        if inspect.getfullargspec(inspect.unwrap(derivative)).varargs:
            wanted += settings
        assert set(wanted) <= set(names), f"a derivative of {self.name} takes {wanted}, and may take {names}"
        return Derivative(derivative, [names.index(name) for name in wanted])

    def _recorded(
        self, rules: Rule | Mapping[str, Rule], settings: Mapping[str, Any], linear_at: Mapping[str, Any]
    ) -> RecordedDerivatives:
        places = {name: place for place, name in enumerate(self.parameters)}
        if not isinstance(rules, Mapping):
            rules = {name: rules for name, place in places.items() if self._derivatives[place]}
        resolved = {
            places[name]: rule if isinstance(rule, str) else self._resolved(rule, settings)
            for name, rule in rules.items()
        }
        fixed = {places[name]: value for name, value in linear_at.items()}
        return RecordedDerivatives(self.apply, self._derivatives, resolved, self._first_shape, fixed)

    def _places_kept(self, wanted: tuple[bool, ...]) -> tuple[list[int], list[int]]:
        """Those of the values that a call keeps, and those of the arguments whose shapes it keeps."""
        read, first_shape = set(), self._first_shape
        for place, (derivative, is_wanted) in enumerate(zip(self._derivatives, wanted, strict=False)):
            if derivative and is_wanted:
                read |= {*derivative[1], first_shape + place, *self._settings_kept}
        values = sorted(place for place in read if place < first_shape)
        return values, [place - first_shape for place in read.difference(values)]

    def _forward(self, ctx: Context, *args: Any) -> Any:
        args += self.defaults[len(args) :]
        result = self.launcher(*args)
        values = (*args, *result) if self._extras else (*args, result)
        places, shaped = self._kept_for(ctx.needs_input_grad)
        ctx.kept = kept = {}  # by place. The rest may be freed or overwritten
        ctx._kept_versions = versions = versions_in(result[1:]) if self._extras else []
        for place in places:
            kept[place] = each = values[place]
            if isinstance(each, Tensor):
                versions.append((each._storage, each._storage.version))
            elif isinstance(each, list):  # which the caller may go on to change
                kept[place] = tuple(each)
        for place in shaped:
            each = args[place]
            kept[self._first_shape + place] = each.shape if isinstance(each, Tensor) else None
        return result[0] if self._extras else result

    def _backward(self, ctx: Context, dy: Tensor) -> list[Tensor | None]:
        kept_at, gradients = ctx.kept.__getitem__, list[Tensor | None]()
        for derivative, wanted in zip(self._derivatives, ctx.needs_input_grad, strict=False):
            gradient = derivative[0](dy, *map(kept_at, derivative[1])) if derivative and wanted else None
            if gradient is not None:
                gradient = sum_to(gradient, kept_at(self._first_shape + len(gradients)))
            gradients.append(gradient)
        return gradients

    def entry(self, function: F) -> F:
        """Decorates what callers get. It checks and converts their arguments, and then calls `apply`."""
        self.call, self.parameters = function, parameters_of(function)
        return function

    def derivative(self, function: F) -> F:
        """Decorates the backward pass of an `operation`."""
        self.backward = function
        return function

    def recorded_derivative(self, function: F) -> F:
        """Decorates the same made of operations, for `create_graph`. Its ctx is within a PastCall."""
        self._recorded_backward = function
        return function

    def _as_method(self) -> Callable[..., Any]:
        names, kind = list(self.parameters), Parameter.POSITIONAL_OR_KEYWORD
        settings = dict(list(self.parameters.items())[1:])
        parameters = [Parameter(name, kind, default=default) for name, default in settings.items()]
        signature = inspect.Signature([Parameter("self", kind), *parameters])
        fewest = len(names) - sum(default is not Parameter.empty for default in settings.values())
        defaults = None, *settings.values()
        left_after = [frozenset(names[count:]) for count in range(len(names) + 1)]

        def method(*args: Any, **named: Any) -> Any:
            count = len(args)
            if not (fewest <= count <= len(names) and left_after[count].issuperset(named)):
                try:  # too slow for every call
                    signature.bind(*args, **named)
                except TypeError as error:
                    raise TypeError(f"Tensor.{self.name}() {error}") from None
            rest = defaults[count:]
            return self.call(*args, *(map(named.get, names[count:], rest) if named else rest))

        method.__name__, method.__qualname__ = self.name, f"Tensor.{self.name}"
        method.__module__, vars(method)["__signature__"] = Tensor.__module__, signature
        return method

    def __deepcopy__(self, memo: dict[int, Any]) -> "Op":
        return self


def parameters_of(function: Callable[..., Any]) -> dict[str, Any]:
    """Those that can be given by position, with their defaults."""
    parameters = inspect.signature(function).parameters.values()
    return {each.name: each.default for each in parameters if each.kind < Parameter.VAR_POSITIONAL}


def operation(operands: int = 1, **facts: Any) -> Callable[[Callable[..., Any]], Op]:
    """Decorates a forward pass as a Function has it, for several results, or gradients from one kernel.

    The `operands` come first. With none, they are the `*tensors` after the settings.
    """

    def record(forward: Callable[..., Any]) -> Op:
        launcher = functools.partial(forward, Context())
        names = dict.fromkeys(list(parameters_of(launcher))[:operands])
        return Op(forward.__name__, launcher, names, forward=forward, **facts)

    return record


def composite(operands: int = 1, **facts: Any) -> Callable[[F], F]:
    """Decorates a function of other operations, which are recorded in its place."""

    def record(function: F) -> F:
        names = dict.fromkeys(list(parameters_of(function))[:operands])
        return Op(function.__name__, function, names, **facts).entry(function)

    return record


def records() -> list[Op]:
    return [each for each in OPERATIONS.values() if isinstance(each, Op)]
