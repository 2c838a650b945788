"""Pausing the garbage collector while libraries load."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def paused_collector() -> Iterator[None]:
    """A large import sets off full collections, each of which visits every token of a corpus in memory.

    With 17M tokens, those of gensim and torch take longer than the imports themselves.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
