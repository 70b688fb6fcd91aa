"""Mixed precision: operations that multiply run in 16 bits, and those that need more in float32."""

import weakref
from collections.abc import Hashable, Sequence
from typing import Any

from numpy.typing import DTypeLike

from ..errors import DTypeError
from ..kernels.pointwise.elementwise import convert
from ..opencl import FLOAT16, FLOAT32, DType, Tensor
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
        state.autocast = None if self._dtype is None else Caster(self._dtype)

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


def autocast_key() -> Hashable:
    """All that the types of a call's results depend on."""
    return state.autocast and (state.autocast.dtype, state.autocast.widens)


def casting_to(dtype: DType | None) -> setting:
    """A Trainer's `autocast`. In half it widens only sums, since users' kernels count on getting half."""
    return setting(autocast=None if dtype is None else Caster(dtype, widens=dtype != FLOAT16))


def with_own_copies() -> setting:
    """The block's copies of Parameters are new, and end with it."""
    return setting(autocast=state.autocast and Caster(state.autocast.dtype, state.autocast.widens))


def widened(value: Any) -> Any:
    """Under `autocast`, a Tensor of 16 bits becomes float32."""
    widens = state.autocast is not None and state.autocast.widens
    return at_least_float32(value) if widens and isinstance(value, Tensor) else value


def at_least_float32(x: Tensor) -> Tensor:
    return x.astype(FLOAT32) if x.dtype in NARROW_FLOATS else x


def scaled_backward(loss: Tensor, scale: Tensor) -> None:
    with setting(loss_scale=scale):
        loss.backward(scale._view(loss.shape))


class Caster:
    """Converts the arguments of the calls in one block."""

    def __init__(self, dtype: DType, widens: bool = True) -> None:
        self.dtype, self.widens = dtype, widens
        # Of Parameters, each with the version and the part of its buffer that was copied.
        self._copies = weakref.WeakKeyDictionary[Storage, tuple[Any, Tensor]]()

    def cast(self, function: Any, arguments: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
        """The arguments as `function` takes them, and the Tensor that gets each one's gradient."""
        if function._half_from is not None:
            return self._narrowed(arguments, function._half_from)
        if self.widens:
            widens = function._widens is True or (function._widens and function._widens(*arguments))
        elif function._in_half == "narrow":
            return self._narrowed(arguments, 0)
        else:
            widens = function._in_half == "wide"
        if widens:
            arguments = tuple(at_least_float32(x) if isinstance(x, Tensor) else x for x in arguments)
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
