"""Deformable convolution: bilinear samples, a chunk at a time, and products of the GEMM core."""

from .passes import modulated_deform_conv2d, modulated_deform_conv2d_backward

__all__ = ["modulated_deform_conv2d", "modulated_deform_conv2d_backward"]
