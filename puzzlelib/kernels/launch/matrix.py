"""Which of include/matrix.cl and include/dot2.cl multiplies 16-bit operands on a Target."""

from typing import NamedTuple

from ...opencl import DType, Target
from ...opencl.dtypes import FLOAT16, NARROW_FLOATS

_EXCHANGE_BYTES = 1024  # of a sub-group of the stand-in


class Matrix(NamedTuple):
    family: str  # as Target.matrix
    is_stand_in: bool

    @property
    def is_mma(self) -> bool:
        """Else it is the packed dot product."""
        return self.family != "dot2"

    @property
    def lanes(self) -> int:
        """That multiply together."""
        return {"cdna": 64, "dot2": 1}.get(self.family, 32)

    def label(self, name: str) -> str:
        """Of a launch that uses it."""
        return f"{name}_{'mma' if self.is_mma else 'dot2'}"

    def local_bytes(self, group: int) -> int:
        """That a group needs beside its operands."""
        return group // self.lanes * _EXCHANGE_BYTES if self.is_stand_in and self.is_mma else 0

    def definitions(self) -> dict[str, int]:
        return {f"{self.family.upper()}_MATRIX": 1, **({"MATRIX_STAND_IN": 1} if self.is_stand_in else {})}


def matrix_for(target: Target, dtype: DType) -> Matrix | None:
    """None where operands of this type are multiplied as float32."""
    dtypes = (FLOAT16,) if target.matrix == "dot2" else NARROW_FLOATS
    if not target.is_gpu or target.matrix == "none" or dtype not in dtypes:
        return None
    return Matrix(target.matrix, target.matrix_stand_in)


def name_in_keys(target: Target, dtype: DType, name: str) -> str:
    """Of tuning tables. What is fastest without a matrix path need not be so with it."""
    matrix = matrix_for(target, dtype)
    return matrix.label(name) if matrix else name
