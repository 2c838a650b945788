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
_FNV_START = 2166136261
_FNV_PRIME = np.uint32(16777619)


@dataclass(frozen=True)
class Ngrams:
    """How words are cut into n-grams of `min_n` to `max_n` characters, and hashed into `buckets`."""

    min_n: int
    max_n: int
    buckets: int
    jamo: bool = False
    """Whether Hangul syllables are first taken apart into their letters."""

    @classmethod
    def of(cls, model: ModelSettings) -> Ngrams | None:
        """The n-grams that these settings ask for, or None for a model without subwords."""
        return cls(model.min_n, model.max_n, model.buckets, model.jamo) if model.max_n else None

    def hashed(self, words: Sequence[str], encoding: str = "utf-8") -> tuple[np.ndarray, np.ndarray]:
        """Return the bucket of every n-gram, word after word, and the number of n-grams in each word."""
        spelled = map(to_jamo, words) if self.jamo else words
        return self.hashed_bytes([word.encode(encoding, "backslashreplace") for word in spelled])

    def hashed_bytes(self, words: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
        """The result of `hashed` for these very bytes. Like fastText, it cuts them as if they were UTF-8."""
        starts = range(0, len(words), WORDS_AT_ONCE)
        parts = [self._hashed(words[start : start + WORDS_AT_ONCE]) for start in starts]
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    def _hashed(self, words: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
        """Hash with FNV-1a. The n-grams that start at every character grow together, a character a pass."""
        spelled = [b"<%b>" % word for word in words]
        data = np.frombuffer(b"".join(spelled), np.uint8)
        # In UTF-8, every byte starts a character unless its top bits are 10.
        character_starts = np.append(np.flatnonzero(data & 0xC0 != 0x80), len(data))
        word_ends = np.searchsorted(character_starts, np.cumsum(list(map(len, spelled))))
        word_starts = np.append(0, word_ends[:-1])
        place = np.arange(len(character_starts) - 1)
        characters_left = np.repeat(word_ends, word_ends - word_starts) - place
        signed = data.view(np.int8).astype(np.uint32)  # fastText widens each byte with its sign
        state = np.full(len(place), _FNV_START, np.uint32)
        hashes = np.empty((len(place), self.max_n), np.uint32)
        for n in range(self.max_n):
            growing = np.flatnonzero(characters_left > n)
            byte, end = character_starts[growing + n], character_starts[growing + n + 1]
            while len(growing):
                state[growing] = (state[growing] ^ signed[byte]) * _FNV_PRIME
                more = byte + 1 < end
                growing, byte, end = growing[more], byte[more] + 1, end[more]
            hashes[:, n] = state
        lengths = np.arange(1, self.max_n + 1)
        is_ngram = (lengths >= self.min_n) & (lengths <= characters_left[:, None])
        is_ngram[word_starts, 0] = is_ngram[word_ends - 1, 0] = False  # a bracket alone is no n-gram
        buckets = (hashes[is_ngram] % self.buckets).astype(np.int32)
        return buckets, np.add.reduceat(is_ngram.sum(1), word_starts)


def to_jamo(word: str) -> str:
    """Take the Hangul syllables of a word apart into their letters, and leave all else as it is."""
    return word if word.isascii() else _HANGUL.sub(lambda run: unicodedata.normalize("NFD", run[0]), word)


@dataclass(frozen=True)
class Composition:
    """Which rows of the input table make up each word.

    The table has a row for each word, and then one for each bucket that some word uses.
    """

    buckets: np.ndarray
    """The buckets in use, in rising order."""
    starts: np.ndarray
    rows: np.ndarray
    """`rows[starts[i] : starts[i + 1]]` are the indices of the table's rows whose mean is word i. The first
    of them is the word's own row."""

    @classmethod
    def of(cls, hashed: np.ndarray, sizes: np.ndarray) -> Composition:
        """Build the composition from the result of `Ngrams.hashed`."""
        buckets, places = np.unique(hashed, return_inverse=True)
        words = np.arange(len(sizes))
        starts = np.append(0, np.cumsum(sizes + 1))
        ngram_rows = (len(words) + places).astype(np.int32)
        return cls(buckets.astype(np.int64), starts, np.insert(ngram_rows, starts[:-1] - words, words))

    def rows_of(self, buckets: np.ndarray) -> np.ndarray:
        """The table's rows for these buckets, all of which must be in use."""
        return len(self.sizes) + np.searchsorted(self.buckets, buckets)

    @property
    def sizes(self) -> np.ndarray:
        """The number of rows that make up each word."""
        return np.diff(self.starts)

    def matrix(self) -> csr_array:
        """A sparse [words, rows of the table] that says how often each word has each row."""
        from scipy.sparse import csr_array

        words = len(self.starts) - 1
        ones = np.ones(len(self.rows), np.float32)
        return csr_array((ones, self.rows, self.starts), (words, words + len(self.buckets)))

    def composed(self, table: np.ndarray) -> np.ndarray:
        """Every word's vector: the mean of its rows of `table`."""
        return self.matrix() @ table / self.sizes[:, None].astype(np.float32)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each row of the table, the sum of `values` over the words that have it.

        `values` has an entry for each word. A word that has a row twice counts twice.
        """
        return self.matrix().T @ values

    def set_words(self, table: np.ndarray, words: np.ndarray, vectors: np.ndarray) -> None:
        """Change only the words' own rows of `table`, so that the words compose to `vectors`.

        `words` holds word ids, and `vectors` has a row for each of them.
        """
        table[words] = 0
        table[words] = vectors * self.sizes[words, None].astype(np.float32) - self.matrix()[words] @ table
