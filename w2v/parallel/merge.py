"""How the changes that K workers made to a table, each on its own, become one change.

A frequent row is nearly corrected by each worker alone, so the sum of their changes would overshoot K times.
A rare row gets a few small steps from each, and their mean would throw most of that learning away.

The curvature merge lies between the two. Near a minimum the loss is about quadratic, and a round of SGD
multiplies a row's error along an eigenvector of the curvature by e^(−a), where

    a = learning rate × updates to the row × eigenvalue

K workers side by side each remove the share 1 − e^(−a) of the error. One worker training on all their tokens
would remove 1 − e^(−Ka). So the summed change is scaled by the second over K times the first.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from w2v.kernels.step import Pair, StepSpec

SLOPE = 0.1
"""The sigmoid's mean slope over training pairs, a factor of the curvature. It is an estimate, and erring low
is worse: at 0.03 the merged steps of 32 workers overshoot."""
SAMPLE = 4096
"""Rows from which the curvature is estimated."""
NEGLIGIBLE = 0.1
"""A direction whose factor is within this of 1 is simply summed."""
CBOW_POOL = 3
"""CBOW's hidden vectors vary like the mean of this many unrelated rows."""


def update_rates(spec: StepSpec, counts: np.ndarray, rows: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The expected pair updates to each row of W, and of V, per token of the corpus."""
    kept = counts / counts.sum() * spec.keep

    def by_row(values: np.ndarray, table: int) -> np.ndarray:
        return np.pad(values, (0, rows[table] - len(values)))

    inputs = by_row(kept, 0) * (1 + spec.negatives)
    outputs = by_row(kept, 1) + spec.negatives * by_row(spec.noise, 1) * kept.sum()
    pairs = spec.window + 1
    if not spec.cbow:
        return inputs * pairs, outputs * pairs
    # A word is in `pairs` contexts and weighs 1 / `pairs` in each mean, which cancels. The exact gradient
    # divides by `pairs` once more. Related words share contexts and move together, hence CBOW_POOL.
    return inputs * CBOW_POOL / (pairs if spec.exact_cbow else 1), outputs


def merge_factor(a: torch.Tensor, workers: int) -> torch.Tensor:
    """(1 − e^(−Ka)) / (K·(1 − e^(−a))), which falls from 1 to 1/K as a grows."""
    a = a.clamp(1e-12, 50 / workers + 10)
    return torch.expm1(-workers * a) / (workers * torch.expm1(-a))


@dataclass(frozen=True)
class ScaledSum:
    factor: float

    def __call__(self, rows: torch.Tensor, total: torch.Tensor) -> torch.Tensor:
        return total if self.factor == 1 else total * self.factor


@dataclass(frozen=True)
class CurvatureMerge:
    """The merge for one table in one round."""

    workers: int
    rates: torch.Tensor
    """[rows]: each row's updates per token of the corpus."""
    steepness: torch.Tensor
    """[D], largest first. Times a row's entry in `rates`, it is that row's `a` along each direction."""
    directions: torch.Tensor
    """[D, D]: the eigenvectors of the curvature, as columns."""

    def __call__(self, rows: torch.Tensor, total: torch.Tensor) -> torch.Tensor:
        # A block of rare rows needs scaling along only its first few directions, so a CPU skips the rest.
        # A GPU does them all, since counting them would make the host wait for it.
        on_cpu = total.device.type == "cpu"
        size = 1024 if on_cpu else 1 << 18
        for rates, block in zip(self.rates[rows].split(size), total.split(size), strict=True):
            steep = len(self.steepness)
            if on_cpu and len(rates):
                steep = int((merge_factor(rates.max() * self.steepness, self.workers) < 1 - NEGLIGIBLE).sum())
            U = self.directions[:, :steep]
            excess = 1 - merge_factor(rates[:, None] * self.steepness[:steep], self.workers)
            block.addmm_(block @ U * excess, U.T, alpha=-1)
        return total


class Merger:
    """Makes each round's merges for W and for V from one worker's tables."""

    def __init__(self, kind: str, spec: StepSpec, counts: np.ndarray, tables: Pair, workers: int) -> None:
        self.kind, self.workers, self._tables, device = kind, workers, tables, tables[0].device
        rates = update_rates(spec, counts, [len(table) for table in tables])
        self._rates = [torch.from_numpy(rate).float().to(device) for rate in rates]
        random = np.random.default_rng(0)
        pools = (CBOW_POOL if spec.cbow else 1, 1)
        self._samples = [
            torch.from_numpy(random.choice(len(rate), (SAMPLE, pool), p=rate / rate.sum())).to(device)
            for rate, pool in zip(rates, pools, strict=True)
        ]

    def __call__(self, rate: float, tokens: float) -> list[ScaledSum | CurvatureMerge]:
        """For a round in which each worker trained `tokens` tokens at a mean `rate`."""
        if self.kind != "curvature":
            return [ScaledSum(1 / self.workers if self.kind == "mean" else 1)] * 2
        merges: list[ScaledSum | CurvatureMerge] = []
        for own, other in ((0, 1), (1, 0)):
            # The curvature for a row of one table is the mean outer product of the other table's rows
            # that it is scored against.
            met = self._tables[other][self._samples[other]].mean(1)
            # A diverged worker must still reach the exchange; the loop then stops all workers together.
            moment = (met.T @ met / SAMPLE).nan_to_num(0, 0, 0)
            values, vectors = torch.linalg.eigh(moment.double())
            steepness = (SLOPE * rate * tokens * values.flip(0).clamp(min=0)).float()
            merges.append(CurvatureMerge(self.workers, self._rates[own], steepness, vectors.flip(1).float()))
        return merges
