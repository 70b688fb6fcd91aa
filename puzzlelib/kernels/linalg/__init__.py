"""Factors and inverses of stacks of matrices, which are the last two axes."""

from .cholesky import cholesky, positive_definite_inverse, solve_triangular
from .diagonals import diagonal_blocks, trace

__all__ = ["cholesky", "diagonal_blocks", "positive_definite_inverse", "solve_triangular", "trace"]
