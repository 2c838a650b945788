"""The queue of calls to MLflow. One background thread makes them in order, so that none holds up the run."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from w2v.io.addresses import masked

PATIENCE_SECONDS = 20
"""How long the store may be down before the calls that have piled up fail without being made."""


def is_outage(error: BaseException) -> bool:
    """Whether a call failed because the store is down or busy, and not because it was refused."""
    import requests
    from mlflow.exceptions import MlflowException

    if isinstance(error, MlflowException):
        return error.get_http_status_code() == 429 or error.get_http_status_code() >= 500
    return isinstance(error, requests.ConnectionError | requests.Timeout | requests.exceptions.RetryError)


class CallQueue:
    """Calls that wait for their turn. However many there are, an outage delays the last only so long."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "w2v-mlflow")
        self.failures: list[str] = []
        """The message of each call that has failed, without secrets."""
        self._outage_errors: list[Exception] = []
        self._down_since: float | None = None
        self._failed_at = 0.0

    def submit(self, call: Callable[[], Any], note_outage: bool = True) -> Future[Any]:
        """Queue a call. Its error goes into `failures` as well as into the future.

        A caller that will try again after an outage turns `note_outage` off.
        """
        queued_at = time.monotonic()

        def call_and_note_failure() -> Any:
            try:
                return self._make(call, queued_at)
            except Exception as error:
                if note_outage or not is_outage(error):
                    self.failures.append(masked(str(error)))
                raise

        return self._thread.submit(call_and_note_failure)

    def wait(self) -> None:
        """Wait until every queued call has been made, or given up."""
        self._thread.submit(lambda: None).result()

    def _make(self, call: Callable[[], Any], queued_at: float) -> Any:
        has_lasted = self._down_since is not None and self._failed_at - self._down_since >= PATIENCE_SECONDS
        if has_lasted and queued_at < self._failed_at:  # a later call tries the store again
            raise self._outage_errors[-1]
        started = time.monotonic()
        try:
            result = call()
        except Exception as error:
            # A call for a run that was never made raises that earlier error, and says nothing of the store.
            if is_outage(error) and error not in self._outage_errors:
                self._outage_errors.append(error)
                self._down_since = self._down_since or started
                self._failed_at = time.monotonic()
            raise
        self._down_since = None
        return result
