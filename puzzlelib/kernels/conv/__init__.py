"""Convolution in 1 to 3 dimensions: three passes, each by the algorithm that suits it."""

from .passes import Convolution, conv, conv_backward_data, conv_backward_weights

__all__ = ["Convolution", "conv", "conv_backward_data", "conv_backward_weights"]
