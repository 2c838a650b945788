"""Choosing words to show as examples. The choice goes by frequency and vectors, so it suits any language."""

import numpy as np

from w2v.vectors.model import Model
from w2v.vectors.strategies import mean_row, unit

_CANDIDATES = 1500
"""Examples are chosen among this many frequent words."""
_POPULAR = 8
"""Each example item is one of about this many of the most popular."""
_FAMILIAR_COUNT = 20
_FAMILIAR_ITEMS = 200, 100_000
"""An item is familiar if it was seen that often. At least and at most this many items count as such."""


def content_rows(model: Model, n: int) -> np.ndarray:
    """The rows of up to `n` frequent words. Stop words, numbers and short words come only if needed.

    The most frequent twentieth of the vocabulary, up to 150 words, is taken to be the stop words.
    """
    stop_words = min(150, len(model.words) // 20)
    rows = [*range(stop_words, min(len(model.words), stop_words + 3 * n)), *range(stop_words)]
    rows.sort(key=lambda row: not _is_wordlike(model.words[row]))
    return np.array(rows[:n], np.intp)


def example_words(model: Model, n: int = 5) -> list[str]:
    """Up to `n` frequent words that have close neighbours and are unlike each other."""
    rows = content_rows(model, max(n, _CANDIDATES))
    wordlike = rows[[_is_wordlike(model.words[row]) for row in rows]]
    if len(wordlike) >= max(n, len(rows) // 2):
        rows = wordlike
    return _unlike_each_other(model, rows, n)


def example_items(model: Model, n: int) -> list[str]:
    """Up to `n` of the most popular items, chosen as example words are."""
    return _unlike_each_other(model, familiar_rows(model)[: _POPULAR * n], n)


def familiar_rows(model: Model) -> np.ndarray:
    """The rows of the items that a reader may know, the most popular first."""
    rows = np.argsort(-model.counts, kind="stable")
    fewest, most = _FAMILIAR_ITEMS
    return rows[: np.clip(np.count_nonzero(model.counts >= _FAMILIAR_COUNT), fewest, most)]


def _unlike_each_other(model: Model, rows: np.ndarray, n: int) -> list[str]:
    if n < 1 or not len(rows):
        return []
    candidates = model.W[rows]
    vectors = unit(candidates - mean_row(candidates))
    cosines = vectors @ vectors.T
    neighbours = min(6, len(rows))
    closeness = np.partition(cosines, -neighbours, axis=1)[:, -neighbours:].mean(axis=1)

    chosen: list[int] = []
    likeness_to_chosen = np.zeros(len(rows))
    for _ in range(min(n, len(rows))):
        best = int(np.argmax(closeness - likeness_to_chosen))
        chosen.append(best)
        likeness_to_chosen = np.maximum(likeness_to_chosen, cosines[best])
        likeness_to_chosen[chosen] = np.inf
    return [model.words[row] for row in rows[chosen]]


def _is_wordlike(word: str) -> bool:
    """Whether a key has letters and no digits, and is not too short. Bytes make two Korean letters enough."""
    long_enough = len(word.encode("utf-8", "replace")) > 3
    return long_enough and any(map(str.isalpha, word)) and not any(map(str.isdigit, word))
