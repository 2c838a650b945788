"""Words worth showing, chosen by frequency and by their vectors, so in any language."""

import numpy as np

from w2v.vectors.model import Model
from w2v.vectors.strategies import mean_row, unit

_POOL = 1500


def content_rows(model: Model, n: int) -> np.ndarray:
    """Rows of up to `n` frequent words. Stop words, numbers and single letters come only if needed."""
    stop_words = min(150, len(model.words) // 20)
    rows = [*range(stop_words, min(len(model.words), stop_words + 3 * n)), *range(stop_words)]
    rows.sort(key=lambda row: not _is_wordlike(model.words[row]))
    return np.array(rows[:n], np.intp)


def example_words(model: Model, n: int = 5) -> list[str]:
    """Up to `n` frequent words that have close neighbours and are unlike each other."""
    rows = content_rows(model, max(n, _POOL))
    wordlike = rows[[_is_wordlike(model.words[row]) for row in rows]]
    rows = wordlike if len(wordlike) >= max(n, len(rows) // 2) else rows
    if n < 1 or not len(rows):
        return []
    pool = model.W[rows]
    vectors = unit(pool - mean_row(pool))
    cosines = vectors @ vectors.T
    near = min(6, len(rows))
    closeness = np.partition(cosines, -near, axis=1)[:, -near:].mean(axis=1)
    chosen: list[int] = []
    overlap = np.zeros(len(rows))
    for _ in range(min(n, len(rows))):
        chosen.append(int(np.argmax(closeness - overlap)))
        overlap = np.maximum(overlap, cosines[chosen[-1]])
        overlap[chosen] = np.inf
    return [model.words[row] for row in rows[chosen]]


def _is_wordlike(word: str) -> bool:
    long_enough = len(word.encode("utf-8", "replace")) > 3
    return long_enough and any(map(str.isalpha, word)) and not any(map(str.isdigit, word))
