"""How the changes that K workers made to a table, each on its own, become one change.

A frequent row is nearly corrected by each worker alone, so the sum of their changes would overshoot K times.
A rare row gets a few small steps from each, and their mean would throw most of that learning away.

The curvature merge lies between the two. Near a minimum the loss is about quadratic, and a round of SGD
multiplies a row's error along an eigenvector of the curvature by e^(−a), where

    a = learning rate × updates to the row × eigenvalue

K workers side by side each remove the share 1 − e^(−a) of the error. One worker training on all their tokens
would remove 1 − e^(−Ka). So the summed change is scaled by the second over K times the first.

The kernel counts learning rate × updates for each row. Workers seldom train a rare row equally, so the
formula takes the K and the count of equal shares that have the same sum and the same sum of squares. A row
that only one worker changed is thereby left as it is.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import torch
from torch.nn.functional import pad

from w2v.kernels.step import StepSpec, Tables
from w2v.parallel.passes import DIRECTIONS_AT_ONCE, Scaling, Threads

Inputs = Callable[[torch.Tensor], torch.Tensor]
"""A function from word ids to their input vectors."""
SAMPLE = 2048
"""The number of rows from which the curvature is estimated."""
NEGLIGIBLE = 0.1
"""On a CPU, a direction whose factor is within this of 1 is simply summed. A rare row has few others."""
BLOCK_ROWS = 1 << 16
"""The rows that torch merges at once."""
CBOW_POOL = 3
"""CBOW's hidden vectors vary like the mean of this many unrelated rows. Related words share their contexts
and move together, so a row of W also counts this many times as steep."""


def row_uses(spec: StepSpec, counts: np.ndarray, rows: Sequence[int]) -> list[np.ndarray]:
    """For each table, the expected number of scores that each row takes part in, per prediction.

    `counts` has each word's occurrences before subsampling. `rows` is the number of rows of W, and of V
    unless the model is tied.
    """
    shares = counts * spec.keep / (counts @ spec.keep)
    output_uses = spec.output_uses(shares)
    input_uses = shares * output_uses.sum()
    is_tied = len(rows) == 1
    uses = [input_uses + output_uses] if is_tied else [input_uses, output_uses]
    return [
        np.pad(table_uses, (0, size - len(table_uses))) for table_uses, size in zip(uses, rows, strict=True)
    ]


def slope(spec: StepSpec) -> float:
    """The mean second derivative of the loss with respect to one score, which is its gradient's slope."""
    return spec.loss.curvature / spec.width if spec.loss.softmax_over_noise else spec.loss.curvature


def merge_factor(a: torch.Tensor, workers: torch.Tensor) -> torch.Tensor:
    """The factor on the summed change of K = `workers` workers: (1 − e^(−Ka)) / (K·(1 − e^(−a))).

    It falls from 1 to 1/K as `a` grows. The module's docstring defines `a`. K need not be a whole number.
    """
    a = a.clamp(min=1e-12)
    return torch.expm1((-workers * a).clamp_(min=-30)) / (workers * torch.expm1(-a.clamp_(max=30)))


@dataclass(frozen=True)
class Merge:
    """The rule that turns the workers' summed change to one table into the change to apply, in one round."""

    factor: float = 1.0
    """The factor on the whole sum. It is 1/K for the mean."""
    steepness: torch.Tensor | None = None
    """The curvature's eigenvalues, as [dim], largest first. A row's `a` is these times a worker's updates."""
    directions: torch.Tensor | None = None
    """The curvature's eigenvectors, as the rows of [dim, dim]. The sum and the mean have no curvature."""

    def __call__(self, total: torch.Tensor, moments: torch.Tensor) -> torch.Tensor:
        """Scale the summed change in place, and return it.

        `moments` is [2, rows]: the sum over the workers of a row's `Step.updates`, and that of their squares.
        """
        if self.steepness is None or self.directions is None:
            return total.mul_(self.factor)
        updates_per_worker = (moments[1] / moments[0].clamp(min=1e-15)).clamp(min=1e-15)[:, None]
        workers = (moments[0, :, None] / updates_per_worker).clamp(min=1)
        U = self.directions
        blocks = (tensor.split(BLOCK_ROWS) for tensor in (total, updates_per_worker, workers))
        for block, updates, K in zip(*blocks, strict=True):
            block.addmm_(block @ U.T * (merge_factor(updates * self.steepness, K) - 1), U)
        return total

    def for_passes(self, dim: int) -> Scaling:
        """This merge as the compiled passes take it. Its directions are padded with flat ones."""
        if self.steepness is None or self.directions is None:
            return np.zeros(0, np.float32), np.zeros((0, dim), np.float32), float(self.factor), NEGLIGIBLE
        spare = -dim % DIRECTIONS_AT_ONCE
        steepness, directions = pad(self.steepness, (0, spare)), pad(self.directions, (0, 0, 0, spare))
        return steepness.numpy(), directions.contiguous().numpy(), float(self.factor), NEGLIGIBLE


class Merger:
    """Builds each round's merges, one for each table, from one worker's current tables."""

    def __init__(
        self,
        kind: str,
        spec: StepSpec,
        counts: np.ndarray,
        tables: Tables,
        workers: int,
        threads: Threads,
        inputs: Inputs | None = None,
    ) -> None:
        """`kind` is `curvature`, `mean` or `sum`, and `counts` has each word's occurrences.

        `tables` are the live tables, which each call reads again. `workers` is the number of workers or
        threads whose changes are merged, and `threads` work the merges out. With subwords, `inputs` looks up
        the composed words in place of W.
        """
        self.kind = kind
        self.workers = workers
        self.threads = threads
        self._tables = tables
        self._look_up = [inputs or partial(tables[0].index_select, 0), partial(tables[-1].index_select, 0)]
        self.uses = row_uses(spec, counts, [len(table) for table in tables])
        pool = CBOW_POOL if spec.cbow else 1
        self._slopes = slope(spec) * pool, slope(spec)

        # A sample of W is the mean of `pool` rows. One of V, or of a tied table, is a single row.
        rows_per_sample = (pool, 1) if len(tables) == 2 else (1,)
        random = np.random.default_rng(0)
        self._samples = []
        for uses, size in zip(self.uses, rows_per_sample, strict=True):
            rows = random.choice(len(uses), (SAMPLE, size), p=uses / uses.sum())
            self._samples.append(torch.from_numpy(rows.T.copy()).to(tables[0].device))

    def __call__(self) -> list[Merge]:
        """Return the merge for W, and the one for V unless the model is tied."""
        if self.kind != "curvature":
            return [Merge(1 / self.workers if self.kind == "mean" else 1)] * len(self._tables)
        return self.threads.map(self._curvature_merge, len(self._tables))

    def _curvature_merge(self, table: int) -> Merge:
        # The curvature for a row of one table is the mean outer product of the other table's rows that it is
        # scored against.
        opposite = len(self._tables) - 1 - table
        pools = self._samples[opposite]
        sample = reduce(torch.add, map(self._look_up[opposite], pools)) / len(pools)
        # A diverged worker must still reach the exchange; the loop then stops all workers together.
        moment = (sample.T @ sample / SAMPLE).nan_to_num(0, 0, 0)
        values, vectors = torch.linalg.eigh(moment.double())
        steepness = self._slopes[table] * values.flip(0).clamp(min=0)
        return Merge(steepness=steepness.float(), directions=vectors.T.flip(0).float())
