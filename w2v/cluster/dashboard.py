"""A worker's or trial's epoch, loss and speed, on the job's page of the Ray dashboard and as Ray metrics."""

import time
from functools import cache

import ray
from ray.util.metrics import Gauge

from w2v.cluster import ray_internals
from w2v.training.fit import Observer, Trained
from w2v.training.plan import Plan

MEANINGS = {
    "epoch": "Epochs trained",
    "loss": "The mean loss of this worker's latest predictions",
    "tokens_per_second": "This worker's share of the tokens, over the time that they took",
}
LEAST_SECONDS, MOST_SECONDS = 2, 60
"""Between lines. The page keeps them all, so the gap grows to a tenth of the time trained."""


@cache
def _gauges() -> dict[str, Gauge]:
    return {key: Gauge(f"w2v_{key}", meaning, ("job", "trainer")) for key, meaning in MEANINGS.items()}


class Display(Observer):
    """Each line names an empty task."""

    def __init__(self, name: str, plan: Plan, epoch_tokens: int) -> None:
        self._name, self._epochs = name, plan.epochs
        self._tokens = epoch_tokens * plan.epochs / plan.workers
        self._tags = {"job": ray.get_runtime_context().get_job_id(), "trainer": name}
        self._started, self._due = time.monotonic(), 0.0

    def after_round(self, trained: Trained) -> None:
        progress, elapsed = trained.progress, time.monotonic() - self._started
        epoch, speed = progress.done * self._epochs, progress.done * self._tokens / progress.seconds
        for gauge, value in zip(_gauges().values(), (epoch, trained.loss, speed), strict=True):
            gauge.set(value, self._tags)
        if elapsed >= self._due or progress.done == 1:
            self._due = elapsed + min(max(LEAST_SECONDS, elapsed / 10), MOST_SECONDS)
            figures = f"epoch {epoch:.1f}/{self._epochs}, loss {trained.loss:.3f}, {speed:,.0f} tokens/s"
            ray_internals.empty_task(f"{self._name}: {figures}")
