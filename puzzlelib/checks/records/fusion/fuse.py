"""A user's function as a generated kernel."""

from typing import Any

from .... import kernels
from ...record import Case, Check, normal, wide

_AXES = 0, 2, 3


def _terms(dy: Any, x: Any, mean: Any) -> Any:
    """NumPy runs it too."""
    passed = dy * (x > mean)
    return passed, (passed * (x - mean)).sum(_AXES), (x - mean).max(_AXES), (passed > 2.5).any(_AXES)


def _case(*shape: int) -> Case:
    return Case(normal(*shape), normal(*shape), wide(normal(shape[1], 1, 1)))


CHECKS = [
    Check(
        "fuse",
        kernels.fuse(_terms),
        _terms,
        [_case(3, 5, 7, 9), _case(9, 3, 31, 33), _case(3, 0, 7, 9)],  # empty values are not joined
        lambda n: _case(n, n, 56, 56),
    )
]
