"""The training loop that every worker runs."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
import torch.distributed as dist

from w2v.config.settings import Settings
from w2v.errors import DivergedError
from w2v.parallel.exchange import Traffic
from w2v.training.engine import Engine, Worker
from w2v.training.plan import Plan, Round
from w2v.training.progress import Progress

CURVE_POINTS = 1000
GPU_READ_SECONDS = 0.5
"""Reading the loss makes the host wait for the device, so a lone GPU's is read only this often."""


def run_rounds(
    engine: Engine,
    settings: Settings,
    plan: Plan,
    worker: Worker,
    rounds: Iterable[np.ndarray],
    progress: Progress,
    wishes: Callable[[Round], tuple[bool, bool]],
) -> Iterator[tuple[bool, bool, float]]:
    """Train on this worker's `rounds` of tokens, from `progress.rounds` on.

    `wishes` says whether this worker wants to stop after a round, and whether to save it. Whenever `progress`
    is up to date, this yields whether the round is the last and is to be saved, on which all workers
    agree, and this worker's own mean loss.
    """
    later = iter(rounds)
    first = list(itertools.islice(later, 1))  # the clock starts once every worker has tokens
    _sum_over_workers(torch.zeros(1, device=worker.device), worker)
    meter = _ProgressMeter(progress, engine.traffic, worker)
    for index, tokens in zip(range(progress.rounds, len(plan)), itertools.chain(first, later), strict=True):
        round_ = plan[index]
        seed = plan.round_seed(index, worker.rank)
        meter.unread += engine.train_round(tokens, round_, plan.rates(index, settings.lr), seed)
        if not (round_.ends_epoch or meter.due()):
            continue
        own_loss = float(meter.unread[0] / meter.unread[1].clamp(min=1))
        stop, save, loss = meter.read(round_, wishes(round_))
        last = stop or index + 1 == len(plan)
        _check(settings, engine, loss, last)
        yield last, save or last, own_loss
        if last:
            return


class _ProgressMeter:
    """Brings every worker's losses and traffic into `Progress`."""

    def __init__(self, progress: Progress, traffic: Traffic, worker: Worker) -> None:
        self.progress, self.traffic, self.worker = progress, traffic, worker
        self.unread = torch.zeros(2, dtype=torch.float64, device=worker.device)
        self._since_point = np.zeros(2)
        self._counted, self._read_at = replace(traffic), time.perf_counter()

    def due(self) -> bool:
        lone_gpu = self.worker.workers == 1 and self.worker.device.type != "cpu"
        return not lone_gpu or time.perf_counter() - self._read_at > GPU_READ_SECONDS

    def read(self, round_: Round, wishes: tuple[bool, bool]) -> tuple[bool, bool, float]:
        """Whether any worker wants to stop, or to save, and the mean loss since the last reading."""
        progress, new, old = self.progress, self.traffic, self._counted
        own = torch.cat(
            [self.unread, self.unread.new_tensor([new.rows - old.rows, new.bytes - old.bytes, *wishes])]
        )
        loss, predictions, rows, size, stops, saves = _sum_over_workers(own, self.worker).tolist()
        self.unread.zero_()
        now = time.perf_counter()
        progress.rounds, progress.done = round_.index + 1, round_.done[1]
        progress.seconds += now - self._read_at
        progress.exchange_seconds += new.seconds - old.seconds
        progress.rows_sent += int(rows)
        progress.bytes_sent += int(size)
        self._counted, self._read_at = replace(new), now

        if len(progress.epoch_totals) == round_.epoch:
            progress.epoch_totals.append([0.0, 0.0])
        progress.epoch_totals[-1][0] += loss
        progress.epoch_totals[-1][1] += predictions
        self._since_point += loss, predictions
        gap = progress.done - (progress.points[-1][0] if progress.points else -1)
        if self._since_point[1] and (gap * CURVE_POINTS >= 1 or progress.done == 1):
            progress.points.append(
                [progress.done, progress.seconds, self._since_point[0] / self._since_point[1]]
            )
            self._since_point[:] = 0
        return stops > 0, saves > 0, loss / max(predictions, 1)


def _sum_over_workers(values: torch.Tensor, worker: Worker) -> torch.Tensor:
    if worker.workers > 1:
        dist.all_reduce(values)
    return values


def _check(settings: Settings, engine: Engine, loss: float, last: bool) -> None:
    """Every worker sees the same loss and tables here, so they all raise together."""
    # Untrained, a prediction loses log 2 for each noise word, or about log N (under 21).
    exploded = not loss < 20 * (21 + settings.loss.negatives)
    if last and not exploded:  # the last steps are in no loss yet
        exploded = not all(-1e6 < low <= high < 1e6 for low, high in _table_ranges(engine))
    if exploded:
        advice = " or use train.merge=curvature" if settings.train.merge == "sum" else ""
        raise DivergedError(
            f"Training diverged at train.lr={settings.lr:g} (mean loss {loss:.3g}). Lower train.lr{advice}."
        )


def _table_ranges(engine: Engine) -> list[tuple[torch.Tensor, torch.Tensor]]:
    return [(table.amin(), table.amax()) for name, table in engine.state().items() if name in ("W", "V")]
