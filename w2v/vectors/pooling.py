"""A pooling is a way to make one vector for a text. Each gives every word a row, and a text is their sum.

Below, p is a word's share of the corpus.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from w2v.errors import SettingsError
from w2v.vectors.chunks import chunks
from w2v.vectors.strategies import POOLINGS, unit
from w2v.vectors.subwords import Subwords

SIF_SMOOTHING = 1e-3
RIDGE = 1e-3
"""What whitening adds to each eigenvalue, as a share of their mean."""
COMMON_SHARE = 0.01
"""The share of the corpus at which a word counts for almost nothing in `whitened`. Retrieval in English and
Korean moved by under 0.02 between 0.2 and 0.0025."""
FITTED_WORDS = 200_000
"""The table's mean and covariance are taken from this many of its first rows."""


def checked_pooling(pooling: str) -> str:
    if pooling not in POOLINGS:
        raise SettingsError(f"No pooling {pooling!r}. There are: {', '.join(POOLINGS)}.")
    return pooling


def word_shares(counts: np.ndarray | None, words: int) -> np.ndarray:
    """Each word's p. Without counts it follows from the word's rank, by Zipf's law."""
    counts = 1 / (np.arange(words) + 2.7) if counts is None or not counts.any() else np.maximum(counts, 1)
    return counts / counts.sum()


class Pooling:
    """One pooling of one table. It gives the rows of known words, and of those that n-grams compose."""

    def __init__(
        self, name: str, matrix: np.ndarray, counts: np.ndarray | None, subwords: Subwords | None
    ) -> None:
        self.name = checked_pooling(name)
        self.dim = matrix.shape[1]
        self._matrix, self._subwords = matrix, subwords
        self._shares = word_shares(counts, len(matrix))

    def of_known(self, rows: np.ndarray) -> np.ndarray:
        """The pooled rows of some words of the vocabulary."""
        vectors, shares = self._matrix[rows], self._shares[rows]
        if self.name == "mean":
            return unit(vectors)
        if self.name == "sif":
            return _without(vectors, self._common_axis) * _sif_weights(shares)
        mean, whitening = self._whitening
        is_trained = vectors.any(axis=1, keepdims=True)  # a zero row, such as padding, stays zero
        return unit((vectors - mean) @ whitening) * _rarity(shares) * is_trained

    def of_unseen(self, words: list[str]) -> np.ndarray:
        """The pooled rows of words that only their n-grams give a vector. They count as the rarest."""
        assert self._subwords
        vectors, shares = self._subwords.vectors(words), self._shares.min(keepdims=True)
        if self.name == "mean":
            return unit(vectors)
        # An unseen word has less of what all words share than a known one: it lacks V, and some of its
        # n-grams are untrained. Subtracting the table's mean would make all such words alike, so their own is
        # removed.
        shared = self._subwords.shared_directions
        if self.name == "sif":
            return _without(vectors, np.vstack([shared, self._common_axis])) * _sif_weights(shares)
        _, whitening = self._whitening
        return unit(_without(vectors @ whitening, shared @ whitening)) * _rarity(shares)

    @cached_property
    def _common_axis(self) -> np.ndarray:
        """The mean of the texts' vectors, [1, dim]. It stands for their first principal axis."""
        weights = self._shares * _sif_weights(self._shares)[:, 0]
        return self._weighted_mean(weights, lambda vectors, weights: weights @ vectors)[None]

    @cached_property
    def _whitening(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean, and the matrix that then gives the table unit covariance. Words are weighted by √p."""
        weights = np.sqrt(self._shares)
        mean = self._weighted_mean(weights, lambda vectors, weights: weights @ vectors)

        def scatter(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
            scaled = (vectors - mean) * np.sqrt(weights)[:, None]
            return scaled.T @ scaled

        variances, axes = np.linalg.eigh(self._weighted_mean(weights, scatter).astype(np.float64))
        variances = np.maximum(variances, 0) + RIDGE * variances.mean() + 1e-30
        # Rotating back makes the result independent of the signs and the order that eigh gives its axes.
        return mean, (axes / np.sqrt(variances) @ axes.T).astype(np.float32)

    def _weighted_mean(
        self, weights: np.ndarray, summed: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """The mean of some quantity over the words. `summed` gives its weighted sum over a chunk of them."""
        weights = weights[:FITTED_WORDS]
        weights = (weights / weights.sum()).astype(np.float32)
        return np.sum(
            [summed(self._matrix[part], weights[part]) for part in chunks(len(weights), self.dim)], 0
        )


def _sif_weights(shares: np.ndarray) -> np.ndarray:
    """Arora, Liang and Ma's smooth inverse frequency, a / (a + p), as a column."""
    return (SIF_SMOOTHING / (SIF_SMOOTHING + shares)).astype(np.float32)[:, None]


def _rarity(shares: np.ndarray) -> np.ndarray:
    """−log min(p / `COMMON_SHARE`, 0.9), as a column. It plays the part of an inverse document frequency."""
    return -np.log(np.minimum(shares / COMMON_SHARE, 0.9)).astype(np.float32)[:, None]


def _without(vectors: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The vectors less their parts in the span of some directions, [directions, dim]."""
    return vectors - vectors @ np.linalg.pinv(directions) @ directions
