"""The thread on which the exchange runs beside training. On a GPU it has a stream of its own."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

T = TypeVar("T")


def finish_queued_work(device: torch.device) -> None:
    """Wait for what the calling thread has queued on a GPU. Other streams keep running."""
    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()


class Background:
    """One background thread, which runs the submitted functions in order on `device`."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._thread = ThreadPoolExecutor(1, "w2v-exchange", initializer=self._choose_stream)

    def submit(self, work: Callable[[], T]) -> Future[T]:
        """Run `work` in the thread, and return a future for its result.

        On a GPU, this first waits for the caller's stream. The future is done only when the GPU has finished
        what `work` queued.
        """

        def complete() -> T:
            result = work()
            finish_queued_work(self._device)
            return result

        finish_queued_work(self._device)
        return self._thread.submit(complete)

    def _choose_stream(self) -> None:
        # A new thread starts on GPU 0, where it would open a context, and on the stream that trains.
        if self._device.type == "cuda":
            torch.cuda.set_device(self._device)
            torch.cuda.set_stream(torch.cuda.Stream(self._device))
