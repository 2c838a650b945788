"""The fused step for GPUs, in Triton."""
