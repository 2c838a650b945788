"""Storage that fails for a moment, as an object store or a network disk does."""

import errno
import functools
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

PAUSES = (0.2, 1, 2, 4, 8, 15, 30)
"""Seconds before each further try."""
_PASSING = (None, errno.EIO, errno.ESTALE, errno.EAGAIN, errno.ETIMEDOUT, errno.ECONNRESET)
"""An object store's errors have no number. A full disk or a missing file is not waited for."""
P = ParamSpec("P")
T = TypeVar("T")


def retried(action: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(action)
    def trying(*args: P.args, **kwargs: P.kwargs) -> T:
        for pause in PAUSES:
            try:
                return action(*args, **kwargs)
            except OSError as error:
                if error.errno not in _PASSING or isinstance(error, FileNotFoundError):
                    raise
            time.sleep(pause)
        return action(*args, **kwargs)

    return trying
