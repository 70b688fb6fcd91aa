"""Matrix products of operands at any strides."""

import dataclasses

from ....opencl.dtypes import BFLOAT16, FLOAT16, FLOAT32
from ...strided import Strided, strided_case, with_strides
from .matmul import CHECKS as PRODUCTS

CHECKS = [
    dataclasses.replace(
        with_strides(PRODUCTS[0]),
        samples=[
            # No axis is contiguous, and then both fast axes are, with leading dimensions below 0.
            strided_case(Strided((35, 21), (-50, 2)), Strided((21, 37), (-80, -1))),
            strided_case(Strided((2, 3, 9, 20), (600, 20, -60, 1)), Strided((3, 20, 8), (-1, -11, 1))),
            # Rows that take two strides, and a matrix that is one column many times.
            strided_case(Strided((3, 5, 24), (-200, 30, 1)), Strided((24, 7), (1, 0))),
            strided_case(Strided((1, 301), (0, -3)), Strided((301, 70), (-71, 1))),
            strided_case(Strided((2, 1030), (0, 2)), Strided((1030, 3), (-2, 2100))),  # with split-K
            strided_case(Strided((5, 0), (9, 2)), Strided((0, 3), (8, 2))),
        ],
        scaled=lambda n: strided_case(*[Strided((16 * n, 16 * n), (32 * n, 2))] * 2),
        dtypes=(FLOAT32, FLOAT16, BFLOAT16),
    )
]
