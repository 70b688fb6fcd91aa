"""Mixed precision: operations that multiply run in 16 bits, and those that need more in float32."""

import weakref
from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from ..errors import DTypeError
from ..kernels.pointwise.elementwise import convert
from ..opencl import FLOAT32, DType, Tensor
from ..opencl.dtypes import NARROW_FLOATS, as_dtype
from ..opencl.recording import Block, setting, state
from ..opencl.storage import Storage

CAST_FLOATS = FLOAT32, *NARROW_FLOATS  # float64 stays as it is


class autocast(Block):
    """Run products and convolutions in `dtype`, inside a `with` block or a decorated function.

    `dtype` is `puzzlelib.bfloat16` or `np.float16`. Parameters and their gradients stay float32, and so do
    costs, sums, softmax, exp, log and powers. The backward pass follows the forward one, wherever it is
    called. It holds for this thread, and the innermost block decides: `enabled=False`, or float32, turns it
    off. Half needs its loss scaled, which the Trainer does.
    """

    def __init__(self, dtype: DTypeLike | None = None, *, enabled: bool = True) -> None:
        if not isinstance(enabled, bool):
            raise DTypeError(f"enabled is True or False, got {enabled!r}")
        own = FLOAT32 if dtype is None and not enabled else _checked(dtype)
        self._dtype = own if enabled and own != FLOAT32 else None

    def __enter__(self) -> None:
        state.autocast_before = (*state.autocast_before, (self, state.autocast))
        state.autocast = _caster_to(self._dtype)

    def __exit__(self, *error: object) -> None:
        if any(block is self for block, _ in state.autocast_before):  # as in no_grad
            state.autocast, state.autocast_before = state.autocast_before[-1][1], state.autocast_before[:-1]


def _checked(dtype: Any) -> DType:
    try:
        if dtype is not None and as_dtype(dtype) in CAST_FLOATS:
            return as_dtype(dtype)
    except DTypeError:
        pass
    raise DTypeError(f"autocast takes a dtype, puzzlelib.bfloat16 or np.float16, got {dtype!r}")


def autocast_dtype() -> DType | None:
    return None if state.autocast is None else state.autocast.dtype


def casting_to(dtype: DType | None) -> setting:
    """As `autocast`, for our own code. The block's copies of Parameters are new, and end with it."""
    return setting(autocast=_caster_to(dtype))


def _caster_to(dtype: DType | None) -> "Caster | None":
    return None if dtype is None else Caster(dtype)


def widened(value: Any) -> Any:
    """In mixed precision, a Tensor of 16 bits becomes float32."""
    return at_least_float32(value) if state.autocast is not None and isinstance(value, Tensor) else value


def at_least_float32(x: Tensor) -> Tensor:
    return x.astype(FLOAT32) if x.dtype in NARROW_FLOATS else x


def scaled_backward(loss: Tensor, scale: Tensor) -> None:
    with setting(loss_scale=scale):
        loss.backward(scale._view(loss.shape))


class Caster:
    """Converts the arguments of the calls in one block."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype
        # Of Parameters, each with the version and the part of its buffer that was copied.
        self._copies = weakref.WeakKeyDictionary[Storage, tuple[Any, Tensor]]()

    def cast(self, function: Any, arguments: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
        """The arguments as `function` takes them, and the Tensor that gets each one's gradient."""
        if function._half_from is not None:
            return self._narrowed(arguments, function._half_from)
        if function._widens is True or (function._widens and function._widens(*arguments)):
            arguments = tuple(map(widened, arguments))
        return arguments, arguments

    def _narrowed(self, arguments: Sequence[Any], first: int) -> tuple[Sequence[Any], Sequence[Any]]:
        """A Parameter's copy is not recorded: the backward pass decides whether to widen its gradient."""
        narrow, owners = list(arguments), list(arguments)
        for index, each in enumerate(arguments[first:], first):
            if isinstance(each, Tensor) and each.dtype != self.dtype and each.dtype in CAST_FLOATS:
                if each._is_leaf:
                    narrow[index] = self._copy_of(each)
                else:
                    narrow[index] = owners[index] = each.astype(self.dtype)
        return tuple(narrow), tuple(owners)

    def _copy_of(self, parameter: Tensor) -> Tensor:
        """One for all uses, until it is overwritten. PyOpenCL's writes cannot be seen."""
        storage = parameter._storage
        stamp = storage.version, parameter._offset, parameter.shape
        if storage.shared or self._copies.get(storage, (None,))[0] != stamp:
            self._copies[storage] = stamp, convert(parameter, self.dtype)
        return self._copies[storage][1]
