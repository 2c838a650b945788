"""A strategy is a way to make one vector for a word from its input row in W and its output row in V."""

import numpy as np

STRATEGIES = ("W", "V", "concat", "mean", "sum")

SAME_COSINES = {"sum": "mean"}
"""Maps a strategy to the one from which it differs only in length, and so in no score."""
_CENTRED = " centred"
POOLINGS = ("mean", "sif", "whitened")
DEFAULT_POOLING = "whitened"
TFIDF = "TF-IDF"
"""The name under which the baseline for texts is scored beside the strategies."""


def centred(strategy: str) -> str:
    """The name under which a strategy is scored once the mean vector is subtracted, such as `W centred`."""
    return strategy + _CENTRED


def pooled(strategy: str, pooling: str) -> str:
    """The name under which a strategy, which may be centred, is scored on texts, such as `W sif`.

    Its plain name stands for the pooling `mean`. The others remove the common direction themselves.
    """
    plain, is_centred = strategy_and_centring(strategy)
    plain = SAME_COSINES.get(plain, plain)
    if pooling == "mean":
        return centred(plain) if is_centred else plain
    return f"{plain} {pooling}"


def strategy_and_centring(name: str) -> tuple[str, bool]:
    """The strategy in a name that may come from `centred` or `pooled`, and whether it is centred."""
    strategy, _, ending = name.partition(" ")
    has_ending = name.endswith(_CENTRED) or ending in POOLINGS
    return strategy if has_ending else name, name.endswith(_CENTRED)


def pooling_of(name: str) -> str:
    """The pooling in a name that may come from `pooled`."""
    ending = name.partition(" ")[2]
    return ending if ending in POOLINGS else "mean"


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
