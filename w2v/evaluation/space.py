"""A model as the benchmarks see it: rows for their words, and unit vectors for each strategy."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, cached_property, partial

import numpy as np

from w2v.config import limits
from w2v.evaluation.controls import CONTROLS, RandomVectors
from w2v.vectors.chunks import chunks
from w2v.vectors.model import Model
from w2v.vectors.strategies import SAME_COSINES, combine, mean_row, strategy_and_centring, unit

_INPUT, _OUTPUT = 0, 1
MISSING = -1
"""The row of a word that has no vector."""
ANALOGY_VOCABULARY = 30_000
"""By default, analogies are asked and answered within this many of the most frequent words."""


def fold(word: str) -> str:
    """The loosest spelling under which words match: upper case, as in gensim, and NFC."""
    return _nfc(word.upper())


def lower(word: str) -> str:
    """The word in lower case. Unlike `fold`, this keeps `maße` apart from `masse`, and `sık` from `sik`."""
    return _nfc(word.lower())


def _is_dictionary_form(word: str, key: str) -> bool:
    """Whether a Korean word has the letters of the key, or those and the 다 with which verbs are cited."""
    word, key = (fold(re.sub(r"/[A-Z]+|[_\s]", "", text)) for text in (word, key))
    return word in (key, f"{key}다")


def _nfc(word: str) -> str:
    """The word in NFC, unless it is so long that this might take quadratic time."""
    return word if word.isascii() or len(word) > limits.MAX_MARKS else unicodedata.normalize("NFC", word)


class Space:
    """Finds the rows of a benchmark's words in a model, and gives their unit vectors under any strategy.

    A word that is not in the vocabulary but can be composed gets a new row, numbered from `size` up.
    """

    def __init__(
        self, model: Model, strategies: Sequence[str], center: bool, analogy_size: int = ANALOGY_VOCABULARY
    ) -> None:
        self.model = model
        self.center = center
        self.size = len(model.words)
        self.analogy_size = min(analogy_size, self.size)
        self.strategies = list(dict.fromkeys(SAME_COSINES.get(name, name) for name in strategies))
        """The strategies whose cosines differ. Among them may be `centred` ones, and the `CONTROLS`."""
        self._composed: dict[tuple[int | str, ...], int] = {}
        """The row of each composed word, by the parts that it is composed of."""
        self._composed_vectors = np.zeros((2, 0, model.dim), np.float32)
        """The composed words' input and output vectors, [2, words, dim]."""
        self._random = cache(partial(RandomVectors, model))

    def unit(self, strategy: str, rows: np.ndarray | slice, draw: int = 0) -> np.ndarray:
        """The unit vectors of some rows. Only those rows of the strategy's table are built.

        A control has other vectors for each `draw`.
        """
        if strategy in CONTROLS:
            return unit(self._untrained(strategy, rows, self._random(draw)))
        strategy, is_centred = strategy_and_centring(strategy)
        W = self._take(self.model.W, _INPUT, rows)
        V = None
        if self.model.V is not None and strategy != "W":
            V = self._take(self.model.V, _OUTPUT, rows)
        vectors = combine(strategy, W, V)
        if self.center or is_centred:
            vectors = vectors - combine(strategy, *self._means)
        return unit(vectors.astype(np.float32, copy=False))

    def cosines(self, strategy: str, rows: Sequence[int], among: int) -> np.ndarray:
        """The cosines between a few rows and the first `among` words, [rows, words]."""
        asked = self.unit(strategy, np.array(rows, np.intp))
        parts = chunks(min(among, self.size), asked.shape[1])
        return np.hstack([asked @ self.unit(strategy, part).T for part in parts])

    def rows(self, words: Sequence[str], ignore_case: bool = False, within: int | None = None) -> np.ndarray:
        """The row of each word's closest spelling, else a new row if it can be composed, else `MISSING`.

        With `ignore_case`, the most frequent upper- or lower-case form wins over the exact spelling.

        `within` limits only composing: a word is composed only of that many of the most frequent words. An
        unseen token is rarer than all of them, so n-grams are used only if `within` spans the vocabulary.
        """
        limit = self.size if within is None else within
        row_of = {}
        composed_before = len(self._composed)
        for word in dict.fromkeys(words):
            row = self._row(word, ignore_case)
            row_of[word] = self._composed_row(word, limit) if row == MISSING else row

        newly_composed = list(self._composed)[composed_before:]
        if newly_composed:
            vectors = [np.mean([self._part(part) for part in parts], 0) for parts in newly_composed]
            self._composed_vectors = np.concatenate([self._composed_vectors, np.stack(vectors, 1)], 1)
        return np.array([row_of[word] for word in words], np.intp)

    def spellings(self, asked: np.ndarray, size: int) -> np.ndarray:
        """The row that each of the first `size` rows counts as, when it is given as an analogy's answer.

        `asked` holds the rows of the benchmark's words. A word that differs from one of those only in case
        counts as that one. Every other word, and every asked word, counts as itself.
        """
        words = self.model.words
        asked = np.unique(asked[(asked != MISSING) & (asked < size)])
        row_of = {lower(words[row]): row for row in asked[::-1].tolist()}
        rows = np.array([row_of.get(lower(word), row) for row, word in enumerate(words[:size])], np.intp)
        rows[asked] = asked
        return rows

    def _composed_row(self, word: str, limit: int) -> int:
        """Number a word that can be composed from the rows below `limit`. Any other word is `MISSING`."""
        use_ngrams = bool(self.model.subwords) and limit >= self.size
        parts = tuple(self.model.keys.parts(word, use_ngrams))
        if not parts or any(isinstance(part, int) and part >= limit for part in parts):
            return MISSING
        return self._composed.setdefault(parts, self.size + len(self._composed))

    def _part(self, part: int | str) -> np.ndarray:
        """The input and the output vector of one of `Keys.parts`, [2, dim]. One that it lacks is zero."""
        model = self.model
        zero = np.zeros(model.dim, np.float32)
        if isinstance(part, str):
            return np.stack([model.subwords.vector(part) if model.subwords else zero, zero])
        return np.stack([model.W[part], zero if model.V is None else model.V[part]])

    def _take(self, table: np.ndarray, side: int, rows: np.ndarray | slice) -> np.ndarray:
        """Some rows of W or V, among which may be those of composed words."""
        if isinstance(rows, slice) or not self._composed:
            return table[rows]
        vectors = table[np.minimum(rows, self.size - 1)]
        composed = rows >= self.size
        vectors[composed] = self._composed_vectors[side, rows[composed] - self.size]
        return vectors

    def _untrained(self, control: str, rows: np.ndarray | slice, random: RandomVectors) -> np.ndarray:
        """A control's vectors for some rows, among which may be those of composed words."""
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(self.size))
        vectors = random.of_words(control, np.minimum(rows, self.size - 1))
        all_parts = list(self._composed)
        for row in np.unique(rows[rows >= self.size]):
            vectors[rows == row] = random.of_parts(control, all_parts[row - self.size])
        return vectors

    def _row(self, word: str, ignore_case: bool) -> int:
        """The row of the word's closest spelling in the vocabulary, or `MISSING`."""
        tokenizer, words = self.model.tokenizer, self.model.words
        rows = self._folded_rows.get(fold(word), [])
        # These tokenizers may spell a word in their own way, such as with a prefix for the space before it.
        may_be_respelled = tokenizer.korean_options.tags or not word.isascii()
        if tokenizer.name == "huggingface" or (tokenizer.name == "korean" and not rows and may_be_respelled):
            token = self.model.keys.find_as_token(word)
            # A word whose particle or ending was dropped is not known: all its forms would share one vector.
            if token is not None and (
                not tokenizer.korean_options.content_only or _is_dictionary_form(word, words[token])
            ):
                word = words[token]
                rows = self._folded_rows[fold(word)]
        # The exact spelling is best, then the same letters in another case, then any word that folds alike.
        # Of equals, the most frequent wins.
        exact = () if ignore_case else (str, _nfc)
        for spelled in (*exact, lower, fold):
            for row in rows:
                if spelled(words[row]) == spelled(word):
                    return row
        return MISSING

    @cached_property
    def _folded_rows(self) -> dict[str, list[int]]:
        """The rows of the words that share each folded spelling, the most frequent first."""
        rows: dict[str, list[int]] = {}
        for row, word in enumerate(self.model.words):
            rows.setdefault(fold(word), []).append(row)
        return rows

    @cached_property
    def _means(self) -> tuple[np.ndarray, np.ndarray | None]:
        return mean_row(self.model.W), None if self.model.V is None else mean_row(self.model.V)
