"""Padding layers. `padding` is one width for all sides, or (left, right, top, bottom, front, back)."""

from collections.abc import Sequence
from typing import Any, ClassVar

from .. import functional as F
from ..errors import ArgumentError
from ..opencl import Tensor
from ..opencl.shapes import as_integers
from .module import Module


class _Padding(Module):
    _rank: ClassVar[int]
    _mode: ClassVar[str] = "constant"
    value: float = 0

    def __init__(self, padding: int | Sequence[int]) -> None:
        widths = as_integers(padding, "padding")
        self.padding = widths if isinstance(padding, Sequence) else widths * 2 * self._rank
        if len(self.padding) != 2 * self._rank:
            raise ArgumentError(f"padding is one width or {2 * self._rank} of them, got {padding!r}")

    def forward(self, x: Tensor) -> Any:
        return F.pad(x, self.padding, self._mode, self.value)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPadding(_Padding):
    def __init__(self, padding: int | Sequence[int], value: float) -> None:
        super().__init__(padding)
        self.value = value

    def extra_repr(self) -> str:
        return f"padding={self.padding}, value={self.value}"


class ConstantPad1d(_ConstantPadding):
    """Surrounds the last axis with `value`. A negative width crops."""

    _rank = 1


class ConstantPad2d(_ConstantPadding):
    """Surrounds the last two axes with `value`. A negative width crops."""

    _rank = 2


class ConstantPad3d(_ConstantPadding):
    """Surrounds the last three axes with `value`. A negative width crops."""

    _rank = 3


class ZeroPad1d(_Padding):
    """Surrounds the last axis with zeros. A negative width crops."""

    _rank = 1


class ZeroPad2d(_Padding):
    """Surrounds the last two axes with zeros. A negative width crops."""

    _rank = 2


class ZeroPad3d(_Padding):
    """Surrounds the last three axes with zeros. A negative width crops."""

    _rank = 3


class ReflectionPad1d(_Padding):
    """Mirrors the last axis about the edge, which is not repeated."""

    _rank, _mode = 1, "reflect"


class ReflectionPad2d(_Padding):
    """Mirrors the last two axes about the edge, which is not repeated."""

    _rank, _mode = 2, "reflect"


class ReflectionPad3d(_Padding):
    """Mirrors the last three axes about the edge, which is not repeated."""

    _rank, _mode = 3, "reflect"


class ReplicationPad1d(_Padding):
    """Repeats the edges of the last axis."""

    _rank, _mode = 1, "replicate"


class ReplicationPad2d(_Padding):
    """Repeats the edges of the last two axes."""

    _rank, _mode = 2, "replicate"


class ReplicationPad3d(_Padding):
    """Repeats the edges of the last three axes."""

    _rank, _mode = 3, "replicate"
