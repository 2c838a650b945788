"""Retries for a network disk that fails for a moment. S3 is left to its own client: see `folder.py`."""

import errno
import functools
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

PAUSES = (0.2, 1, 2, 4, 8, 15, 30)
"""The seconds to wait before each further attempt."""
_TRANSIENT = (errno.EIO, errno.ESTALE, errno.EAGAIN, errno.ETIMEDOUT, errno.ECONNRESET)
"""The errors that may pass. A full disk will not, and S3's errors have no number."""
_retrying = ContextVar("retrying", default=False)

P = ParamSpec("P")
T = TypeVar("T")


def retried(action: Callable[P, T]) -> Callable[P, T]:
    """Wrap a function so that it is called again after a transient error of a disk.

    Where one such function calls another, only the outer one retries, so the pauses do not multiply.
    """

    @functools.wraps(action)
    def with_retries(*args: P.args, **kwargs: P.kwargs) -> T:
        if _retrying.get():
            return action(*args, **kwargs)
        token = _retrying.set(True)
        try:
            for pause in PAUSES:
                try:
                    return action(*args, **kwargs)
                except OSError as error:
                    if error.errno not in _TRANSIENT:
                        raise
                time.sleep(pause)
            return action(*args, **kwargs)
        finally:
            _retrying.reset(token)

    return with_retries
