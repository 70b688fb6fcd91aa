"""&, |, ^, ~, << and >>. On bool Tensors the first four are logic."""

from functools import partial
from typing import Any

from ...kernels.pointwise.elementwise import elementwise
from ...opencl import BOOL, Tensor
from ...opencl.dtypes import UINT8
from ..operands import as_tensor
from ..record import composite
from .arithmetic import _is_bool
from .comparisons import logical_and, logical_not, logical_or, logical_xor
from .record import Pointwise


def _of_integers(name: str) -> Pointwise:
    return Pointwise(name, partial(elementwise, name), {"a": None, "b": None}, dtype_rule="promoted")


def _or_of_bools(name: str, logical: Pointwise) -> Pointwise:
    op = _of_integers(name)

    @op.entry
    def _(a: Any, b: Any) -> Any:
        return logical(a, b) if _is_bool(a) and _is_bool(b) else op.checked(a, b)

    return op


bitwise_and, bitwise_or = _or_of_bools("bitwise_and", logical_and), _or_of_bools("bitwise_or", logical_or)
bitwise_xor = _or_of_bools("bitwise_xor", logical_xor)
left_shift, right_shift = _of_integers("left_shift"), _of_integers("right_shift")


@composite(is_pointwise=True, dtype_rule="promoted")
def invert(x: Tensor) -> Tensor:
    x = as_tensor("x", x)
    return logical_not(x) if x.dtype == BOOL else bitwise_xor(x, 255 if x.dtype == UINT8 else -1)
