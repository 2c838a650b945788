"""Ways to make one vector for a word from its input row in W and its output row in V."""

from collections.abc import Iterator

import numpy as np

STRATEGIES = ("W", "V", "concat", "mean", "sum")

SAME_COSINES = {"sum": "mean"}
"""Strategies that differ from another only in length, and so in no score."""

_PIECE_CELLS = 1 << 19


def combine(strategy: str, W: np.ndarray, V: np.ndarray | None) -> np.ndarray:
    """The strategy's vectors for the given rows. `W` and `V` are returned as they are, not copied."""
    if strategy == "W" or V is None:
        return W
    if strategy == "V":
        return V
    if strategy == "concat":
        return np.concatenate([W, V], axis=-1)
    return (W + V) / 2 if strategy == "mean" else W + V


def mean_row(table: np.ndarray) -> np.ndarray:
    return table.mean(axis=0, dtype=np.float64).astype(np.float32)


def lengths(rows: np.ndarray) -> np.ndarray:
    """The length of each row, and 1 for a zero row, whose cosine with anything is then 0."""
    length = np.sqrt(np.einsum("...d,...d->...", rows, rows))
    return np.where(length > 0, length, 1)


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / lengths(rows)[..., None]


def pieces(rows: int, width: int, cells: int = _PIECE_CELLS) -> Iterator[slice]:
    """Cut a table into runs of rows with about `cells` numbers each."""
    step = max(1, cells // max(1, width))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
