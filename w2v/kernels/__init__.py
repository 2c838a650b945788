"""Fused negative-sampling steps for CPUs and GPUs."""
