"""Convolution in 1 to 3 dimensions: three passes, each by the algorithm that suits it."""
