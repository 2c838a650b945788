"""Subwords: a word's input vector is the mean of its own row and the rows of its character n-grams.

N-grams are cut and hashed into buckets as fastText does it, so that each can open the other's models.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from w2v.config.groups import ModelSettings

WORDS_AT_ONCE = 1 << 14
_HANGUL = re.compile("[가-힣]+")
_FNV_START, _FNV_PRIME = 2166136261, np.uint32(16777619)


@dataclass(frozen=True)
class Ngrams:
    min_n: int
    max_n: int
    buckets: int
    jamo: bool = False

    @classmethod
    def of(cls, model: ModelSettings) -> Ngrams | None:
        return cls(model.min_n, model.max_n, model.buckets, model.jamo) if model.max_n else None

    def hashed(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The bucket of every n-gram, word after word, and each word's number of them."""
        starts = range(0, len(words), WORDS_AT_ONCE)
        parts = [self._hashed(words[start : start + WORDS_AT_ONCE]) for start in starts]
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    def _hashed(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """FNV-1a, for the n-grams that start at every character at once."""
        spelled = [f"<{to_jamo(w) if self.jamo else w}>".encode("utf-8", "backslashreplace") for w in words]
        data = np.frombuffer(b"".join(spelled), np.uint8)
        edges = np.append(np.flatnonzero(data & 0xC0 != 0x80), len(data))
        ends = np.searchsorted(edges, np.cumsum(list(map(len, spelled))))
        firsts, place = np.append(0, ends[:-1]), np.arange(len(edges) - 1)
        room = np.repeat(ends, ends - firsts) - place
        signed = data.view(np.int8).astype(np.uint32)  # fastText widens each byte with its sign
        state = np.full(len(place), _FNV_START, np.uint32)
        hashes = np.empty((len(place), self.max_n), np.uint32)
        for n in range(self.max_n):
            growing = np.flatnonzero(room > n)
            byte, end = edges[growing + n], edges[growing + n + 1]
            while len(growing):
                state[growing] = (state[growing] ^ signed[byte]) * _FNV_PRIME
                more = byte + 1 < end
                growing, byte, end = growing[more], byte[more] + 1, end[more]
            hashes[:, n] = state
        lengths = np.arange(1, self.max_n + 1)
        real = (lengths >= self.min_n) & (lengths <= room[:, None])
        real[firsts, 0] = real[ends - 1, 0] = False  # a bracket alone is no n-gram
        return (hashes[real] % self.buckets).astype(np.int32), np.add.reduceat(real.sum(1), firsts)


def to_jamo(word: str) -> str:
    return word if word.isascii() else _HANGUL.sub(lambda run: unicodedata.normalize("NFD", run[0]), word)


@dataclass(frozen=True)
class Composition:
    """A vocabulary's input table has a row for each word, and then one for each bucket that its words use."""

    buckets: np.ndarray
    """Those in use, rising."""
    starts: np.ndarray
    rows: np.ndarray
    """Word i is the mean of `rows[starts[i] : starts[i + 1]]`. The first of those is its own."""

    @classmethod
    def of(cls, hashed: np.ndarray, sizes: np.ndarray) -> Composition:
        """From the result of `Ngrams.hashed`."""
        buckets, places = np.unique(hashed, return_inverse=True)
        words, starts = np.arange(len(sizes)), np.append(0, np.cumsum(sizes + 1))
        ngram_rows = (len(words) + places).astype(np.int32)
        return cls(buckets.astype(np.int64), starts, np.insert(ngram_rows, starts[:-1] - words, words))

    def rows_of(self, buckets: np.ndarray) -> np.ndarray:
        """The rows of some of the buckets in use."""
        return len(self.sizes) + np.searchsorted(self.buckets, buckets)

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    def matrix(self) -> csr_array:
        """[words, rows of the table]: how often each word has each row."""
        from scipy.sparse import csr_array

        words, ones = len(self.starts) - 1, np.ones(len(self.rows), np.float32)
        return csr_array((ones, self.rows, self.starts), (words, words + len(self.buckets)))

    def composed(self, table: np.ndarray) -> np.ndarray:
        return self.matrix() @ table / self.sizes[:, None].astype(np.float32)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each row, the sum of `values` over the words that have it."""
        return self.matrix().T @ values

    def set_words(self, table: np.ndarray, words: np.ndarray, vectors: np.ndarray) -> None:
        """Set the own rows of these words so that they come to these vectors."""
        table[words] = 0
        table[words] = vectors * self.sizes[words, None].astype(np.float32) - self.matrix()[words] @ table
