"""What follows from word counts: subsampling, the noise distribution, and rare words' learning rates."""

from __future__ import annotations

import numpy as np

RARE = 200
"""A word is rare if subsampling keeps it fewer times than this in an epoch."""
MOST_FACTOR = 4
"""The highest factor on a rare word's learning rate."""


def keep_probability(counts: np.ndarray, sample: float) -> np.ndarray:
    """The chance that subsampling keeps each word.

    For a word of frequency f and the threshold t = `sample`, it is √(t/f) + t/f, at most 1. A threshold of 0
    keeps every word.
    """
    if sample == 0:
        return np.ones(len(counts))
    ratio = sample * float(counts.sum()) / counts
    return np.minimum(np.sqrt(ratio) + ratio, 1.0)


def rare_word_lr_factors(counts: np.ndarray) -> np.ndarray:
    """The factor on each word's learning rate, given how often it is kept in an epoch.

    It is √(`RARE` / count), from 1 to `MOST_FACTOR`, which imitates the steps that Adagrad comes to take.
    """
    return np.sqrt(RARE / np.clip(counts, RARE / MOST_FACTOR**2, RARE))


def noise_distribution(counts: np.ndarray, exponent: float) -> np.ndarray:
    """The chance that each word is drawn as noise, in proportion to count^exponent."""
    weights = counts.astype(np.float64) ** exponent
    return weights / weights.sum()
