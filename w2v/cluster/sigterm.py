"""Handling of SIGTERM around Ray's start, so that a stop by signal still saves a checkpoint."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def blocked() -> Iterator[None]:
    """Block SIGTERM. Processes that start meanwhile inherit the block, and so never see that signal.

    Slurm and systemd signal every process of a job, and the cluster must last until the driver has its
    checkpoint. Windows has no signal masks, and sends no such signal.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def handler_restored() -> Iterator[None]:
    """Put the driver's handler back afterwards, since `ray.init` installs one that exits at once."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
