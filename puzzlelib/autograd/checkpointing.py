"""`checkpoint`: calls that keep nothing for the backward pass, which computes it again.

The function is recorded as any other code, so every gradient finds its way as usual. Then its Records give up
their Contexts. Backward runs the function again, and takes the Contexts of the Records that match.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

from ..errors import DTypeError, GradientError
from ..kernels.pointwise.elementwise import assign, convert
from ..kernels.pointwise.random import Stream, keeping_streams
from ..opencl import Tensor
from ..opencl.intercept import Interceptor, Interceptors
from ..opencl.recording import intercepting, setting, state
from ..opencl.storage import Storage, storage_serials
from ..opencl.tensor import on_storage
from ..opencl.transaction import Transaction
from ..opencl.unwinding import ensuring, restoring
from .function import Context, Dropped, Edge, Probe, Record, edge_of, next_sequence, versions_in
from .nested import map_tensors, tensors_in
from .precision import with_own_copies

P = ParamSpec("P")
R = TypeVar("R")


@restoring
def checkpoint(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """`function(*args, **kwargs)`, without keeping its activations: the backward pass calls it again.

    The second call has the same random numbers and autocast. What it writes in place, such as a batch norm's
    running statistics, is put back. `function` is a module or any other callable that does the same both
    times, and returns a Tensor, or tuples, lists and dicts with some.
    """
    if not callable(function):
        raise DTypeError(f"checkpoint takes a module or a function first, got {type(function).__name__}")
    if not state.enabled:
        return function(*args, **kwargs)
    region, given = _Region(function, args, kwargs), versions_in((args, kwargs))
    # As the outermost, it sees the random streams as they are used.
    with setting(interceptors=Interceptors(*state.interceptors.members, region.first_run)):
        output = function(*args, **kwargs)
    if next(tensors_in(output), None) is None:
        raise DTypeError(
            f"{region} must return a Tensor, or a tuple, list or dict of some, got {type(output).__name__}"
        )
    if any(storage.version != version for storage, version in given):
        raise GradientError(f"{region} overwrote an argument, so it cannot be computed again: pass a copy")
    region.drop_contexts(output)
    return output


class _FirstRun(Interceptor):
    """Notes the random streams, and what is read and written of the memory from before."""

    def __init__(self) -> None:
        self.first_serial = next(storage_serials)
        self.streams: list[Stream] = []
        self.versions: dict[Storage, int] = {}
        self.written: dict[Storage, Tensor] = {}  # each whole

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        for tensor in tensors_in((args, kwargs)):
            if (storage := tensor._storage).serial < self.first_serial:
                self.versions.setdefault(storage, storage.version)
        return NotImplemented

    def write(self, tensors: Sequence[Tensor]) -> None:
        for tensor in tensors:
            if (storage := tensor._storage).serial < self.first_serial and storage not in self.written:
                shape = (storage.nbytes // tensor.dtype.itemsize,)
                self.written[storage] = on_storage(tensor.driver, storage, 0, shape, tensor.dtype)

    def draw(self, stream: Stream) -> Stream:
        self.streams.append(stream)
        return stream


class _SecondRun(Transaction):
    """Gives out the streams of the first. As a Transaction it can put back the buffers that are replaced."""

    def __init__(self, streams: Sequence[Stream]) -> None:
        super().__init__()
        self.streams = iter(streams)

    def write(self, tensors: Sequence[Tensor]) -> None:
        """A Transaction's own copies would be no part of a plan or a replay."""

    def draw(self, stream: Stream) -> Stream:
        return next(self.streams, stream)


class _Region:
    """One call of `checkpoint`. Its Records own it, so it holds none of them."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._function, self._arguments = function, _with_own_containers((args, kwargs))
        self._state = {name: getattr(state, name) for name in ("layers", "probing", "stand_ins")}
        with with_own_copies():
            self._state |= {"enabled": True, "autocast": state.autocast}
        self.first_run, self.start = _FirstRun(), next_sequence()
        self._outline: list[Any] = []

    def drop_contexts(self, output: Any) -> None:
        run, records = self.first_run, _records_since(self.start, output)
        self._outline = _outline_of(records, run.first_serial)
        read = [each for each in run.versions.items() if each[0] not in run.written]
        for index, record in enumerate(records):
            is_intact = all(storage.version == version for storage, version in record.versions)
            # The others stay as they are, for backward to refuse.
            if is_intact and record.ctx is not None and record.function is not Probe:
                record.ctx = Dropped(self, index, record.ctx)
                record.versions = read + [each for each in record.versions if each[0] in run.written]

    def contexts(self) -> list[Context | None]:
        """Those of a new run, in the order of `drop_contexts`."""
        start, second_run = next_sequence(), _SecondRun(self.first_run.streams)
        args, kwargs = _with_own_containers(self._arguments)
        with (
            _putting_back(list(self.first_run.written.values())),
            keeping_streams(),
            ensuring(second_run.roll_back),
            intercepting(second_run),
            setting(**self._state),
            with_own_copies(),
        ):
            records = _records_since(start, self._function(*args, **kwargs))
        contexts = [record.ctx for record in records]
        for record in records:
            record.free()  # or each Context would keep all earlier ones, through its Tensors
        if _outline_of(records, self.first_run.first_serial) != self._outline:
            raise GradientError(
                f"{self} did other work when backward ran it again. Until then, leave its modules' modes and "
                "requires_grad as they were, and the variables that it closes over"
            )
        return contexts

    def __str__(self) -> str:
        return f"the checkpointed {getattr(self._function, '__name__', type(self._function).__name__)}"


def _with_own_containers(arguments: Any) -> Any:
    return map_tensors(lambda tensor: tensor, arguments)


@contextmanager
def _putting_back(tensors: list[Tensor]) -> Iterator[None]:
    """To those who have saved them, they were never written."""
    kept = [(tensor, convert(tensor), tensor._storage.version) for tensor in tensors]
    try:
        yield
    finally:
        for tensor, copy, version in kept:
            assign(tensor, copy)
            tensor._storage.version = version


def _records_since(start: int, output: Any) -> list[Record]:
    """Those behind `output`, earliest first."""
    edges, found = list(map(edge_of, tensors_in(output))), set[Record]()
    while edges:
        if isinstance(edge := edges.pop(), tuple) and edge[0].sequence > start and edge[0] not in found:
            found.add(edge[0])
            edges += edge[0].edges
    return sorted(found, key=lambda record: record.sequence)


def _outline_of(records: list[Record], first_serial: int) -> list[Any]:
    """What two runs must have in common."""
    places = {record: (index,) for index, record in enumerate(records)}

    def name_of(edge: Edge) -> Any:
        if type(edge) is Tensor:  # by its memory, since each run may make a leaf of its own
            return min(edge._storage.serial, first_serial), edge._offset, edge.shape
        return (places.get(edge[0], id(edge[0])), edge[1]) if isinstance(edge, tuple) else id(edge)

    return [(each.function.__name__, each.outputs, *map(name_of, each.edges)) for each in records]
