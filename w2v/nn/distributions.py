"""The two distributions that word counts decide: subsampling and noise."""

from __future__ import annotations

import numpy as np


def keep_probability(counts: np.ndarray, sample: float) -> np.ndarray:
    """√(t/f) + t/f, at most 1, for a word of frequency f and threshold t. A threshold of 0 keeps all."""
    if sample == 0:
        return np.ones(len(counts))
    ratio = sample * float(counts.sum()) / counts
    return np.minimum(np.sqrt(ratio) + ratio, 1.0)


def noise_distribution(counts: np.ndarray, exponent: float) -> np.ndarray:
    weights = counts.astype(np.float64) ** exponent
    return weights / weights.sum()
