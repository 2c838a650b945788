"""A model as the benchmarks see it: rows for their words, and unit vectors for each strategy."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from w2v.vectors.model import Model
from w2v.vectors.strategies import SAME_COSINES, combine, mean_row, pieces, unit

MISSING = -1
ANALOGY_VOCABULARY = 30_000


def fold(word: str) -> str:
    """The loosest spelling under which words match: upper case, as in gensim, and NFC."""
    return word.upper() if word.isascii() else unicodedata.normalize("NFC", word.upper())


def lower(word: str) -> str:
    """Ignores case alone. Unlike `fold`, it keeps `maße` apart from `masse`, and `sık` from `sik`."""
    return word.lower() if word.isascii() else unicodedata.normalize("NFC", word.lower())


class Space:
    def __init__(
        self, model: Model, strategies: Sequence[str], center: bool, analogy_size: int = ANALOGY_VOCABULARY
    ) -> None:
        self.model, self.center, self.size = model, center, len(model.words)
        self.analogy_size = min(analogy_size, self.size)
        self.strategies = list(dict.fromkeys(SAME_COSINES.get(name, name) for name in strategies))
        """The strategies whose cosines differ."""
        self._composed: dict[tuple[int | str, ...], int] = {}
        """By its parts, the row that a composed word has past those of the model."""
        self._extra = np.zeros((2, 0, model.dim), np.float32)

    def unit(self, strategy: str, rows: np.ndarray | slice) -> np.ndarray:
        """Unit vectors of some rows. No strategy's whole table is ever built."""
        V = None if self.model.V is None or strategy == "W" else self._take(self.model.V, 1, rows)
        vectors = combine(strategy, self._take(self.model.W, 0, rows), V)
        if self.center:
            vectors = vectors - combine(strategy, *self._means)
        return unit(vectors.astype(np.float32, copy=False))

    def cosines(self, strategy: str, rows: Sequence[int], among: int) -> np.ndarray:
        """From each of a few rows to the first `among` words."""
        asked = self.unit(strategy, np.array(rows, np.intp))
        parts = pieces(min(among, self.size), asked.shape[1])
        return np.hstack([asked @ self.unit(strategy, part).T for part in parts])

    def rows(self, words: Sequence[str], ignore_case: bool = False, within: int | None = None) -> np.ndarray:
        """The row of each word's closest spelling, else a new one if it can be composed, else `MISSING`.

        `within` composes only from that many of the most frequent words. An unseen word is rarer than all.
        """
        found = {word: self._row(word, ignore_case) for word in dict.fromkeys(words)}
        limit, before = self.size if within is None else within, len(self._composed)
        for word in [word for word, row in found.items() if row == MISSING]:
            parts = tuple(self.model.keys.parts(word, bool(self.model.subwords) and limit >= self.size))
            if parts and all(isinstance(part, str) or part < limit for part in parts):
                found[word] = self._composed.setdefault(parts, self.size + len(self._composed))
        if added := [
            np.mean([self._part(part) for part in parts], 0) for parts in list(self._composed)[before:]
        ]:
            self._extra = np.concatenate([self._extra, np.stack(added, 1)], 1)
        return np.array([found[word] for word in words], np.intp)

    def spellings(self, asked: np.ndarray, size: int) -> np.ndarray:
        """For each of the first rows, the asked row that it equals but for case, or else its own."""
        words, asked = self.model.words, np.unique(asked[(asked != MISSING) & (asked < size)])
        row_of = {lower(words[row]): row for row in asked[::-1].tolist()}
        rows = np.array([row_of.get(lower(word), row) for row, word in enumerate(words[:size])], np.intp)
        rows[asked] = asked
        return rows

    def _part(self, part: int | str) -> np.ndarray:
        """Its input vector and its output vector, which n-grams lack."""
        model, zero = self.model, np.zeros(self.model.dim, np.float32)
        if isinstance(part, str):
            return np.stack([model.subwords.vector(part) if model.subwords else zero, zero])
        return np.stack([model.W[part], zero if model.V is None else model.V[part]])

    def _take(self, table: np.ndarray, which: int, rows: np.ndarray | slice) -> np.ndarray:
        if isinstance(rows, slice) or not self._composed:
            return table[rows]
        vectors, composed = table[np.minimum(rows, self.size - 1)], rows >= self.size
        vectors[composed] = self._extra[which, rows[composed] - self.size]
        return vectors

    def _row(self, word: str, ignore_case: bool) -> int:
        name, words = self.model.tokenizer.name, self.model.words
        rows = self._folded_rows.get(fold(word), [])
        if name == "huggingface" or (name == "korean" and not rows and not word.isascii()):
            token = self.model.keys.find_as_token(word)
            if token is not None:
                word, rows = words[token], self._folded_rows[fold(words[token])]
        # The exact spelling, else the same letters in another case, else any that folds alike. Of equals,
        # the most frequent wins.
        exact = () if ignore_case else (str, partial(unicodedata.normalize, "NFC"))
        for spelled in (*exact, lower, fold):
            for row in rows:
                if spelled(words[row]) == spelled(word):
                    return row
        return MISSING

    @cached_property
    def _folded_rows(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, word in enumerate(self.model.words):
            rows.setdefault(fold(word), []).append(row)
        return rows

    @cached_property
    def _means(self) -> tuple[np.ndarray, np.ndarray | None]:
        return mean_row(self.model.W), None if self.model.V is None else mean_row(self.model.V)
