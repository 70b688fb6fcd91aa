"""Function, a forward and a backward pass written by hand, and the Record that a call of one leaves."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

from ..errors import DTypeError, GradientError, PuzzleError
from ..opencl import Driver, DType, Shape, Tensor, is_float, recording
from ..opencl.storage import Storage
from ..opencl.tensor import on_storage
from ..opencl.trace import Trace
from .nested import CONTAINERS, map_tensors, tensors_in

# Where a gradient goes: into a leaf's `grad`, or to one output of an earlier call.
Edge: TypeAlias = "Tensor | tuple[Record, int] | None"
Versions: TypeAlias = list[tuple[Storage, int]]  # of what a call keeps, so that backward notices a write

_sequence, _LISTS = itertools.count(), (list, tuple, dict)
next_sequence = _sequence.__next__
_INTEGERS = frozenset((int,))
_make = tuple.__new__  # twice as fast as a NamedTuple's constructor


class Context:
    """What a forward pass leaves for its backward pass. Set any attribute on it.

    `needs_input_grad` says, for each argument, whether its gradient is wanted.
    """

    needs_input_grad: tuple[bool, ...] = ()
    saved_tensors: tuple[Any, ...] = ()
    _takes_none = False  # whether backward gets None, and not zeros, for an output without a gradient
    _kept_versions: Versions | None = None  # from an Op, which spares its Record the search for Tensors
    _ends: tuple[Any, Any] = (), ()  # see `_note_ends`
    _keeps_intermediates = False

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        self.saved_tensors = tensors

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...


class Dropped(Context):
    """In the place of the Context that a checkpoint computes again: `region.contexts()[index]`."""

    def __init__(self, region: Any, index: int, original: Context) -> None:
        self.region, self.index, self._keeps_intermediates = region, index, original._keeps_intermediates


def recorded_call(function: Any, *args: Any) -> Any:
    # `function` is a subclass of Function, or the record of an operation. Every eager operation comes through
    # here, so `edge_of`, `slot_of` and `attach` are written out for a Tensor.
    state = recording.state
    if (
        state.interceptors.call
        and (result := recording.intercepted(function, args, {})) is not NotImplemented
    ):
        return result
    enabled, owners, launcher = state.enabled, args, function._without_context
    if state.autocast is not None:
        args, owners = state.autocast.cast(function, args)
    if not enabled and launcher:
        result = launcher(*args + function.defaults[len(args) :])
        return _marked(result, owners) if state.layers else result

    edges: list[Edge] | None = None  # until an argument has one
    needs, place, leads_to_leaf = [False] * len(args), -1, False
    if enabled:
        stand_ins = state.stand_ins or None
        for each in owners:
            place += 1
            if isinstance(each, Tensor):
                own = each if stand_ins is None else stand_ins.get(each, each)
                if own._storage.recorded_writes:
                    edge_of(each)  # which refuses a stale one
                if own._is_leaf:
                    edge, leads_to_leaf = own, True
                elif (edge := own._source) is None:
                    continue
                elif edge[0].reaches_leaf:
                    leads_to_leaf = True
                if edges is None:
                    edges = [None] * len(args)
                    inputs: list[Slot | None] = [None] * len(args)
                edges[place], needs[place], given = edge, True, args[place]
                inputs[place] = _make(Slot, (given.shape, given.dtype, given.driver))
            elif (
                each is not None
                and isinstance(each, _LISTS)
                and (type(each) is not tuple or not _INTEGERS.issuperset(map(type, each)))
            ):
                edge_of(each)  # which refuses a recorded Tensor in it
    try:
        state.enabled = False
        if edges or not launcher:
            ctx = Context()
            ctx.needs_input_grad = tuple(needs)
            result = function.forward(ctx, *args)
            if function.supports_create_graph and edges:
                _note_ends(ctx, args, result)
        else:
            result = launcher(*args + function.defaults[len(args) :])
        state.enabled = enabled
    except BaseException:  # unlike `finally`, it also covers the line above
        state.enabled = enabled
        raise
    if edges is None:
        return _marked(result, owners) if state.layers else result
    if isinstance(result, Tensor):
        shape, dtype, driver = result.shape, result.dtype, result.driver
        if not is_float(dtype):
            return result
        recorded = on_storage(driver, result._storage, result._offset, shape, dtype)
        outputs = (_make(Slot, (shape, dtype, driver)),)
        recorded._source = Record(function, ctx, edges, leads_to_leaf, inputs, outputs), 0
        return recorded
    if not (isinstance(result, tuple) and any(isinstance(output, Tensor) for output in result)):
        raise DTypeError(
            f"{function.__name__}.forward must return a Tensor or a tuple of them, got {result!r}"
        )
    return Record(function, ctx, edges, leads_to_leaf, inputs, tuple(map(slot_of, result))).attach(result)


def _note_ends(ctx: Context, args: tuple[Any, ...], result: Any) -> None:
    """Which Tensors are the arguments and the results, so that `create_graph` knows those that ctx keeps."""
    ends = args, result if isinstance(result, tuple) else (result,)
    known = set(map(id, tensors_in(ends)))
    ctx._keeps_intermediates = any(is_float(x.dtype) and id(x) not in known for x in tensors_in(vars(ctx)))
    arguments, results = (
        [(place, weakref.ref(x)) for place, x in enumerate(each) if isinstance(x, Tensor)] for each in ends
    )
    ctx._ends = arguments, results


def _marked(result: Any, arguments: tuple[Any, ...]) -> Any:
    """The result of a call in a module that is not recorded: see `mark`."""
    first = arguments[0] if arguments else None
    # The usual case is found without a search.
    is_derived = isinstance(first, Tensor) and first._is_marked and not recording.state.stand_ins
    if not (is_derived or any(each._would_record or each.requires_grad for each in tensors_in(arguments))):
        return result
    return mark(result) if isinstance(result, Tensor) else map_tensors(mark, result)


class Function:
    """An operation with its own gradient. Subclass it, write two static methods, and call `apply`.

    `forward(ctx, *args)` returns a Tensor or a tuple. `backward(ctx, *dys)` gets a gradient for each output
    and returns one for each argument: None where there is none, and trailing ones may be left out.
    Nothing is recorded inside either, so both may call kernels. `backward` must not write into a `dy`.

    Set `supports_create_graph` if `backward` is made of Tensor operations on the `dys` and on arguments and
    results that `ctx` keeps. `grad` with `create_graph` then records it, and otherwise refuses the Function.
    """

    forward: ClassVar[Callable[..., Any]]
    backward: ClassVar[Callable[..., Any]]
    supports_create_graph: ClassVar[bool] = False
    _recorded_backward: ClassVar[None] = None  # an Op's other way to support it
    _half_from: ClassVar[int | None] = None  # the first argument that mixed precision converts
    _widens: ClassVar[bool] = False  # whether mixed precision gives it float32
    _in_half: ClassVar[None] = None  # as for an Op
    _without_context: ClassVar[None] = None  # an Op's launcher, if that is all of an unrecorded call

    apply = classmethod(recorded_call)


def mark(tensor: Tensor) -> Tensor:
    """The same memory, as a Tensor for which `+=` makes a new one, as it would if calls were recorded.

    So a module's forward computes the same in training and under no_grad.
    """
    is_recorded = tensor.requires_grad if recording.state.stand_ins else tensor._is_leaf or tensor._source
    if is_recorded or not is_float(tensor.dtype):
        return tensor
    marked = on_storage(tensor.driver, tensor._storage, tensor._offset, tensor.shape, tensor.dtype)
    marked._is_marked = True
    return marked


def edge_of(argument: Any) -> Edge:
    if isinstance(argument, Tensor):
        own: Tensor = recording.state.stand_ins.get(argument, argument)
        if own._storage.recorded_writes and own._is_stale:
            raise GradientError(
                "this Tensor shares its memory with another that was assigned to, so its gradient would be "
                "wrong. Assign with one index, as in y[i, j] = v, and take views afterwards; or write into a "
                "copy(); or detach() this one"
            )
        return own if own._is_leaf else own._source
    for each in tensors_in(argument) if isinstance(argument, _LISTS) else ():
        if each.requires_grad:
            raise GradientError("a Tensor inside a list would get no gradient: pass each as its own argument")
    return None


class Slot(NamedTuple):
    """What a gradient must look like."""

    shape: Shape
    dtype: DType
    driver: Driver


def slot_of(value: Any) -> Slot | None:
    if isinstance(value, Tensor) and is_float(value.dtype):
        return _make(Slot, (value.shape, value.dtype, value.driver))
    return None


def versions_in(values: Iterable[Any], but: object = None) -> Versions:
    versions: Versions = []
    for value in values:
        if value is not but:
            for each in value if type(value) is tuple else (value,):
                if isinstance(each, Tensor):
                    versions.append((each._storage, each._storage.version))
                elif each is not None and isinstance(each, CONTAINERS):
                    versions += [(x._storage, x._storage.version) for x in tensors_in(each)]
    return versions


class Record:
    """A call of a Function or an Op. Its outputs own it, and it owns the calls that made its inputs."""

    __slots__ = (
        "ctx",
        "edges",
        "function",
        "inputs",
        "layers",
        "outputs",
        "reaches_leaf",
        "sequence",
        "trace",
        "versions",
    )

    def __init__(
        self,
        function: Any,
        ctx: Context,
        edges: list[Edge],
        leads_to_leaf: bool,
        inputs: list[Slot | None],  # of the arguments with an edge
        outputs: tuple[Slot | None, ...],
    ) -> None:
        self.function = function
        self.ctx: Context | None = ctx  # None once backward has freed it
        self.edges = edges
        self.reaches_leaf = leads_to_leaf
        self.inputs = inputs
        self.outputs = outputs
        state = recording.state
        self.layers, interceptors = state.layers, state.interceptors
        # If the call was compiled, so is its backward pass.
        self.trace = interceptors.find(Trace) if interceptors.members else None
        self.sequence = next(_sequence)
        versions = ctx._kept_versions
        if versions is None:
            versions = versions_in(ctx.__dict__.values(), but=ctx.needs_input_grad)
        self.versions = versions

    def attach(self, outputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """The outputs as new Tensors on the same memory. Those that `ctx` holds then form no cycle."""
        recorded = list(outputs)
        for index, slot in enumerate(self.outputs):
            if slot:
                recorded[index] = outputs[index].detach()
                recorded[index]._source = self, index
        return tuple(recorded)

    def free(self) -> None:
        if self.function is not Probe:  # it holds nothing, and another thread's pass may come through it
            self.ctx, self.versions = None, []

    def __str__(self) -> str:
        name = self.function.__name__.lstrip("_")
        return f"{name} in {recording.describe(self.layers)}" if self.layers else name


def name_layer(error: PuzzleError) -> None:
    """Start the message with the innermost layer that is running."""
    if recording.state.layers and not hasattr(error, "_layer"):
        layer = vars(error)["_layer"] = recording.describe(recording.state.layers)
        error.args = (f"{layer}: {error}",)


def reaches_leaf(edge: Edge) -> bool:
    return edge[0].reaches_leaf if isinstance(edge, tuple) else edge is not None


class Probe(Function):
    """Marks an input of a module, so that `module.backward` can return its gradient."""

    supports_create_graph = True

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tensor:
        return dy


_NOTHING_KEPT = Context()
_NOTHING_KEPT._kept_versions = []


def probe(tensor: Tensor) -> Tensor:
    """The same Tensor, behind a Probe. It is recorded from here on, even if it was not before."""
    return behind_probe(tensor, edge_of(tensor)) if is_float(tensor.dtype) else tensor


def behind_probe(tensor: Tensor, edge: Edge) -> Tensor:
    shape, dtype, driver = tensor.shape, tensor.dtype, tensor.driver
    slot = _make(Slot, (shape, dtype, driver))
    leads_to_leaf = edge is not None and reaches_leaf(edge)
    probed = on_storage(driver, tensor._storage, tensor._offset, shape, dtype)
    probed._source = Record(Probe, _NOTHING_KEPT, [edge], leads_to_leaf, [slot], (slot,)), 0
    return probed
