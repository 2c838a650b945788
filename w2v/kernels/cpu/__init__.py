"""The fused step for CPUs, compiled by numba."""
