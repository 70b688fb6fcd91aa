"""Deformable convolution: bilinear samples, a chunk at a time, and products of the GEMM core."""
