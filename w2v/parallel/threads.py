"""The working set of a CPU thread: its own copy of the most frequent rows.

Nearly every window writes some of those rows. If they were shared, their cache lines would keep moving
between cores. The copies are merged after each call, as the tables of workers are. Rarer rows stay shared.
"""

import numpy as np
import torch

from w2v.kernels.cpu.step import CpuStep
from w2v.kernels.step import Step, Tables
from w2v.parallel.merge import Merger

PRIVATE_ROWS = 2048
STEADY = 4
"""After this many calls the curvature changes slowly, and is estimated only once in as many."""
LEAST_TOKENS = 1 << 19
"""For each thread. In a shorter call the merge would cost more than the copies save."""


class WorkingSets(Step):
    """A `Step` around one whose tables end in `private` spare rows for each thread."""

    def __init__(self, step: CpuStep, whole: Tables, private: int, threads: int, merger: Merger) -> None:
        self._step, self._whole, self._merger = step, whole, merger
        self._private, self._threads = private, threads
        self.updates = step.updates[0][: -threads * private], step.updates[1][: -threads * private]
        self.lr_factors = step.lr_factors
        self._shares = torch.from_numpy(np.stack([uses[:private] for uses in merger.uses])).float()
        self._calls = 0

    def __call__(self, tokens: np.ndarray, lr_range: tuple[float, float], seed: int) -> torch.Tensor:
        if len(tokens) < self._threads * LEAST_TOKENS:
            return self._step(tokens, lr_range, seed)
        tables = list(map(self._split, self._whole))
        for shared, copies in tables:
            copies[:] = shared
        totals = self._step(tokens, lr_range, seed, self._private)
        for shared, copies in tables:  # the curvature is taken where the first thread ended
            copies -= shared
            shared += copies[0]
        if self._calls < STEADY or self._calls % STEADY == 0:
            self._merges = self._merger()
        self._calls += 1
        # Threads take chunks in turn, so a row's updates are spread among them as all predictions are.
        each = torch.tensor(self._step.predictions) * sum(lr_range) / 2
        shares = self._shares * (
            self.lr_factors[: self._private, : len(tables)].T if len(self.lr_factors) else 1
        )
        for (shared, changes), share, merge in zip(tables, shares, self._merges, strict=True):
            moments = torch.stack([share * each.sum(), share**2 * each.square().sum()])
            shared += merge(changes.sum(0), moments) - changes[0]
        for total, updates in (
            self._split(counts) for counts in self._step.updates[: len(tables)] if len(counts)
        ):
            total += updates.sum(0)
            updates.zero_()
        return totals

    def _split(self, table: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The frequent rows, and the threads' copies of them."""
        copies = table[-self._threads * self._private :]
        return table[: self._private], copies.unflatten(0, (self._threads, self._private))
