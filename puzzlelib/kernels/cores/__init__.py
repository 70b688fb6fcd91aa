"""The kernels that others are written on: map, reduce, scan, sort, segments, and many Tensors at once."""
