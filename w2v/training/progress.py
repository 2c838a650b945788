"""How far a run has come. It is part of each checkpoint, and is what the driver watches."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from tqdm import tqdm

    from w2v.io.terminal import Terminal


@dataclass
class Progress:
    rounds: int = 0
    """The number of finished rounds."""
    done: float = 0.0
    """The share of the run that is trained."""
    seconds: float = 0.0
    """The time spent in the training loop, added up over the restarts of the run."""
    exchange_seconds: float = 0.0
    """The part of `seconds` in which the exchange held up the first worker."""
    rows_sent: int = 0
    bytes_sent: int = 0
    """The rows and the bytes that all workers together have sent."""
    epoch_totals: list[list[float]] = field(default_factory=list)
    """For each epoch begun, the summed loss and the number of predictions."""
    points: list[list[float]] = field(default_factory=list)
    """The points of the curves, each as [done, seconds, mean loss since the point before]."""
    scores: list[float] = field(default_factory=list)
    """In a trial of a search, the objective's value at each milestone that the trial has passed."""
    strategy: str | None = None
    """The strategy that gave the last of `scores`."""
    curve: list[dict[str, Any]] = field(default_factory=list)
    """The scores that `evaluation.every` asks for. Each entry has an `epoch`, `seconds` and `scores`."""
    paused_seconds: float = 0.0
    """The time spent on scoring between rounds, which `seconds` leaves out."""

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Count the block's time as no part of training."""
        started = time.perf_counter()
        yield
        self.paused_seconds += time.perf_counter() - started

    @property
    def epoch_losses(self) -> list[float]:
        """The mean loss of a prediction in each epoch."""
        return [loss / max(predictions, 1) for loss, predictions in self.epoch_totals]

    def history(self, epochs: int, tokens: int) -> dict[str, list[float]]:
        """The `epoch`, `loss` and `tokens_per_second` at each of `points`.

        `epochs` is the length of the run, and `tokens` is the number of tokens in the corpus.
        """
        throughputs = []
        for (done_before, seconds_before, _), (done, seconds, _) in pairwise([[0.0, 0.0, 0.0], *self.points]):
            throughputs.append((done - done_before) * epochs * tokens / max(seconds - seconds_before, 1e-9))
        return {
            "epoch": [done * epochs for done, _, _ in self.points],
            "loss": [loss for _, _, loss in self.points],
            "tokens_per_second": throughputs,
        }


def lines_of(curve: Sequence[dict[str, Any]]) -> dict[str, dict[str, list[tuple[float, float]]]]:
    """The points of `Progress.curve` as (epoch, score), by the name of the score and then by scorer."""
    lines: dict[str, dict[str, list[tuple[float, float]]]] = {}
    for point in curve:
        for scorer, scores in point["scores"].items():
            for name, value in scores.items():
                if value is not None:
                    lines.setdefault(name, {}).setdefault(scorer, []).append((point["epoch"], value))
    return lines


class TrainingBar:
    """The progress bar of a run of `epochs` over a corpus of `tokens`. It appears after the first round."""

    FORMAT = "{bar:20} epoch {n:.1f}/{total}{postfix}, {remaining} left"

    def __init__(self, terminal: Terminal, epochs: int, tokens: int) -> None:
        self._terminal, self._epochs, self._tokens = terminal, epochs, tokens
        self._bar: tqdm | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def show(self, progress: Progress) -> None:
        """Draw the bar at this progress, with the throughput and the latest loss."""
        epoch = progress.done * self._epochs
        figures = f"{epoch * self._tokens / progress.seconds:,.0f} tokens/s"
        if progress.points:
            figures += f", loss {progress.points[-1][2]:.4f}"
        # tqdm has no estimate if the whole run was shorter than its interval between two drawings.
        bar_format = self.FORMAT.replace("{remaining}", "00:00") if progress.done == 1 else self.FORMAT
        if self._bar is None:
            self._bar = self._terminal.bar(
                bar_format, self._epochs, leave=True, initial=epoch, postfix=figures
            )
            return
        if epoch == self._bar.n:  # workers report their last round once more when they have saved it
            return
        self._bar.bar_format = bar_format
        self._bar.set_postfix_str(figures, refresh=False)
        self._bar.n = epoch
        if not self._bar.update(0) and progress.done == 1:  # the end is shown even if it is not yet time to
            self._bar.refresh()
