"""The training loop that every worker runs."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from w2v.config.settings import Settings
from w2v.errors import DivergedError
from w2v.parallel.exchange import Traffic, sum_over_workers
from w2v.training.engine import Engine, Worker
from w2v.training.plan import Plan, Round
from w2v.training.progress import Progress

CURVE_POINTS = 1000
"""The most points in a run's loss curve."""
GPU_READ_SECONDS = 0.5
"""Reading the loss makes the host wait for the GPU, so a lone GPU's loss is read only this often."""


class Wishes(NamedTuple):
    """What a worker wants after a round. A wish of any one worker holds for all."""

    stop: bool
    save: bool


class Reading(NamedTuple):
    """A moment at which `Progress` is up to date. All workers agree on `is_last` and `save`."""

    is_last: bool
    save: bool
    worker_loss: float
    """This worker's mean loss since the last reading."""


def run_rounds(
    engine: Engine,
    settings: Settings,
    plan: Plan,
    worker: Worker,
    rounds: Iterable[np.ndarray],
    progress: Progress,
    wishes: Callable[[Round], Wishes],
) -> Iterator[Reading]:
    """Train on this worker's `rounds` of tokens, from round `progress.rounds` on, and update `progress`.

    This yields after each round, or less often on a lone GPU. It raises `DivergedError` if training diverges.
    """
    # The clock starts once every worker has its first tokens.
    later_rounds = iter(rounds)
    first_round = list(itertools.islice(later_rounds, 1))
    _sum_over_workers(torch.zeros(1, device=worker.device), worker)
    meter = _ProgressMeter(progress, engine.traffic, worker)

    indices = range(progress.rounds, len(plan))
    for index, tokens in zip(indices, itertools.chain(first_round, later_rounds), strict=True):
        round_ = plan[index]
        seed = plan.round_seed(index, worker.rank)
        meter.unread += engine.train_round(tokens, round_, plan.lr_range(index, settings.lr), seed)
        if not (round_.ends_epoch or meter.due()):
            continue
        worker_loss = float(meter.unread[0] / meter.unread[1].clamp(min=1))
        agreed, loss = meter.read(round_, wishes(round_))
        is_last = agreed.stop or index + 1 == len(plan)
        _check_divergence(settings, engine, loss, is_last)
        yield Reading(is_last, agreed.save or is_last, worker_loss)
        if is_last:
            return


class _ProgressMeter:
    """Adds up all workers' losses and traffic in `Progress`."""

    def __init__(self, progress: Progress, traffic: Traffic, worker: Worker) -> None:
        self.progress, self.traffic, self.worker = progress, traffic, worker
        self.unread = torch.zeros(2, dtype=torch.float64, device=worker.device)
        """This worker's summed loss and number of predictions since the last reading."""
        self._since_point = np.zeros(2)
        """The same two sums over all workers, since the last point of the loss curve."""
        self._traffic_read = replace(traffic)
        self._read_at = time.perf_counter()
        self._paused_read = progress.paused_seconds

    def due(self) -> bool:
        lone_gpu = self.worker.workers == 1 and self.worker.device.type != "cpu"
        return not lone_gpu or time.perf_counter() - self._read_at > GPU_READ_SECONDS

    def read(self, round_: Round, wishes: Wishes) -> tuple[Wishes, float]:
        """Update `progress`. Returns what any worker wishes, and all workers' mean loss since last time."""
        progress, traffic, before = self.progress, self.traffic, self._traffic_read
        # One collective carries everything.
        counters = self.unread.new_tensor([traffic.rows - before.rows, traffic.bytes - before.bytes, *wishes])
        sums = _sum_over_workers(torch.cat([self.unread, counters]), self.worker)
        loss, predictions, rows_sent, bytes_sent, stops, saves = sums.tolist()
        self.unread.zero_()

        now = time.perf_counter()
        progress.rounds = round_.index + 1
        progress.done = round_.done[1]
        progress.seconds += now - self._read_at - (progress.paused_seconds - self._paused_read)
        progress.exchange_seconds += traffic.seconds - before.seconds
        progress.rows_sent += int(rows_sent)
        progress.bytes_sent += int(bytes_sent)
        self._traffic_read = replace(traffic)
        self._read_at = now
        self._paused_read = progress.paused_seconds
        self._record_loss(round_.epoch, loss, predictions)
        return Wishes(stops > 0, saves > 0), loss / max(predictions, 1)

    def _record_loss(self, epoch: int, loss: float, predictions: float) -> None:
        """Add to the epoch's totals, and to the loss curve if its next point is due."""
        progress = self.progress
        if len(progress.epoch_totals) == epoch:
            progress.epoch_totals.append([0.0, 0.0])
        progress.epoch_totals[-1][0] += loss
        progress.epoch_totals[-1][1] += predictions

        self._since_point += loss, predictions
        point_loss, point_predictions = self._since_point
        last_point_at = progress.points[-1][0] if progress.points else -1
        is_due = (progress.done - last_point_at) * CURVE_POINTS >= 1 or progress.done == 1
        if is_due and point_predictions:
            progress.points.append([progress.done, progress.seconds, point_loss / point_predictions])
            self._since_point[:] = 0


def _sum_over_workers(values: torch.Tensor, worker: Worker) -> torch.Tensor:
    return sum_over_workers(values) if worker.workers > 1 else values


def has_exploded(settings: Settings, loss: float) -> bool:
    """Whether a mean loss shows that training has diverged."""
    # Untrained, a prediction loses log 2 for each noise word, or about log N, which is under 21.
    # The test is negated so that it also catches NaN.
    return not loss < 20 * (21 + settings.loss.negatives)


def _check_divergence(settings: Settings, engine: Engine, loss: float, is_last: bool) -> None:
    """Raise if training has diverged. Every worker sees the same loss and tables, so all raise together."""
    exploded = has_exploded(settings, loss)
    if is_last and not exploded:  # the last steps are in no loss yet
        exploded = not all(-1e6 < low <= high < 1e6 for low, high in _table_ranges(engine))
    if exploded:
        advice = " or use train.merge=curvature" if settings.train.merge == "sum" else ""
        raise DivergedError(
            f"Training diverged at train.lr={settings.lr:g} (mean loss {loss:.3g}). Lower train.lr{advice}."
        )


def _table_ranges(engine: Engine) -> list[tuple[torch.Tensor, torch.Tensor]]:
    return [(table.amin(), table.amax()) for name, table in engine.state().items() if name in ("W", "V")]
