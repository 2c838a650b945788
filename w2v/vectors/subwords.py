"""A model's n-gram vectors, which give a vector to any string."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from w2v.tables.ngrams import Ngrams
from w2v.vectors.strategies import combine, mean_row


@dataclass(frozen=True, eq=False)
class Subwords:
    """The vectors of the hash buckets into which n-grams fall. Only the trained ones need be stored."""

    ngrams: Ngrams
    """How a word is cut into n-grams, and how those are hashed."""
    table: np.ndarray
    """The vectors of the stored buckets, [buckets, dim]."""
    buckets: np.ndarray | None = None
    """The bucket of each row of `table`, in rising order. None means that `table` has every bucket."""
    blank: np.ndarray | None = None
    """The vector of every bucket that is not stored. None stands for zero."""
    encoding: str = "utf-8"
    """The encoding whose bytes are hashed. fastText hashes those of the text that it was given."""

    def hashed(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The buckets of the words' n-grams, and the number of n-grams in each word."""
        return self.ngrams.hashed(words, self.encoding)

    def rows(self, buckets: np.ndarray) -> np.ndarray:
        """The vector of each of the given buckets."""
        if self.buckets is None:
            return self.table[buckets]
        places = np.searchsorted(self.buckets, buckets)
        stored = places < len(self.buckets)
        stored[stored] = self.buckets[places[stored]] == buckets[stored]
        rows = np.tile(self._blank, (len(buckets), 1))
        rows[stored] = self.table[places[stored]]
        return rows

    def stored_among(self, buckets: np.ndarray) -> np.ndarray:
        """The given buckets, less those that have no row in `table`."""
        return buckets if self.buckets is None else np.intersect1d(buckets, self.buckets)

    def updated(self, newer: Subwords) -> Subwords:
        """A copy with the vectors of `newer` added, which replace those of the same buckets.

        `newer` must list its `buckets`. Continued training uses this to keep the n-grams that it did not
        train.
        """
        assert newer.buckets is not None
        if self.buckets is None:
            table = np.array(self.table)
            table[newer.buckets] = newer.table
            return replace(self, table=table)
        buckets = np.union1d(self.buckets, newer.buckets)
        table = self.rows(buckets)
        table[np.searchsorted(buckets, newer.buckets)] = newer.table
        return replace(self, table=table, buckets=buckets)

    def sums(self, words: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
        """The sum of each word's n-gram vectors, [words, dim], and the number of its n-grams, [words, 1].

        This is for fastText's files, so the words are cut as they stand there: never into jamo.
        """
        return self._sums(*self.ngrams.hashed_bytes(words))

    def _sums(self, hashed: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return ngram_sums(hashed, sizes, self.rows), sizes[:, None].astype(np.float32)

    def vector(self, word: str) -> np.ndarray:
        """The vector of an unseen word, which is the mean of its n-grams' vectors."""
        hashed, _ = self.hashed([word])
        return self.rows(hashed).mean(0) if len(hashed) else self._blank

    def vectors(self, words: Sequence[str]) -> np.ndarray:
        """The `vector` of each of many unseen words, [words, dim]."""
        sums, sizes = self._sums(*self.hashed(words))
        return np.where(sizes > 0, sums / np.maximum(sizes, 1), self._blank)

    @cached_property
    def shared_directions(self) -> np.ndarray:
        """The directions that the vectors of all unseen words have in common, [directions, dim]."""
        sample = self.table[:: 1 + len(self.table) // 100_000]
        return np.stack([mean_row(sample) if len(sample) else self._blank, self._blank])

    def for_strategy(self, strategy: str, mean: np.ndarray | None) -> Subwords:
        """The n-grams that go with the vectors of any strategy but V, with `mean` subtracted if it is given.

        N-grams have no output vectors, so those count as zero.
        """
        if strategy in ("W", "sum") and mean is None:
            return self

        def combined(rows: np.ndarray) -> np.ndarray:
            return combine(strategy, rows, np.broadcast_to(np.float32(0), rows.shape))

        if mean is None:
            return replace(self, table=combined(self.table))
        return replace(self, table=combined(self.table) - mean, blank=combined(self._blank) - mean)

    @property
    def _blank(self) -> np.ndarray:
        return np.zeros(self.table.shape[1], np.float32) if self.blank is None else self.blank


def ngram_sums(
    hashed: np.ndarray, sizes: np.ndarray, vectors_of: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The sum of each word's n-gram vectors. `vectors_of` is asked once, for the distinct buckets."""
    from scipy.sparse import csr_array

    buckets, columns = np.unique(hashed, return_inverse=True)
    ones = np.ones(len(columns), np.float32)
    row_starts = np.append(0, np.cumsum(sizes))
    occurrences = csr_array((ones, columns, row_starts), (len(sizes), len(buckets)))
    return occurrences @ vectors_of(buckets)
