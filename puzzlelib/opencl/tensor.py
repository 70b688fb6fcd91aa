"""The Tensor: a contiguous array on a device."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..errors import ArgumentError, DeviceError, DTypeError
from .driver import Driver
from .dtypes import BOOL, FLOAT64, DType, Number, is_float
from .recording import flush, state
from .shapes import Axes, Shape, ShapeLike, swapped_axes
from .storage import Storage, TensorBase

if TYPE_CHECKING:
    import pyopencl.array

Operand: TypeAlias = "Tensor | Number"

# Kernels index with 32 bits, and need room to round an index up to a tile.
MAX_ELEMENTS = 2**31 - 2**20


class Operation(Protocol):
    """What the layers below ops/ know of a record: see ops/record.py."""

    name: str
    operands: tuple[str, ...]  # none if any number of them follow the settings
    parameters: dict[str, Any]  # operands and settings, in order, with their defaults
    onnx: str | None
    is_pointwise: bool
    in_json: bool
    call: Callable[..., Tensor]  # the same as calling the record, and a little quicker

    def __call__(self, *args: Any) -> Tensor: ...


# The seam to the layers above. Each record in ops/ enters itself here, where Tensor's operators and
# `kernels.from_json` look it up.
OPERATIONS: dict[str, Operation] = {}


def _binary(name: str, reflected: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    def method(self: Tensor, other: Operand) -> Tensor:
        return OPERATIONS[name].call(other, self) if reflected else OPERATIONS[name].call(self, other)

    return method


def _unary(name: str) -> Callable[[Tensor], Tensor]:
    return lambda self: OPERATIONS[name].call(self)


def _augmented(name: str) -> Callable[[Tensor, Operand], Tensor]:
    return lambda self, other: OPERATIONS["augment"].call(name, self, other)


def _augmented_bits(name: str) -> Callable[[Tensor, Operand], Tensor]:
    """`mask &= other` makes a new bool Tensor, so it may grow, and a call that kept the mask still has it."""
    in_place, new = _augmented(name), _binary(name)
    return lambda self, other: (new if self.dtype == BOOL else in_place)(self, other)


class Tensor(TensorBase):
    """A contiguous array on a device, in NumPy's dialect. Make one with `to_device`, `zeros` and the like.

    `reshape` and slices of the first axis share memory; other indexing and `transpose` copy.
    """

    __slots__ = ("__weakref__", "_hooks", "_is_leaf", "_is_marked", "_source", "_writes_seen", "grad")
    __array_ufunc__ = None  # or NumPy would download the Tensor in `array + tensor`

    if TYPE_CHECKING:  # at run time, annotations would put these names into the API reference
        driver: Driver
        grad: Tensor | None
        _source: tuple[Any, int] | None  # the recorded call that made it, and which output it is
        _is_leaf: bool  # whether backward adds into its grad
        _is_marked: bool  # made inside a module, from its inputs or Parameters, but not recorded
        _writes_seen: int  # how many of its Storage's recorded writes its record accounts for
        _hooks: dict[int, Callable[[Any], None]] | None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise DTypeError("make a Tensor with puzzlelib.to_device(array), or with zeros, ones, full or empty")

    def _set_up(self, driver: Driver, storage: Storage, offset: int, shape: Shape, dtype: DType) -> None:
        on_storage(driver, storage, offset, shape, dtype, self)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def _view(self, shape: Shape, start: int = 0) -> Tensor:
        """The same memory from element `start` on, unchecked and unrecorded."""
        return on_storage(self.driver, self._storage, self._offset + start, shape, self.dtype)

    def _new(self, shape: Shape | None = None, dtype: DType | None = None) -> Tensor:
        """An uninitialised Tensor on the same Driver."""
        return allocate(
            self.driver, self.shape if shape is None else shape, self.dtype if dtype is None else dtype
        )

    def _take_over(self, other: Tensor) -> None:
        """Become `other`, of the same shape, and stay the object that modules and optimizers hold."""
        self.driver, self.dtype = other.driver, other.dtype
        other._storage.is_module_state = self._storage.is_module_state
        self._storage, self._offset = other._storage, other._offset
        self._writes_seen = other._writes_seen

    # Gradients

    @property
    def requires_grad(self) -> bool:
        """Whether calls on this Tensor are recorded. Set it, and backward fills `grad`."""
        if self._is_leaf or state.stand_ins.get(self, self)._source is not None:
            return True
        return self._writes_seen < self._storage.last_with_gradient

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if self._source is not None:
            raise ArgumentError("requires_grad of a recorded result cannot be set: use detach() first")
        if wanted and not is_float(self.dtype):
            raise DTypeError(f"only a float Tensor can require a gradient, and this one is {self.dtype}")
        self._is_leaf = bool(wanted)

    @property
    def _is_stale(self) -> bool:
        """Whether a recorded write through another Tensor on its memory has made its record wrong."""
        storage, is_recorded = self._storage, self._is_leaf or self._source is not None
        return self._writes_seen < (storage.recorded_writes if is_recorded else storage.last_with_gradient)

    @property
    def _would_record(self) -> bool:
        return bool(state.stand_ins.get(self, self)._is_marked)

    def detach(self) -> Tensor:
        """The same memory, cut off from the record."""
        return on_storage(self.driver, self._storage, self._offset, self.shape, self.dtype)

    def backward(self, gradient: Tensor | None = None, *, retain: bool = False) -> None:
        """Add the gradient of this Tensor into the `grad` of every Parameter that it depends on."""
        OPERATIONS["backward"](self, gradient, retain)

    # Leaving the device

    def get(self) -> NDArray[Any]:
        """Wait for the queued work and return a copy on the host."""
        lazy_copy = self._storage.lazy_copy
        return self.driver.runtime.download(lazy_copy.for_host(self) if lazy_copy else self)

    def item(self) -> Any:
        if self.size != 1:
            raise ArgumentError(
                f"only a Tensor of one element is a number, and this one has shape {self.shape}"
            )
        return self.get().item()

    def to(self, driver: Driver) -> Tensor:
        """This Tensor on another Driver. Gradients flow back through the move."""
        return self if driver is self.driver else OPERATIONS["to"](self, driver)

    def to_pyopencl(self) -> pyopencl.array.Array:
        """A pyopencl array on the same memory and queue."""
        import pyopencl.array

        self.driver.runtime.check_process()
        self._storage.make_copies()
        flush()
        data, offset = self._storage.buffer, self._byte_offset
        self._storage.shared = True
        return pyopencl.array.Array(self.driver.queue, self.shape, self.dtype, data=data, offset=offset)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("a Tensor reaches the host only as a copy")
        return np.asarray(self.get(), dtype)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """NumPy's functions compute on the host, also those that would call our method of their name."""
        if function in _DOWNLOADING and args and args[0] is self:
            args = self.get(), *args[1:]
        others = tuple(kind for kind in types if not issubclass(kind, Tensor))
        return _ANY_ARRAY.__array_function__(function, others, args, kwargs)

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __bool__(self) -> bool:
        return bool(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        prefix = f"{type(self).__name__}("
        values = np.array2string(self.get(), separator=", ", prefix=prefix)
        return f"{prefix}{values}, shape={self.shape}, dtype={self.dtype})"

    # Shapes and copies

    def __len__(self) -> int:
        if not self.shape:
            raise DTypeError("a 0-d Tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Tensor:
        return OPERATIONS["index"](self, index)

    def __setitem__(self, index: Any, value: Operand | ArrayLike) -> None:
        OPERATIONS["assign"](self, index, value)

    def gather(self, axis: int, indices: Tensor | ArrayLike) -> Tensor:
        """See `puzzlelib.gather`."""
        return OPERATIONS["gather"](self, axis, indices)

    def fill(self, value: Number) -> Tensor:
        """Set every element, in place."""
        return OPERATIONS["assign"](self, ..., value)

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        return OPERATIONS["reshape"](self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: int | Sequence[int]) -> Tensor:
        """A copy with the axes in this order; with none given, reversed."""
        return OPERATIONS["transpose"](self, axes[0] if len(axes) == 1 else axes or None)

    def swapaxes(self, axis1: int, axis2: int) -> Tensor:
        """A copy with two axes exchanged."""
        return self.transpose(swapped_axes(axis1, axis2, self.shape))

    @property
    def T(self) -> Tensor:
        return self.transpose()

    def repeat(self, repeats: int | ArrayLike, *_others: Any, axis: int | None = None) -> Tensor:
        """See `puzzlelib.repeat`. `axis` must be named, since PyTorch's method of this name tiles."""
        if _others or axis is None:
            raise ArgumentError(
                "Tensor.repeat repeats each element, and needs its axis by name, as in x.repeat(2, axis=0). "
                "PyTorch's x.repeat(2, 3) is puzzlelib.tile(x, (2, 3))"
            )
        return OPERATIONS["repeat"](self, repeats, axis)

    def astype(self, dtype: DTypeLike) -> Tensor:
        """A copy with another element type."""
        return OPERATIONS["astype"](self, dtype)

    def copy(self) -> Tensor:
        return self.astype(self.dtype)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        copy = type(self).__new__(type(self))
        copy._set_up(self.driver, self.detach().copy()._storage, 0, self.shape, self.dtype)
        copy._is_leaf, copy._storage.is_module_state = self._is_leaf, self._storage.is_module_state
        return copy

    def __reduce__(self) -> Any:
        raise DTypeError("a Tensor cannot be pickled: use x.get(), net.state_dict() or puzzlelib.save")

    # By name only: in NumPy and in PyTorch, other arguments follow the axis

    def var(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
        """See `puzzlelib.var`."""
        return OPERATIONS["var"](self, axis, keepdims, ddof)

    def std(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
        """See `puzzlelib.std`."""
        return OPERATIONS["std"](self, axis, keepdims, ddof)

    # Arithmetic, with broadcasting

    __add__, __radd__, __iadd__ = _binary("add"), _binary("add", True), _augmented("add")
    __sub__, __rsub__, __isub__ = _binary("subtract"), _binary("subtract", True), _augmented("subtract")
    __mul__, __rmul__, __imul__ = _binary("multiply"), _binary("multiply", True), _augmented("multiply")
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __itruediv__ = _augmented("divide")
    __floordiv__, __rfloordiv__ = _binary("floor_divide"), _binary("floor_divide", True)
    __ifloordiv__ = _augmented("floor_divide")
    __mod__, __rmod__, __imod__ = _binary("mod"), _binary("mod", True), _augmented("mod")
    __pow__, __rpow__, __ipow__ = _binary("power"), _binary("power", True), _augmented("power")
    __matmul__ = _binary("matmul")
    __lt__, __gt__ = _binary("less"), _binary("less", True)
    __le__, __ge__ = _binary("less_equal"), _binary("less_equal", True)

    def __eq__(self, other: Any) -> Tensor:  # type: ignore[override]
        return OPERATIONS["equal"](self, other) if _is_numeric(other) else NotImplemented

    def __ne__(self, other: Any) -> Tensor:  # type: ignore[override]
        return OPERATIONS["not_equal"](self, other) if _is_numeric(other) else NotImplemented

    __and__, __rand__ = _binary("bitwise_and"), _binary("bitwise_and", True)
    __or__, __ror__ = _binary("bitwise_or"), _binary("bitwise_or", True)
    __xor__, __rxor__ = _binary("bitwise_xor"), _binary("bitwise_xor", True)
    __iand__, __ior__, __ixor__ = map(_augmented_bits, ("bitwise_and", "bitwise_or", "bitwise_xor"))
    __lshift__, __rlshift__ = _binary("left_shift"), _binary("left_shift", True)
    __rshift__, __rrshift__ = _binary("right_shift"), _binary("right_shift", True)
    __ilshift__, __irshift__ = _augmented("left_shift"), _augmented("right_shift")
    __invert__ = _unary("invert")

    __hash__ = object.__hash__

    __neg__, __abs__ = _unary("negative"), _unary("abs")

    if TYPE_CHECKING:  # their records add these methods

        def _pointwise(self) -> Tensor: ...
        def _reduce(self, axis: Axes = None, keepdims: bool = False) -> Tensor: ...
        def clip(self, min: Operand | None = None, max: Operand | None = None) -> Tensor: ...
        def norm(self, ord: float = 2, axis: Axes = None, keepdims: bool = False) -> Tensor: ...
        def squeeze(self, axis: Axes = None) -> Tensor: ...
        def flip(self, axis: Axes = None) -> Tensor: ...
        def broadcast_to(self, shape: ShapeLike) -> Tensor: ...
        def roll(self, shift: int | Sequence[int], axis: Axes = None) -> Tensor: ...
        def tril(self, k: int = 0) -> Tensor: ...
        def triu(self, k: int = 0) -> Tensor: ...

        def argsort(self, axis: int | None = -1, descending: bool = False) -> Tensor: ...
        def topk(self, k: int, axis: int = -1, largest: bool = True) -> tuple[Tensor, Tensor]: ...
        def searchsorted(self, values: Operand, side: str = "left") -> Tensor: ...
        def cumsum(self, axis: int | None = None) -> Tensor: ...
        def cumprod(self, axis: int | None = None) -> Tensor: ...
        def multinomial(self, num_samples: int, replacement: bool = False) -> Tensor: ...
        def scatter(
            self, axis: int, indices: Any, src: Operand, reduce: str | None = None, include_self: bool = True
        ) -> Tensor: ...

        abs = exp = log = sqrt = rsqrt = sin = cos = tanh = sigmoid = isfinite = _pointwise
        floor = ceil = round = trunc = sign = square = reciprocal = isnan = isinf = _pointwise
        log1p = log2 = log10 = expm1 = exp2 = erf = _pointwise
        tan = asin = acos = atan = sinh = cosh = asinh = acosh = atanh = _pointwise
        sum = mean = max = min = any = all = argmax = argmin = prod = logsumexp = _reduce


_NUMERIC = Tensor, int, float, np.generic, np.ndarray, list
_DOWNLOADING = {np.std, np.var, np.prod, np.squeeze, np.repeat, np.nonzero}
_ANY_ARRAY = np.empty(0)
_new_object = object.__new__


def _is_numeric(value: object) -> bool:
    return isinstance(value, _NUMERIC)


def on_storage(
    driver: Driver, storage: Storage, offset: int, shape: Shape, dtype: DType, tensor: Tensor | None = None
) -> Tensor:
    """A new Tensor, or `tensor` set up as one."""
    if tensor is None:
        tensor = _new_object(Tensor)
    tensor.driver = driver
    tensor.shape = shape
    tensor.size = math.prod(shape)
    tensor.dtype = dtype
    tensor._storage = storage
    tensor._offset = offset
    tensor._writes_seen = storage.recorded_writes
    tensor.grad = tensor._source = tensor._hooks = None
    tensor._is_leaf = tensor._is_marked = False
    return tensor


def checked_bytes(driver: Driver, shape: Shape, dtype: DType) -> int:
    size = math.prod(shape)
    if size > MAX_ELEMENTS:
        raise ArgumentError(
            f"shape {shape} has {size:,} elements, and a Tensor holds at most {MAX_ELEMENTS:,}"
        )
    if not driver.runtime.target.has_float64 and dtype == FLOAT64:
        raise DeviceError(f"{driver.name} has no float64: convert the data with astype(np.float32)")
    return size * dtype.itemsize


def allocate(driver: Driver, shape: Shape, dtype: DType) -> Tensor:
    """An uninitialised Tensor of a shape and a dtype that are known to be valid."""
    return on_storage(
        driver, driver.runtime.new_storage(checked_bytes(driver, shape, dtype)), 0, shape, dtype
    )
