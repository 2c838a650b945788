"""A released import path."""

from w2v.kernels.gpu.tuning import Tuning

__all__ = ["Tuning"]
