"""A strategy is a way to make one vector for a word from its input row in W and its output row in V."""

import numpy as np

STRATEGIES = ("W", "V", "concat", "mean", "sum")

SAME_COSINES = {"sum": "mean"}
"""Maps a strategy to the one from which it differs only in length, and so in no score."""
_CENTRED = " centred"


def centred(strategy: str) -> str:
    """The name under which a strategy is scored once the mean vector is subtracted, such as `W centred`."""
    return strategy + _CENTRED


def strategy_and_centring(name: str) -> tuple[str, bool]:
    """The strategy in a name that may come from `centred`, and whether it does."""
    return name.removesuffix(_CENTRED), name.endswith(_CENTRED)


def combine(strategy: str, W: np.ndarray, V: np.ndarray | None) -> np.ndarray:
    """The strategy's vectors, from matching rows of W and V. Without V, every strategy gives W.

    The strategies `W` and `V` return that argument itself, not a copy.
    """
    if strategy == "W" or V is None:
        return W
    if strategy == "V":
        return V
    if strategy == "concat":
        return np.concatenate([W, V], axis=-1)
    if strategy == "mean":
        return (W + V) / 2
    return W + V


def mean_row(table: np.ndarray) -> np.ndarray:
    """The mean of the rows, summed in float64 so that a long table loses no precision."""
    return table.mean(axis=0, dtype=np.float64).astype(np.float32)


def lengths(rows: np.ndarray) -> np.ndarray:
    """The length of each row, and 1 for a zero row, whose cosine with anything is then 0."""
    length = np.sqrt(np.einsum("...d,...d->...", rows, rows))
    return np.where(length > 0, length, 1)


def unit(rows: np.ndarray) -> np.ndarray:
    """The rows, scaled to length 1. A zero row stays zero."""
    return rows / lengths(rows)[..., None]
