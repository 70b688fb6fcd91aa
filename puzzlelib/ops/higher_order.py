"""How a record's `create_graph` turns its derivatives into recorded ones."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from ..autograd.function import Context, Function
from ..autograd.higher_order import LinearMap, PastCall
from ..opencl import Shape, Tensor
from ..opencl.shapes import pad_shape
from .operands import sum_to

Rule: TypeAlias = Literal["operations", "piecewise", "linear"] | Callable[..., Tensor]


class Derivative(NamedTuple):
    """`places` are those of its arguments after dy, among a call's *values*: the launcher's arguments, y, the
    extras, and then the arguments' shapes."""

    function: Callable[..., Tensor]
    places: list[int]


class RecordedDerivatives:
    """The backward pass of an Op under `create_graph`. `rules` has a Derivative or a word for each place."""

    def __init__(
        self,
        apply: Callable[..., Tensor],
        derivatives: Sequence[Derivative | None],
        rules: Mapping[int, Derivative | str],
        first_shape: int,
        linear_at: Mapping[int, Any],
    ) -> None:
        self.apply, self.first_shape, self.linear_at = apply, first_shape, linear_at
        self.count, self._rules = len(derivatives), rules
        self.derivatives = {place: each for place, each in enumerate(derivatives) if each}
        self.linear = [place for place, rule in rules.items() if rule == "linear"]
        assert rules.keys() == self.derivatives.keys(), "create_graph needs a rule for each derivative"
        # A linear operation is called again, so it keeps all its settings.
        self.settings = [place for place in range(self.count) if self.linear and place not in rules]
        for place, rule in rules.items():
            kept = {*self.derivatives[place].places, first_shape + place}
            if isinstance(rule, Derivative):
                assert kept >= set(rule.places), "a rule may take only what the derivative takes"
            elif rule == "linear":
                assert kept >= set(self.linear) - {place}, "a linear operation is a product of its operands"
            else:
                assert rule in ("operations", "piecewise"), f"create_graph has no rule {rule!r}"

    def __call__(self, call: PastCall, dy: Tensor) -> list[Tensor | None]:
        values: list[Any] = [None] * (self.first_shape + self.count)
        for place, kept in call.ctx.kept.items():
            values[place] = call.result(kept) if place == self.count else call.argument(place, kept)
        return [
            self._gradient(place, dy, values) if wanted and place in self._rules else None
            for place, wanted in enumerate(call.ctx.needs_input_grad)
        ]

    def _gradient(self, place: int, dy: Tensor, values: list[Any]) -> Tensor:
        rule = self._rules[place]
        if rule == "linear":
            return self.linear_gradient(place, dy, values)
        function, places = rule if isinstance(rule, Derivative) else self.derivatives[place]
        kept = [values[each] for each in places]
        gradient = (
            LinearMap.apply(function, function, dy, *kept) if rule == "piecewise" else function(dy, *kept)
        )
        return recorded_sum_to(gradient, values[self.first_shape + place])

    def linear_gradient(self, place: int, dy: Tensor, values: Sequence[Any]) -> Tensor:
        others = list(values)
        for each in self.linear:
            if isinstance(values[each], Tensor):
                others[self.first_shape + each] = values[each].shape
        others[place] = None
        gradient: Tensor = LinearGradient.apply(self, place, dy, *others)
        return gradient


class LinearGradient(Function):
    """The gradient of one operand of a linear operation f, by the usual kernel.

    Its product with any u is that of dy with f(..., u, ...). So its own gradient for dy is that call of f,
    and for each other operand that call's gradient.
    """

    supports_create_graph = True

    @staticmethod
    def forward(ctx: Context, of: RecordedDerivatives, place: int, dy: Tensor, *values: Any) -> Tensor:
        ctx.of, ctx.place, ctx.values = of, place, values
        ctx.dy = dy if any(ctx.needs_input_grad[3:]) else None
        function, places = of.derivatives[place]
        return sum_to(function(dy, *(values[each] for each in places)), values[of.first_shape + place])

    @staticmethod
    def backward(ctx: Context, u: Tensor) -> list[Tensor | None]:
        of, values, wanted = ctx.of, list(ctx.values), ctx.needs_input_grad
        values[ctx.place] = u
        arguments = [of.linear_at.get(place, value) for place, value in enumerate(values[: of.count])]
        gradients = [None, None, of.apply(*arguments) if wanted[2] else None]
        for place, is_wanted in enumerate(wanted[3:]):
            is_factor = is_wanted and place in of.linear
            gradients.append(of.linear_gradient(place, ctx.dy, values) if is_factor else None)
        return gradients


def recorded_sum_to(gradient: Tensor, shape: Shape) -> Tensor:
    """`sum_to`, made of operations."""
    if gradient.shape == shape:
        return gradient
    axes = tuple(axis for axis, size in enumerate(pad_shape(shape, gradient.ndim)) if size == 1)
    return gradient.sum(axes).reshape(shape)
