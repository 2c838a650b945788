"""How the changes that K workers made to a table, each on its own, become one change.

Along a steep direction every worker makes the same correction, which should count once. Along a flat one
their steps should add. On a quadratic loss a round of SGD shrinks the error by e^(−a), where a is rate ×
updates × curvature, and K rounds in a row would shrink it by e^(−Ka). The curvature merge scales the summed
change to match that, for each row and each eigenvector of the curvature.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from w2v.kernels.step import StepSpec

SLOPE = 0.1
"""Stands for the mean of σ′ over training pairs. Too low is the worse error: 0.03 ruins 32 workers."""
SAMPLE = 4096
"""Rows from which the curvature is estimated."""
NEGLIGIBLE = 0.1
"""A direction whose factor is within this of 1 is simply summed."""
CBOW_POOL = 3
"""CBOW's hidden vectors vary like the mean of this many unrelated rows."""


def update_rates(spec: StepSpec, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The expected pair updates to each row of W, and of V, per token of the corpus."""
    kept = counts / counts.sum() * spec.keep
    outputs = kept + spec.negatives * spec.noise * kept.sum()
    inputs = kept * (1 + spec.negatives)
    pairs = spec.window + 1
    if not spec.cbow:
        return inputs * pairs, outputs * pairs
    # A word is in `pairs` contexts, as one part in `pairs` of each mean, and related words move with it.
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
    """[N] updates per token."""
    steepness: torch.Tensor
    """[D], falling: a per unit of `rates`, along each direction."""
    directions: torch.Tensor
    """[D, D], a direction a column."""

    def __call__(self, rows: torch.Tensor, total: torch.Tensor) -> torch.Tensor:
        # Rare rows are steep in few directions. A GPU is quicker rotating them all than asking which.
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

    def __init__(
        self, kind: str, spec: StepSpec, counts: np.ndarray, workers: int, device: torch.device
    ) -> None:
        self.kind, self.workers = kind, workers
        rates = update_rates(spec, counts)
        self._rates = [torch.from_numpy(rate).float().to(device) for rate in rates]
        random = np.random.default_rng(0)
        pools = (CBOW_POOL if spec.cbow else 1, 1)
        self._samples = [
            torch.from_numpy(random.choice(len(rate), (SAMPLE, pool), p=rate / rate.sum())).to(device)
            for rate, pool in zip(rates, pools, strict=True)
        ]

    def __call__(
        self, tables: tuple[torch.Tensor, torch.Tensor], rate: float, tokens: float
    ) -> list[ScaledSum | CurvatureMerge]:
        """For a round in which each worker trained `tokens` tokens at a mean `rate`."""
        if self.kind != "curvature":
            return [ScaledSum(1 / self.workers if self.kind == "mean" else 1)] * 2
        merges: list[ScaledSum | CurvatureMerge] = []
        for own, other in ((0, 1), (1, 0)):
            # The curvature for a row of one table is the mean outer product of the rows it meets.
            met = tables[other][self._samples[other]].mean(1)
            # A diverged worker must still reach the exchange; the loop then stops all workers together.
            moment = (met.T @ met / SAMPLE).nan_to_num(0, 0, 0)
            values, vectors = torch.linalg.eigh(moment.double())
            steepness = (SLOPE * rate * tokens * values.flip(0).clamp(min=0)).float()
            merges.append(CurvatureMerge(self.workers, self._rates[own], steepness, vectors.flip(1).float()))
        return merges
