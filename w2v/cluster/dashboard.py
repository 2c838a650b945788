"""The display of each worker's epoch, loss and throughput in the Ray dashboard, and as Ray metrics.

Each worker writes its figures to its own log, which the dashboard shows on that actor's page. This works on
any node of any cluster, and needs nothing but Ray's public interface.
"""

import sys
import time
from functools import cache

import ray
from ray.util.metrics import Gauge

from w2v.training.fit import Observer, Trained
from w2v.training.plan import Plan

METRICS = {
    "epoch": "Epochs trained",
    "loss": "The mean loss of this worker's latest predictions",
    "tokens_per_second": "This worker's share of the tokens, over the time that they took",
}
MIN_SECONDS, MAX_SECONDS = 2, 60
"""The bounds on the time between two lines. The log keeps every line, so the gap grows with the run."""


@cache
def _gauge(name: str) -> Gauge:
    return Gauge(f"w2v_{name}", METRICS[name], ("job", "trainer"))


class Display(Observer):
    """An observer that shows the figures of one worker or trial."""

    def __init__(self, name: str, plan: Plan, epoch_tokens: int) -> None:
        """`name` labels the log lines and metrics. `epoch_tokens` counts one epoch over all workers."""
        self._name = name
        self._epochs = plan.epochs
        self._worker_tokens = epoch_tokens * plan.epochs / plan.workers
        self._tags = {"job": ray.get_runtime_context().get_job_id(), "trainer": name}
        self._started = time.monotonic()
        self._next_line_after = 0.0

    def after_round(self, trained: Trained) -> None:
        progress = trained.progress
        epoch = progress.done * self._epochs
        throughput = progress.done * self._worker_tokens / progress.seconds
        _gauge("epoch").set(epoch, self._tags)
        _gauge("loss").set(trained.loss, self._tags)
        _gauge("tokens_per_second").set(throughput, self._tags)

        elapsed = time.monotonic() - self._started
        if elapsed >= self._next_line_after or progress.done == 1:
            self._next_line_after = elapsed + min(max(MIN_SECONDS, elapsed / 10), MAX_SECONDS)
            figures = f"epoch {epoch:.1f}/{self._epochs}, loss {trained.loss:.3f}, {throughput:,.0f} tokens/s"
            # An actor's page opens on stderr. Ray Train would divert a `print` to its own logger.
            sys.stderr.write(f"{self._name}: {figures}\n")
