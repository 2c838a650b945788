"""What word counts decide: subsampling, noise, and some losses' learning rates."""

from __future__ import annotations

import numpy as np

RARE, MOST_FACTOR = 200, 4


def keep_probability(counts: np.ndarray, sample: float) -> np.ndarray:
    """√(t/f) + t/f, at most 1, for a word of frequency f and threshold t. A threshold of 0 keeps all."""
    if sample == 0:
        return np.ones(len(counts))
    ratio = sample * float(counts.sum()) / counts
    return np.minimum(np.sqrt(ratio) + ratio, 1.0)


def rare_word_lr_factors(counts: np.ndarray) -> np.ndarray:
    """For a word kept under `RARE` times an epoch, ∝ 1/√count, as Adagrad's rates come to be. Else 1."""
    return np.sqrt(RARE / np.clip(counts, RARE / MOST_FACTOR**2, RARE))


def noise_distribution(counts: np.ndarray, exponent: float) -> np.ndarray:
    weights = counts.astype(np.float64) ** exponent
    return weights / weights.sum()
