"""Kernels from users' own C expressions."""
