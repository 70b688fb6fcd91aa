"""Kernels that measure or test a device."""
