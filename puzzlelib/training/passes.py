"""A Trainer's calls of its net and cost: compiled, and replayed where they can be."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..autograd.nested import map_tensors
from ..autograd.precision import at_least_float32, casting_to
from ..compiler.replayer import Replayer
from ..compiler.snapshot import USERS_CODE
from ..costs import WeightedSum
from ..errors import DTypeError
from ..modules import Module
from ..modules.inputs import upload
from ..modules.summary import driver_of, evaluating, turn_of
from ..opencl import Driver, Tensor, no_grad
from ..opencl.dtypes import FLOAT16, FLOAT32, DType, is_float, main_float
from ..opencl.recording import state
from .advice import Advisor
from .batches import Piece, as_arrays, as_tuple, is_sparse
from .meter import Meter, SumMeter

Placement: TypeAlias = tuple[Driver, DType]


class Outcome(NamedTuple):
    loss: Tensor
    output: Any
    targets: tuple[Any, ...]


class Passes:
    def __init__(
        self,
        net: Module,
        cost: Callable[..., Tensor],
        narrow: DType | None,
        compiles: bool,
        replay: bool | None,
    ) -> None:
        self.net, self.cost, self._compiles = net, cost, compiles
        self.is_mixed, self._narrow = narrow is not None, narrow
        self.scales_loss = narrow == FLOAT16  # bfloat16 has float32's range
        self._replayer, self._advisor = Replayer(replay), Advisor()

    def placement(self) -> Placement:
        floats = [parameter.dtype for parameter in self.net.parameters() if is_float(parameter.dtype)]
        return driver_of(self.net), main_float(floats)

    def run(self, function: Callable[..., Any], placement: Placement | None, x: Any, *arguments: Any) -> Any:
        """`function(placement, x, *arguments)`, which depends on nothing else but the net and the cost."""
        if state.autocast is not None:  # the Trainer's own precision decides
            with casting_to(None):
                return self.run(function, placement, x, *arguments)
        if not self._compiles:
            return function(placement or self.placement(), x, *arguments)
        owners, replayer = (self.net, self.cost), self._replayer
        modules = replayer.state_of(owners)
        if placement is None:
            memo = modules.memo if modules else {}
            placement = memo["placement"] = memo.get("placement") or self.placement()
        if modules and modules.snapshot.obstacle == USERS_CODE and replayer.replay is None and state.enabled:
            function = self._advisor.around(function, placement[0], owners)
        return replayer.call(
            modules, placement[0], function, [placement, x, *arguments], is_sparse=is_sparse(x)
        )

    def call_net(self, placement: Placement, x: Any) -> Any:
        inputs = [upload(each, *placement, pixels=True) for each in as_tuple(x)]
        with casting_to(self._narrow):
            output = self.net(*inputs)
            return map_tensors(at_least_float32, output) if self.is_mixed else output

    def forward(self, placement: Placement, x: Any, targets: Any) -> Outcome:
        output = self.call_net(placement, x)
        if placement[1] == FLOAT32:  # the net may have an autocast of its own
            output = map_tensors(at_least_float32, output)
        targets = self._targets(as_tuple(targets), placement)
        loss = self.cost(output, *targets)
        if not isinstance(loss, Tensor) or loss.size != 1:
            raise DTypeError(
                f"the cost must return a Tensor of one element, got {getattr(loss, 'shape', loss)}"
            )
        return Outcome(loss, output, targets)

    def _targets(self, value: Any, placement: Placement) -> Any:
        if isinstance(value, tuple):
            return tuple(self._targets(each, placement) for each in value)
        return value if getattr(self.cost, "_takes_host_targets", False) else upload(value, *placement)

    def forget_terms(self) -> None:
        """So that the cost is as it was before the call."""
        for module in self.cost.modules() if isinstance(self.cost, Module) else ():
            if isinstance(module, WeightedSum):
                vars(module)["_losses"] = ()

    def evaluate(self, piece: Piece, placement: Placement, meter: Meter | SumMeter) -> None:
        def measure(placement: Placement, x: Any, targets: Any, samples: int, totals: Any) -> Any:
            with evaluating(self.net):  # not while the Dataset is read, whose threads may use the net
                terms = meter.terms(*self.forward(placement, x, targets))
            meter.add(iter(terms), samples, None)
            self.forget_terms()
            return tuple(each.doubt for each in terms)

        with turn_of(self.net):
            batch = as_arrays((piece.inputs, piece.targets))
            meter.hear(iter(self.run(measure, placement, *batch, piece.samples, meter.tensors)))

    def predict(self, batches: Sequence[Any], placement: Placement) -> list[Any]:
        """The outputs for each, in a list."""

        def outputs(placement: Placement, *batches: Any) -> list[Any]:
            with evaluating(self.net):
                results = [self.call_net(placement, each) for each in batches]
            return list(map_tensors(Tensor.detach, results))  # a `forward` may enable gradients

        with no_grad():
            return list(self.run(outputs, placement, *batches))
