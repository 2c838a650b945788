"""The working set of a CPU thread: its own copy of the most frequent rows.

Nearly every window writes some of those rows. If they were shared, their cache lines would keep moving
between cores. The copies are merged after each call, as the tables of workers are. Rarer rows stay shared.
"""

import numpy as np
import torch

from w2v.kernels.cpu.step import CpuStep
from w2v.kernels.step import Pair, Step, Tables
from w2v.parallel import passes
from w2v.parallel.merge import Merger
from w2v.tables.allocation import padded

LEAST_ROWS = 2048
"""The fewest rows of each table in a working set."""
ROWS_OF_ALL_THREADS = 16384
"""A few threads share out this many rows. More would push each other out of the last-level cache."""
TOKENS_A_ROW = 256
"""Past `LEAST_ROWS`, a call merges one more row for this many of a thread's tokens."""
LEAST_TOKENS = 1 << 17
"""The fewest tokens per thread for which a call uses working sets. The merge then takes 7% of the time."""
GROWTH = 1.125
"""The curvature changes ever more slowly. It is estimated anew once the calls have grown by this factor."""


def most_private_rows(threads: int) -> int:
    """The rows of each table that a thread needs room for."""
    return max(LEAST_ROWS, ROWS_OF_ALL_THREADS // threads)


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
        self._pool = merger.threads
        spare_rows = threads * private_rows
        self.updates = step.updates[0][:-spare_rows], step.updates[1][:-spare_rows]
        self.lr_factors = step.lr_factors
        self._shares = torch.from_numpy(np.stack([uses[:private_rows] for uses in merger.uses])).float()
        self._calls = self._calls_at_estimate = 0

    def __call__(self, tokens: np.ndarray, lr_range: tuple[float, float], seed: int) -> torch.Tensor:
        if len(tokens) < self._threads * LEAST_TOKENS:
            return self._step(tokens, lr_range, seed)
        rows = min(self._private_rows, max(LEAST_ROWS, len(tokens) // self._threads // TOKENS_A_ROW))
        tables = [self._split(table, rows) for table in self._tables_with_copies]
        arrays = [self._arrays(table, rows) for table in self._tables_with_copies]
        for shared, copies in arrays:
            self._pool.run(passes.copy_out, *shared.shape, shared, copies)
        totals = self._step(tokens, lr_range, seed, rows)
        self._calls += 1
        if self._calls >= GROWTH * self._calls_at_estimate:
            self._estimate_curvature(tables)
            self._calls_at_estimate = self._calls
        moments = self._moments(rows, lr_range).numpy()
        for table, (shared, copies) in enumerate(arrays):
            merge = self._merges[table].for_passes(tables[table][0].shape[1])
            self._pool.run(passes.merge_copies, *shared.shape, shared, copies, moments[table], merge)
        self._collect_updates(rows)
        return totals

    def _estimate_curvature(self, tables: list[Pair]) -> None:
        """Build the merges from the tables as the first thread has trained them."""
        before = [shared.clone() for shared, _ in tables]
        for shared, copies in tables:
            shared.copy_(copies[0])
        self._merges = self._merger()
        for (shared, _), values in zip(tables, before, strict=True):
            shared.copy_(values)

    def _moments(self, rows: int, lr_range: tuple[float, float]) -> torch.Tensor:
        """The sum of the threads' updates to each row, and the sum of their squares, as [tables, 2, rows]."""
        # The threads' chunks interleave, so a row's updates are spread among them as all predictions are.
        thread_updates = torch.tensor(self._step.predictions) * sum(lr_range) / 2
        shares = self._shares[:, :rows]
        if len(self.lr_factors):
            shares = shares * self.lr_factors[:rows, : len(shares)].T
        return torch.stack([shares * thread_updates.sum(), shares**2 * thread_updates.square().sum()], 1)

    def _collect_updates(self, rows: int) -> None:
        """Move the updates that were counted on the copies to the shared rows."""
        for updates in self._step.updates[: len(self._tables_with_copies)]:
            if len(updates):
                shared, copies = self._split(updates, rows)
                shared += copies.sum(0)
                copies.zero_()

    def _split(self, table: torch.Tensor, rows: int) -> Pair:
        """Views of a table's first rows, and of the threads' copies of them as [threads, rows, ...]."""
        copies = table[-self._threads * rows :]
        return table[:rows], copies.unflatten(0, (self._threads, rows))

    def _arrays(self, table: torch.Tensor, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """The views of `_split` for the compiled passes, with each row's padding."""
        shared, copies = self._split(torch.from_numpy(padded(table)), rows)
        return shared.numpy(), copies.numpy()
