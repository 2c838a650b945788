"""Means and differences with intervals that cover both the choice of items and the choice of seed."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    margin: float | None
    """Half the width of the interval, or None if there are too few items for one."""

    def __str__(self) -> str:
        return format(self, ".3f")

    def __format__(self, spec: str) -> str:
        """The value in the given format, such as `+.3f` for a difference, and then its margin."""
        value = format(self.value, spec or ".3f")
        return value if self.margin is None else f"{value} ±{self.margin:.3f}"

    @property
    def verdict(self) -> str | None:
        """What a difference says: `better`, `worse` or `noise`. Without an interval it says nothing."""
        if self.margin is None:
            return None
        if abs(self.value) <= self.margin + 1e-12:
            return "noise"
        return "better" if self.value > 0 else "worse"


def estimate(*terms: np.ndarray, comparisons: int = 1) -> Estimate:
    """Estimate the sum of the terms' means over seeds.

    A term has a row for each seed, which holds the score followed by its bootstrap resamples. The variance
    due to the items comes from the resamples, which are paired across the terms. The variance due to the
    seeds comes from the rows. A few seeds say little about it, so the margin uses Student's t with
    Satterthwaite's degrees of freedom.

    Bonferroni's correction widens the interval, so that those of so many `comparisons` all hold together.
    """
    from scipy.special import stdtrit

    value = float(sum(term[:, 0].mean() for term in terms))
    if any(term.shape[1] == 1 for term in terms):
        return Estimate(value, None)
    resamples = np.sum([term[:, 1:].mean(0) for term in terms], 0)
    if not np.isfinite(resamples).any():
        return Estimate(value, None)

    seed_variance = uncertainty = 0.0
    for term in terms:
        seeds = len(term)
        if seeds > 1:
            variance_of_mean = term[:, 0].var(ddof=1) / seeds
            seed_variance += variance_of_mean
            uncertainty += variance_of_mean**2 / (seeds - 1)
    variance = np.nanvar(resamples) + seed_variance
    # The tiny constants make 0 / 0 come out at the cap, where Student's t is the normal distribution.
    degrees_of_freedom = min((variance**2 + 1e-30) / (uncertainty + 1e-36), 1e6)
    quantile = stdtrit(degrees_of_freedom, 1 - 0.025 / max(1, comparisons))
    return Estimate(value, float(quantile * np.sqrt(variance)))
