"""The rewrites of element-wise work and reductions, from which `fuse` and the compiler each pick."""
