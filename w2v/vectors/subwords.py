"""A model's n-gram vectors, which give a vector to any string."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from w2v.tables.ngrams import Ngrams
from w2v.vectors.strategies import combine


@dataclass(frozen=True, eq=False)
class Subwords:
    ngrams: Ngrams
    table: np.ndarray
    buckets: np.ndarray | None = None
    """The bucket of each row of `table`, rising. None where it has them all."""
    blank: np.ndarray | None = None
    """The vector of every other bucket. None is zero."""

    def rows(self, buckets: np.ndarray) -> np.ndarray:
        if self.buckets is None:
            return self.table[buckets]
        places = np.searchsorted(self.buckets, buckets)
        stored = places < len(self.buckets)
        stored[stored] = self.buckets[places[stored]] == buckets[stored]
        rows = np.tile(self._blank, (len(buckets), 1))
        rows[stored] = self.table[places[stored]]
        return rows

    def stored_among(self, buckets: np.ndarray) -> np.ndarray:
        """Those of the given buckets that have a row of their own."""
        return buckets if self.buckets is None else np.intersect1d(buckets, self.buckets)

    def updated(self, newer: Subwords) -> Subwords:
        """These n-grams, with the rows of `newer` in place of their own where it has them."""
        assert newer.buckets is not None
        buckets = None if self.buckets is None else np.union1d(self.buckets, newer.buckets)
        table = np.array(self.table) if buckets is None else self.rows(buckets)
        table[newer.buckets if buckets is None else np.searchsorted(buckets, newer.buckets)] = newer.table
        return replace(self, table=table, buckets=buckets)

    def sums(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The sum of each word's n-grams and their number, as fastText cuts them: it knows no jamo."""
        from scipy.sparse import csr_array

        hashed, sizes = replace(self.ngrams, jamo=False).hashed(words)
        buckets, places = np.unique(hashed, return_inverse=True)
        entries = np.ones(len(places), np.float32), places, np.append(0, np.cumsum(sizes))
        return csr_array(entries, (len(words), len(buckets))) @ self.rows(buckets), sizes[:, None].astype(
            np.float32
        )

    def vector(self, word: str) -> np.ndarray:
        """The mean of its n-grams."""
        hashed, _ = self.ngrams.hashed([word])
        return self.rows(hashed).mean(0) if len(hashed) else self._blank

    def under(self, strategy: str, mean: np.ndarray | None) -> Subwords | None:
        """For a strategy's vectors, less their `mean`. N-grams have no output vectors: those count as 0."""
        if strategy == "V":
            return None
        if strategy in ("W", "sum") and mean is None:
            return self
        table, blank = (
            combine(strategy, rows, np.broadcast_to(np.float32(0), rows.shape))
            for rows in (self.table, self._blank)
        )
        return (
            replace(self, table=table)
            if mean is None
            else replace(self, table=table - mean, blank=blank - mean)
        )

    @property
    def _blank(self) -> np.ndarray:
        return np.zeros(self.table.shape[1], np.float32) if self.blank is None else self.blank
