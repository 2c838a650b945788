"""The controls: random vectors for a model's words, which show what a benchmark gives without training."""

import numpy as np

from w2v.vectors.model import Model
from w2v.vectors.subwords import ngram_sums

UNTRAINED = "untrained"
"""The control in which each word of the vocabulary has a random vector of its own."""
SPELLING = "untrained n-grams"
"""The control in which each word is the mean of random n-gram vectors, so that like spellings are close."""
CONTROLS = (UNTRAINED, SPELLING)
DRAWS = 8
"""A control's correlation is the mean over so many draws, since one draw may be far from 0 by luck."""
_POOL = 4096
_SEED = 20_130_116
"""A seed that a model under test is unlikely to have been drawn with."""


def controls_of(model: Model) -> tuple[str, ...]:
    return CONTROLS if model.subwords else (UNTRAINED,)


class RandomVectors:
    """A seeded random vector for each word and each n-gram of a model. They take no table of that size."""

    def __init__(self, model: Model, draw: int = 0) -> None:
        self._model = model
        buckets = model.subwords.ngrams.buckets if model.subwords else 0
        random = np.random.default_rng(_SEED + draw)
        self._pool = random.standard_normal((_POOL, model.dim), np.float32)
        rounds = 1 + (len(model.words) + buckets) // _POOL
        self._signs = random.choice(np.array([-1, 1], np.float32), (rounds, model.dim))

    def of_words(self, control: str, rows: np.ndarray) -> np.ndarray:
        """The control's vectors for some rows of the vocabulary. Only their directions matter."""
        vectors = self._numbered(rows)
        if control == SPELLING and len(rows):
            vectors += self._ngram_sums([self._model.words[row] for row in rows])
        return vectors

    def of_parts(self, control: str, parts: tuple[int | str, ...]) -> np.ndarray:
        """The control's vector for a word that is composed of `Keys.parts`."""
        rows = np.array([part for part in parts if isinstance(part, int)], np.intp)
        unseen = [part for part in parts if isinstance(part, str)]
        vector = self.of_words(control, rows).sum(0)
        return vector + self._ngram_sums(unseen).sum(0) if unseen else vector

    def _ngram_sums(self, words: list[str]) -> np.ndarray:
        assert self._model.subwords
        hashed, sizes = self._model.subwords.hashed(words)
        return ngram_sums(hashed, sizes, lambda buckets: self._numbered(len(self._model.words) + buckets))

    def _numbered(self, numbers: np.ndarray) -> np.ndarray:
        """The vectors with these numbers. Two that share a row of the pool differ by random signs."""
        return self._pool[numbers % _POOL] * self._signs[numbers // _POOL]
