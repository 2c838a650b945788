"""Retries for the Hub's passing failures, and the errors for the rest.

The Hub's client retries its reads and listings of files. It does not retry its other questions, such as those
with which a file is opened. Only those are retried here, so that the waits of the two never multiply.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import httpx2
from huggingface_hub.utils import parse_ratelimit_headers

from w2v.errors import CorpusError

PAUSES = (1, 2, 4, 8, 8)
"""The seconds before each further attempt, unless the Hub names a time. They are the client's own."""
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)

T = TypeVar("T")


def patient_stream(start: Callable[[], Iterator[T]], what: str) -> Iterator[T]:
    """The items of `start()`. After a passing failure it is called again, and goes on where it was.

    Any other error of the Hub's client becomes a `CorpusError` that names `what` was read.
    """
    yielded, pauses = 0, iter(PAUSES)
    with _named(what):
        while True:
            try:
                for item in islice(start(), yielded, None):
                    yield item
                    yielded, pauses = yielded + 1, iter(PAUSES)
                return
            except Exception as error:
                failure, pause = _passing_failure(error), next(pauses, None)
                may_retry = not _was_retried(failure) if failure else _is_listed_file_missing(error)
                if pause is None or not may_retry:
                    raise
                time.sleep(_asked_pause(failure) or pause)


def patiently(call: Callable[[], T], what: str) -> T:
    """The result of `call()`, with the retries and the errors of `patient_stream`."""
    (result,) = patient_stream(lambda: iter([call()]), what)
    return result


def _passing_failure(error: BaseException | None) -> httpx2.HTTPError | None:
    """The dropped connection or the busy answer that led to this error, if one did."""
    while error is not None:
        if isinstance(error, httpx2.TransportError):
            return error
        response = getattr(error, "response", None)
        if isinstance(error, httpx2.HTTPError) and response is not None:
            return error if response.status_code in PASSING_STATUSES else None
        error = error.__cause__ or error.__context__
    return None


def _is_listed_file_missing(error: Exception) -> bool:
    """Whether `datasets` misses a file that the Hub has listed. It takes any failed request to mean that."""
    return isinstance(error, FileNotFoundError) and str(error).startswith("hf://")


def _was_retried(failure: httpx2.HTTPError) -> bool:
    """Whether the client has retried this request: a read, which is no part of the API, or a listing."""
    path = _address(failure).path
    return "/api/" not in path or "/tree/" in path


def _address(failure: httpx2.HTTPError) -> httpx2.URL:
    """The address of the request that failed. The client's own errors know it only by their response."""
    return getattr(failure, "response", failure).request.url


def _asked_pause(failure: httpx2.HTTPError | None) -> float | None:
    """The seconds that the Hub has asked to wait, if it has."""
    headers = getattr(getattr(failure, "response", None), "headers", {})
    limit = parse_ratelimit_headers(headers)
    if limit and limit.remaining == 0:
        return limit.reset_in_seconds + 1
    seconds = headers.get("Retry-After", "").strip()
    return int(seconds) if seconds.isdecimal() else None


@contextmanager
def _named(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError, httpx2.HTTPError) as error:
        if failure := _passing_failure(error):
            response = getattr(failure, "response", None)
            cause = f"status {response.status_code}" if response is not None else repr(failure)
            raise CorpusError(
                f"The Hub kept failing while {what} was read, last with {cause}. "
                "Run the command again later. The cache keeps the shards that are finished."
            ) from error
        if isinstance(error, CorpusError):
            raise
        raise CorpusError(f"Cannot read {what} from the Hub: {error}") from error
