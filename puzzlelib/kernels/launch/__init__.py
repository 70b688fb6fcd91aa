"""What all launchers share: assembling a program from .cl files, and packing its parameters."""

import functools
import re
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast

from ...errors import ArgumentError, DTypeError, GradientError
from ...opencl import recording
from ...opencl.driver import Argument
from ...opencl.dtypes import C_NAMES, FLOAT16, DType, compute_dtype
from ...opencl.programs import Kernel
from ...opencl.shapes import Shape
from ...opencl.target import Target
from ...opencl.tensor import Tensor

P = ParamSpec("P")
R = TypeVar("R")

COALESCED_SLOTS = 16  # the fewest neighbouring work-items that should read one stretch of memory

_FOLDER = Path(__file__).parents[1]
_INCLUDE = re.compile(r'#include "(.+)"')


def planned(function: Callable[P, R]) -> Callable[P, R]:
    """Cache a function from a Target and shapes to what a launch needs, to keep it off the hot path."""
    return cast(Callable[P, R], functools.lru_cache(maxsize=4096)(function))


class Generated(str):
    """OpenCL C, where the name of a file could stand."""


def _text(part: str) -> str:
    return f'#line 1 "generated"\n{part}' if isinstance(part, Generated) else _read(part)


@functools.cache
def _read(name: str) -> str:
    """A .cl file with its includes written out, so that the compiler needs no path and the cache sees all."""
    lines = [f'#line 1 "{name}"']
    for number, line in enumerate((_FOLDER / name).read_text(encoding="utf-8").splitlines(), start=1):
        included = _INCLUDE.match(line)
        lines.append(f'{_read(included[1])}\n#line {number + 1} "{name}"' if included else line)
    return "\n".join(lines)


def make_kernel(
    target: Target,
    files: tuple[str, ...],
    function: str,
    dtype: DType,
    *,
    lanes: int,
    group: int | None = None,
    label: str | None = None,
    prologue: Any = "",
    **definitions: Any,
) -> Kernel:
    """A kernel of the program that `files` make up, with the definitions that include/common.cl lists.

    `prologue` is text that comes before them all.
    """
    real, group = compute_dtype(dtype), group or group_size(target)
    definitions |= {
        "T": C_NAMES[dtype],
        "T_IS_HALF": dtype == FLOAT16,
        "real": C_NAMES[real],
        "REAL_BYTES": real.itemsize,
        "FLOATING": real.kind == "f",
        "LANES": lanes,
        "GROUP": group,
        "GPU": target.is_gpu,
    }
    header = [f"#define {name}{_macro_body(value)}" for name, value in definitions.items()]
    texts = map(_text, ("include/common.cl", "include/vector.cl", *files))
    source = "\n".join([*[prologue] * bool(prologue), *header, *texts, ""])
    return Kernel(_interned(source), function, group, label or function)


def _macro_body(value: str | int) -> str:
    """Text that starts with "(X) " makes a macro with that parameter."""
    if isinstance(value, str):
        return value if value.startswith("(X) ") else f" {value}"
    return f" {int(value)}"


@functools.cache
def _interned(source: str) -> str:
    """One object for equal sources, which then compare by identity and are held once."""
    return source


def group_size(target: Target) -> int:
    return target.max_group if target.is_gpu else 1


def groups_to_fill(target: Target) -> int:
    """Enough full groups to hide the latency of memory on a GPU, or to balance the load on a CPU."""
    return 2 * target.compute_units * target.family.resident_items // 256


def lanes_for(target: Target, dtype: DType, *, on_gpu: int) -> int:
    return on_gpu if target.is_gpu else target.vector_bytes // compute_dtype(dtype).itemsize


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def divisor(value: int) -> tuple[int, int, int]:
    """The fields of a Divisor in include/common.cl. An empty axis, which no kernel walks, counts as 1."""
    value = max(value, 1)
    shift = (value - 1).bit_length()
    return value, (1 << 32) * ((1 << shift) - value) // value + 1, shift


def pack(*fields: Any) -> bytes:
    """A struct of 32-bit integers, from integers and nested sequences of them in the struct's order."""
    values = [value & 0xFFFFFFFF for value in _flatten(fields)]
    return struct.pack(f"={len(values)}I", *values)


def _flatten(fields: Any) -> Iterator[int]:
    for field in fields:
        if isinstance(field, int):
            yield field
        else:
            yield from _flatten(field)


class Launch(NamedTuple):
    """A kernel for one shape: how many groups run, and the struct that is its last parameter.

    A kernel that does more than pass over its Tensors states the `work` of a group (`watchdog.work_of`), and
    may then run in slices. Its program must use GROUP_ID, and never ask for the size of the launch.
    """

    kernel: Kernel
    groups: int
    parameters: bytes
    work: int = 0

    def __call__(self, *arguments: Argument, writes: tuple[Tensor, ...]) -> None:
        writes[0].driver._launch(self.kernel, self.groups, (*arguments, self.parameters), writes, self.work)


class _Observers(threading.local):
    current: Callable[[str, tuple[Any, ...], dict[str, Any]], None] | None = None


_observers = _Observers()


@contextmanager
def observing(observer: Callable[[str, tuple[Any, ...], dict[str, Any]], None]) -> Iterator[None]:
    """Show `observer` the name and the arguments of each public kernel that this thread calls."""
    _observers.current = observer
    try:
        yield
    finally:
        _observers.current = None


def unrecorded(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a public kernel, which must refuse a Tensor whose gradient it would silently lose."""

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
        if _observers.current:
            _observers.current(function.__name__, args, kwargs)
        if recording.state.enabled:
            refuse_recorded(f"kernels.{function.__name__}", (*args, *kwargs.values()))
        return function(*args, **kwargs)

    return guarded


def refuse_recorded(kernel: str, arguments: Sequence[Any]) -> None:
    for argument in arguments if recording.state.enabled else ():
        if isinstance(argument, list | tuple):
            refuse_recorded(kernel, argument)
        elif isinstance(argument, Tensor) and argument.requires_grad:
            raise GradientError(
                f"{kernel} records nothing, so the gradient of its argument would be lost. "
                "Call it inside a Function or `with no_grad():`, or pass x.detach()"
            )


def expect_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        advice = getattr(value, "_instead", "use puzzlelib.to_device")
        raise DTypeError(f"{name} must be a Tensor, got {type(value).__name__}: {advice}")


def expect_floats(**tensors: Tensor | None) -> None:
    """All of these must be Tensors of one float type. All but the first may be None."""
    first_name, first = next(iter(tensors.items()))
    expect_tensor(first_name, first)
    assert first is not None
    for name, tensor in tensors.items():
        if tensor is not None:
            expect_tensor(name, tensor)
            if tensor.dtype != first.dtype:
                raise DTypeError(
                    f"{first_name} is {first.dtype} but {name} is {tensor.dtype}: "
                    f"convert it with {first_name}.astype(np.{tensor.dtype})"
                )
    if first.dtype.kind != "f":
        raise DTypeError(f"{first_name} must be a float Tensor, got {first.dtype}: use astype(np.float32)")


def expect_shape(name: str, tensor: Tensor | None, shape: Shape) -> None:
    if tensor is not None and tensor.shape != shape:
        raise ArgumentError(f"{name} must have shape {shape}, got {tensor.shape}")


def one_of(name: str, value: R, choices: Sequence[R]) -> R:
    if value not in choices:
        raise ArgumentError(f"{name} is one of {', '.join(map(repr, choices))}, got {value!r}")
    return value
