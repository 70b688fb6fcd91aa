"""Strided views."""

from typing import NamedTuple, TypeAlias

from .shapes import Shape
from .tensor import Tensor


class View(NamedTuple):
    """Elements at any strides, counted from the first element of `tensor`. Users never see one."""

    tensor: Tensor
    shape: Shape
    strides: tuple[int, ...]


Array: TypeAlias = Tensor | View


def tensor_of(array: Array) -> Tensor:
    return array.tensor if isinstance(array, View) else array
