"""A released import path."""

from w2v.config.settings import *  # noqa: F403
