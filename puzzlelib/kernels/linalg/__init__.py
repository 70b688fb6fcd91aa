"""Factors and inverses of stacks of matrices, which are the last two axes."""
