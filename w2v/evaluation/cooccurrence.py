"""The baseline that counts: how often an item is near each of the last few seen, summed over those."""

import numpy as np

from w2v.config.limits import BREAK
from w2v.corpus.encoded import EncodedCorpus
from w2v.vectors.recommender import LAST, recency

WINDOW = 5
MOST_TOKENS, MOST_OCCURRENCES = 1 << 25, 2000
"""It reads this much of a corpus, in stretches spread over it, and looks around an item this often."""
_STRETCH = 1 << 20


class Cooccurrence:
    def __init__(self, corpus: EncodedCorpus, histories: list[np.ndarray], forward: bool) -> None:
        """With `forward`, only the items after one are near it."""
        counts, random = corpus.counts(), np.random.default_rng(0)
        starts = range(0, corpus.length, _STRETCH)[:: -(-corpus.length // MOST_TOKENS)]
        chances, wanted = np.zeros(len(counts) + 1), np.concatenate([rows[-LAST:] for rows in histories])
        chances[wanted] = MOST_OCCURRENCES * starts.step / _STRETCH / counts[wanted]
        self._ids = np.full(len(starts) * (_STRETCH + 1) + 2 * WINDOW, BREAK, np.int32)
        found = []
        for number, start in enumerate(starts):
            at = WINDOW + number * (_STRETCH + 1)
            corpus.read_into(start, stretch := self._ids[at : at + min(_STRETCH, corpus.length - start)])
            found.append(at + np.flatnonzero(random.random(len(stretch)) < chances[stretch]).astype(np.int32))
        places = np.concatenate(found)
        self._places = places[np.argsort(self._ids[places], kind="stable")]
        self._edges = np.append(0, np.bincount(self._ids[places], minlength=len(counts)).cumsum())
        self._sides, self._ties = (1,) if forward else (1, -1), counts / counts.max() * 1e-12

    def __call__(self, histories: list[np.ndarray]) -> np.ndarray:
        scores = np.tile(self._ties, (len(histories), 1))
        for own, rows in zip(scores, histories, strict=True):
            for row, weight in zip(rows[-LAST:], recency(len(rows[-LAST:])).tolist(), strict=True):
                places = self._places[self._edges[row] : self._edges[row + 1]]
                for side in self._sides if len(places) else ():
                    near = self._ids[places + side * np.arange(1, WINDOW + 1)[:, None]]
                    np.add.at(own, near[np.logical_and.accumulate(near != BREAK)], weight / len(places))
        return scores
