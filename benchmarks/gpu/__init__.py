"""Checks and timings of the GPU kernels."""
