"""Picking the best rows from a row of scores."""

from __future__ import annotations

import numpy as np

Neighbours = list[tuple[str, float]]


def best_rows(scores: np.ndarray, n: int) -> list[int]:
    """Positions of the `n` highest scores, highest first. Of equal scores the earlier one wins."""
    wanted = min(n, len(scores))
    if wanted < 1:
        return []
    floor = np.partition(scores, -wanted)[-wanted]
    good = np.flatnonzero(scores >= floor)
    return good[np.argsort(-scores[good], kind="stable")[:wanted]].tolist()
