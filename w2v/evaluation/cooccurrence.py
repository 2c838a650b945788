"""A baseline for the next item that needs no model: it counts which items occur near the last few seen."""

import math

import numpy as np

from w2v.config.limits import BREAK
from w2v.corpus.encoded import EncodedCorpus
from w2v.vectors.recommender import LAST, recency

WINDOW = 5
"""Items up to this far apart in a line are near each other."""
MOST_TOKENS = 1 << 25
"""About this much of a corpus is read, in stretches that are spread over it."""
MOST_OCCURRENCES = 2000
"""About this many occurrences of a frequent item are sampled."""
_STRETCH = 1 << 20


class Cooccurrence:
    """Scores each key by how often it is near a history's last items, weighted by their `recency`."""

    def __init__(self, corpus: EncodedCorpus, histories: list[np.ndarray], forward: bool) -> None:
        """Sample the places in the corpus where the last items of these histories occur.

        A history is an array of vocabulary rows, oldest first. Only these histories can be scored later. With
        `forward`, only the items that follow an item count as near it.
        """
        counts = corpus.counts()
        wanted = np.concatenate([rows[-LAST:] for rows in histories])
        self._ids, positions = _sample(corpus, counts, wanted)
        # The sampled occurrences of row r are at self._positions[self._starts[r] : self._starts[r + 1]].
        items = self._ids[positions]
        self._positions = positions[np.argsort(items, kind="stable")]
        self._starts = np.append(0, np.bincount(items, minlength=len(counts)).cumsum())
        self._directions = (1,) if forward else (1, -1)
        self._tie_breakers = counts / counts.max() * 1e-12  # of equals, the more popular wins

    def __call__(self, histories: list[np.ndarray]) -> np.ndarray:
        """The score of each key after each history, [histories, keys]."""
        scores = np.tile(self._tie_breakers, (len(histories), 1))
        for history_scores, history in zip(scores, histories, strict=True):
            recent = history[-LAST:]
            for row, weight in zip(recent, recency(len(recent)).tolist(), strict=True):
                self._add_items_near(row, weight, history_scores)
        return scores

    def _add_items_near(self, row: int, weight: float, scores: np.ndarray) -> None:
        positions = self._positions[self._starts[row] : self._starts[row + 1]]
        if not len(positions):
            return
        for direction in self._directions:
            near = self._ids[positions + direction * np.arange(1, WINDOW + 1)[:, None]]
            in_same_line = np.logical_and.accumulate(near != BREAK)
            np.add.at(scores, near[in_same_line], weight / len(positions))


def _sample(corpus: EncodedCorpus, counts: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Read stretches of the corpus. Returns their ids, and sampled positions of the `wanted` rows in those.

    A line break parts the stretches, and `WINDOW` of them pad each end.
    """
    stride = math.ceil(corpus.length / MOST_TOKENS)
    starts = range(0, corpus.length, stride * _STRETCH)
    chances = np.zeros(len(counts) + 1)  # the last entry is the one that BREAK, which is −1, looks up
    chances[wanted] = MOST_OCCURRENCES * stride / counts[wanted]

    random = np.random.default_rng(0)
    ids = np.full(len(starts) * (_STRETCH + 1) + 2 * WINDOW, BREAK, np.int32)
    positions = []
    for number, start in enumerate(starts):
        offset = WINDOW + number * (_STRETCH + 1)
        stretch = ids[offset : offset + min(_STRETCH, corpus.length - start)]
        corpus.read_into(start, stretch)
        is_sampled = random.random(len(stretch)) < chances[stretch]
        positions.append(offset + np.flatnonzero(is_sampled).astype(np.int32))
    return ids, np.concatenate(positions)
