"""Sparse convolution and pooling. Features are a matrix with a row for each voxel that is present."""
