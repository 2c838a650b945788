"""The working set of a CPU thread: its own copy of the most frequent rows.

Nearly every window writes some of those rows. If they were shared, their cache lines would keep moving
between cores. The copies are merged after each call, as the tables of workers are. Rarer rows stay shared.
"""

import numpy as np
import torch

from w2v.kernels.cpu.step import CpuStep
from w2v.kernels.step import Pair, Step, Tables
from w2v.parallel.merge import Merger

PRIVATE_ROWS = 2048
"""The number of rows of each table in a working set."""
STEADY = 4
"""After this many calls the curvature changes slowly, so it is estimated only once in this many."""
LEAST_TOKENS = 1 << 19
"""The fewest tokens per thread for which a call uses working sets. Below it the merge costs more than they
save."""


class WorkingSets(Step):
    """Wraps a `CpuStep` whose tables end in `private_rows` spare rows for each thread.

    A call copies the frequent rows there, trains, and merges the copies back. With fewer than `LEAST_TOKENS`
    tokens per thread, it trains the shared rows directly.

    `tables_with_copies` are the tables that `step` trains. `merger` reads them without their spare rows.
    """

    def __init__(
        self, step: CpuStep, tables_with_copies: Tables, private_rows: int, threads: int, merger: Merger
    ) -> None:
        self._step = step
        self._tables_with_copies = tables_with_copies
        self._merger = merger
        self._private_rows = private_rows
        self._threads = threads
        spare_rows = threads * private_rows
        self.updates = step.updates[0][:-spare_rows], step.updates[1][:-spare_rows]
        self.lr_factors = step.lr_factors
        self._shares = torch.from_numpy(np.stack([uses[:private_rows] for uses in merger.uses])).float()
        self._calls = 0

    def __call__(self, tokens: np.ndarray, lr_range: tuple[float, float], seed: int) -> torch.Tensor:
        if len(tokens) < self._threads * LEAST_TOKENS:
            return self._step(tokens, lr_range, seed)
        tables = list(map(self._split, self._tables_with_copies))
        for shared, copies in tables:
            copies[:] = shared
        totals = self._step(tokens, lr_range, seed, self._private_rows)
        self._merge_copies(tables, lr_range)
        self._collect_updates()
        return totals

    def _merge_copies(self, tables: list[Pair], lr_range: tuple[float, float]) -> None:
        """Merge the threads' changes into the shared rows. `tables` holds the results of `_split`."""
        # Turn the copies into changes. The first thread's is applied now, to estimate the curvature there.
        for shared, copies in tables:
            copies -= shared
            shared += copies[0]
        if self._calls < STEADY or self._calls % STEADY == 0:
            self._merges = self._merger()
        self._calls += 1
        # The threads' chunks interleave, so a row's updates are spread among them as all predictions are.
        thread_updates = torch.tensor(self._step.predictions) * sum(lr_range) / 2
        shares = self._shares
        if len(self.lr_factors):
            shares = shares * self.lr_factors[: self._private_rows, : len(tables)].T
        for (shared, changes), share, merge in zip(tables, shares, self._merges, strict=True):
            moments = torch.stack([share * thread_updates.sum(), share**2 * thread_updates.square().sum()])
            shared += merge(changes.sum(0), moments) - changes[0]

    def _collect_updates(self) -> None:
        """Move the updates that were counted on the copies to the shared rows."""
        for updates in self._step.updates[: len(self._tables_with_copies)]:
            if len(updates):
                shared, copies = self._split(updates)
                shared += copies.sum(0)
                copies.zero_()

    def _split(self, table: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Views of a table's frequent rows, and of the threads' copies of them as [threads, rows, ...]."""
        copies = table[-self._threads * self._private_rows :]
        return table[: self._private_rows], copies.unflatten(0, (self._threads, self._private_rows))
