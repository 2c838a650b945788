"""A released import path."""

from w2v.config.overrides import compose

__all__ = ["compose"]
