"""A model as the benchmarks see it: rows for their words, and unit vectors for each strategy."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from w2v.vectors.model import Model
from w2v.vectors.strategies import SAME_COSINES, combine, mean_row, pieces, unit

MISSING = -1
ANALOGY_VOCABULARY = 30_000


def fold(word: str) -> str:
    """The spelling under which words are matched: upper case, as in gensim, and NFC."""
    return word.upper() if word.isascii() else unicodedata.normalize("NFC", word.upper())


class Space:
    def __init__(
        self,
        model: Model,
        strategies: Sequence[str],
        center: bool,
        analogy_vocabulary: int = ANALOGY_VOCABULARY,
    ) -> None:
        self.model, self.center, self.size = model, center, len(model.words)
        self.analogy_size = min(analogy_vocabulary, self.size)
        self.strategies = list(dict.fromkeys(SAME_COSINES.get(name, name) for name in strategies))
        """The strategies whose cosines differ."""

    def unit(self, strategy: str, rows: np.ndarray | slice) -> np.ndarray:
        """Unit vectors of some rows. No strategy's whole table is ever built."""
        W, V = self.model.W, self.model.V
        vectors = combine(strategy, W[rows], None if V is None or strategy == "W" else V[rows])
        if self.center:
            vectors = vectors - combine(strategy, *self._means)
        return unit(vectors.astype(np.float32, copy=False))

    def cosines(self, strategy: str, rows: Sequence[int], among: int) -> np.ndarray:
        """From each of a few rows to the first `among` words."""
        asked = self.unit(strategy, np.array(rows, np.intp))
        parts = pieces(min(among, self.size), asked.shape[1])
        return np.hstack([asked @ self.unit(strategy, part).T for part in parts])

    def rows(self, words: Sequence[str]) -> np.ndarray:
        """The row of each word's most frequent spelling, or `MISSING`."""
        found = {word: self._row(word) for word in set(words)}
        return np.array([found[word] for word in words], np.intp)

    def first_spellings(self, size: int) -> np.ndarray:
        """For each of the first rows, the row of its word's most frequent spelling."""
        return np.array([self._folded_rows[fold(word)] for word in self.model.words[:size]], np.intp)

    def _row(self, word: str) -> int:
        name = self.model.tokenizer.name
        row = self._folded_rows.get(fold(word), MISSING)
        if name == "huggingface" or (name == "korean" and row == MISSING and not word.isascii()):
            token = self.model.keys.find_as_token(word)
            if token is not None:
                return self._folded_rows[fold(self.model.words[token])]
        return row

    @cached_property
    def _folded_rows(self) -> dict[str, int]:
        return dict(zip(map(fold, reversed(self.model.words)), range(self.size - 1, -1, -1), strict=True))

    @cached_property
    def _means(self) -> tuple[np.ndarray, np.ndarray | None]:
        return mean_row(self.model.W), None if self.model.V is None else mean_row(self.model.V)
