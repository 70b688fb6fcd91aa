"""What all launchers share."""

from .arguments import expect_floats, expect_shape, expect_tensor, one_of, refuse_recorded, unrecorded
from .grids import COALESCED_SLOTS, ceil_div, group_size, groups_to_fill, round_up, vec_size_for
from .launches import Launch, planned
from .matrix import Matrix, matrix_for
from .programs import Generated, make_kernel
from .structs import pack

__all__ = [
    "COALESCED_SLOTS",
    "Generated",
    "Launch",
    "Matrix",
    "ceil_div",
    "expect_floats",
    "expect_shape",
    "expect_tensor",
    "group_size",
    "groups_to_fill",
    "make_kernel",
    "matrix_for",
    "one_of",
    "pack",
    "planned",
    "refuse_recorded",
    "round_up",
    "unrecorded",
    "vec_size_for",
]
