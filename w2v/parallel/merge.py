"""How the changes that K workers made to a table, each on its own, become one change.

A frequent row is nearly corrected by each worker alone, so the sum of their changes would overshoot K times.
A rare row gets a few small steps from each, and their mean would throw most of that learning away.

The curvature merge lies between the two. Near a minimum the loss is about quadratic, and a round of SGD
multiplies a row's error along an eigenvector of the curvature by e^(−a), where

    a = learning rate × updates to the row × eigenvalue

K workers side by side each remove the share 1 − e^(−a) of the error. One worker training on all their tokens
would remove 1 − e^(−Ka). So the summed change is scaled by the second over K times the first.

The kernel counts rate × updates for each row. Workers seldom share a rare row equally, so K and the count are
those of equal shares with the same sum and sum of squares. A row that one worker changed is left as it is.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from w2v.kernels.step import StepSpec, Tables
from w2v.parallel.exchange import Merge

Inputs = Callable[[torch.Tensor], torch.Tensor]
SAMPLE = 2048
"""Rows from which the curvature is estimated."""
NEGLIGIBLE = 0.1
"""A direction whose factor is within this of 1 is simply summed."""
CBOW_POOL = 3
"""CBOW's hidden vectors vary like the mean of this many unrelated rows. Related words share their contexts
and move together, so a row of W also counts this many times as steep."""


def row_uses(spec: StepSpec, counts: np.ndarray, rows: Sequence[int]) -> list[np.ndarray]:
    """For each table, the scores in which each row takes part, in the mean prediction."""
    kept = counts * spec.keep / (counts @ spec.keep)
    outputs = spec.output_uses(kept)
    uses = [kept * outputs.sum(), outputs] if len(rows) > 1 else [kept * outputs.sum() + outputs]
    return [np.pad(own, (0, size - len(own))) for own, size in zip(uses, rows, strict=True)]


def slope(spec: StepSpec) -> float:
    """The loss's mean second derivative by one score."""
    return spec.loss.curvature / spec.width if spec.loss.softmax_over_noise else spec.loss.curvature


def merge_factor(a: torch.Tensor, workers: torch.Tensor) -> torch.Tensor:
    """(1 − e^(−Ka)) / (K·(1 − e^(−a))), which falls from 1 to 1/K as a grows."""
    a = a.clamp(min=1e-12)
    return torch.expm1((-workers * a).clamp_(min=-30)) / (workers * torch.expm1(-a.clamp_(max=30)))


@dataclass(frozen=True)
class ScaledSum:
    factor: float

    def __call__(self, total: torch.Tensor, moments: torch.Tensor) -> torch.Tensor:
        return total if self.factor == 1 else total * self.factor


@dataclass(frozen=True)
class CurvatureMerge:
    """The merge for one table in one round."""

    steepness: torch.Tensor
    """[D], largest first. Times a worker's updates to a row, it is that row's `a` along each direction."""
    directions: torch.Tensor
    """[D, D]: the eigenvectors of the curvature, as columns."""

    def __call__(self, total: torch.Tensor, moments: torch.Tensor) -> torch.Tensor:
        each = (moments[1] / moments[0].clamp(min=1e-15)).clamp(min=1e-15)[:, None]
        workers = (moments[0, :, None] / each).clamp(min=1)
        # A block of rare rows needs scaling along only its first few directions, so a CPU skips the rest.
        # A GPU does them all, since counting them would make the host wait for it.
        size = 512 if total.is_cpu else 1 << 18
        for block, updates, K in zip(total.split(size), each.split(size), workers.split(size), strict=True):
            steep = len(self.steepness)
            if total.is_cpu and len(block):  # while it is small, 1 − factor is (K − 1)·a / 2
                steep = int((((K - 1) * updates).max() * self.steepness > 2 * NEGLIGIBLE).sum())
            U = self.directions[:, :steep]
            block.addmm_(block @ U * (merge_factor(updates * self.steepness[:steep], K) - 1), U.T)
        return total


class Merger:
    """Makes a round's merges for W and for V from one worker's tables."""

    def __init__(
        self,
        kind: str,
        spec: StepSpec,
        counts: np.ndarray,
        tables: Tables,
        workers: int,
        inputs: Inputs | None = None,
    ) -> None:
        """`inputs` looks words up in place of W, where they are composed."""
        self.kind, self.workers, self._tables = kind, workers, tables
        self._look_up = [inputs or tables[0].__getitem__, tables[-1].__getitem__]
        self.uses, random = row_uses(spec, counts, [len(table) for table in tables]), np.random.default_rng(0)
        pool = CBOW_POOL if spec.cbow else 1
        self._slopes = slope(spec) * pool, slope(spec)
        self._samples = [
            torch.from_numpy(random.choice(len(p), (SAMPLE, size), p=p / p.sum())).to(tables[0].device)
            for p, size in zip(self.uses, (pool, 1)[-len(tables) :], strict=True)
        ]

    def __call__(self) -> list[Merge]:
        if self.kind != "curvature":
            return [ScaledSum(1 / self.workers if self.kind == "mean" else 1)] * len(self._tables)
        merges: list[Merge] = []
        for own, other in enumerate(reversed(range(len(self._tables)))):
            # The curvature for a row of one table is the mean outer product of the other table's rows
            # that it is scored against.
            met = self._look_up[other](self._samples[other]).mean(1)
            # A diverged worker must still reach the exchange; the loop then stops all workers together.
            moment = (met.T @ met / SAMPLE).nan_to_num(0, 0, 0)
            values, vectors = torch.linalg.eigh(moment.double())
            steepness = self._slopes[own] * values.flip(0).clamp(min=0)
            merges.append(CurvatureMerge(steepness.float(), vectors.flip(1).float()))
        return merges
