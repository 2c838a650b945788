"""The benchmark for items: where does the last item of a sequence rank, given those before it?"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from w2v.config.limits import BREAK
from w2v.corpus.encoded import EncodedCorpus
from w2v.corpus.sources.local import read_sequences
from w2v.corpus.tokens import Tokens
from w2v.errors import FormatError, SettingsError
from w2v.evaluation.cooccurrence import Cooccurrence
from w2v.evaluation.outcomes import Outcomes, search_half
from w2v.evaluation.space import MISSING, Space
from w2v.vectors.recommender import recent_means
from w2v.vectors.strategies import pieces

NAMES = ("next_hit_rate", "next_ndcg")
SEQUENCES = 5000
"""The most that are scored."""
Scorer = Callable[[list[np.ndarray]], np.ndarray]
"""From histories to a score for each key."""


@dataclass(frozen=True, eq=False, repr=False)
class NextItem:
    """Hit rate@k and NDCG@k among all keys but those already seen. A strategy ranks by cosine."""

    keys: list[str]
    sequences: list[np.ndarray]
    """Places in `keys`."""
    k: int = 10
    baselines: dict[str, np.ndarray] = field(default_factory=dict)
    """Ranks that need no model."""
    name = "next_item"
    score_names = NAMES

    @classmethod
    def of(cls, keys: list[str], ids: np.ndarray, k: int = 10) -> NextItem:
        """A sample of the lines of a stream that have two items."""
        ends = np.flatnonzero(ids == BREAK)
        starts = np.append(0, ends[:-1] + 1)[: len(ends)]
        lines = np.random.default_rng(0).permutation(np.flatnonzero(ends - starts > 1))[:SEQUENCES]
        return cls(keys, [ids[starts[line] : ends[line]].copy() for line in lines], k)

    @classmethod
    def read(cls, path: str | os.PathLike[str], k: int = 10, encoding: str = "utf-8") -> NextItem:
        """Any file that is a corpus: a sequence on each line, or in each list."""
        tokens = Tokens.from_lists(pa.array(read_sequences(path, encoding), pa.list_(pa.string())))
        if not (benchmark := cls.of(tokens.words.to_pylist(), tokens.ids, k)).sequences:
            raise FormatError(
                f"{path} holds no sequence of two items. Put one on each line, with spaces between its items."
            )
        return benchmark

    def with_cooccurrence(self, corpus: EncodedCorpus, forward: bool) -> NextItem:
        """With the baseline that counts in the text that was trained."""
        covered, histories, targets = self._asked(corpus.words())
        ranks = np.full(len(covered), np.inf)
        if histories:
            ranks[covered] = _ranks(
                Cooccurrence(corpus, histories, forward), histories, targets, corpus.vocab_size
            )
        return NextItem(self.keys, self.sequences, self.k, {"cooccurrence": ranks})

    @property
    def in_search(self) -> np.ndarray:
        texts = ("\0".join([str(i), self.keys[own[-1]]]) for i, own in enumerate(self.sequences))
        return search_half(text.encode() for text in texts)

    def run(self, space: Space, asked: np.ndarray) -> dict[str, Outcomes]:
        covered, histories, targets = self._asked(space.model.words, asked)
        ranks = {}
        for name, make in _scorers(space).items():
            ranks[name] = np.full(len(covered), np.inf)
            if histories:
                ranks[name][covered] = _ranks(make(), histories, targets, space.size)
        ranks |= self.baselines
        hits = {name: (own <= self.k) * 1.0 for name, own in ranks.items()}
        gains = {name: hits[name] / np.log2(1 + own) for name, own in ranks.items()}
        return {
            name: Outcomes(marks, covered, self.in_search)
            for name, marks in zip(NAMES, (hits, gains), strict=True)
        }

    def _asked(
        self, words: list[str], asked: np.ndarray | None = None
    ) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        """Which sequences can be scored, and their histories and last items as rows. A repeat cannot."""
        row_of = {word: row for row, word in enumerate(words)}
        rows = np.array([row_of.get(key, MISSING) for key in self.keys], np.intp)
        targets = np.array([rows[own[-1]] for own in self.sequences], np.intp)
        histories = [own[own != MISSING] for own in (rows[own[:-1]] for own in self.sequences)]
        covered = np.array(
            [len(own) and last not in own for own, last in zip(histories, targets, strict=True)], bool
        )
        covered &= (targets != MISSING) & (True if asked is None else asked)
        return covered, [histories[i] for i in np.flatnonzero(covered)], targets[covered]


def _scorers(space: Space) -> dict[str, Callable[[], Scorer]]:
    """Each is made when its turn comes, since it holds a table."""

    def by_cosine(strategy: str) -> Scorer:
        table = space.unit(strategy, slice(space.size))
        return lambda histories: recent_means(table, histories) @ table.T

    def by_popularity() -> Scorer:
        places = np.argsort(np.argsort(-space.model.counts, kind="stable"))
        return lambda histories: np.tile(-places.astype(np.float32), (len(histories), 1))

    scorers: dict[str, Callable[[], Scorer]] = {name: partial(by_cosine, name) for name in space.strategies}
    with suppress(SettingsError):  # vectors alone cannot recommend
        recommender = space.model.recommender
        scorers["recommend"] = lambda: recommender.probabilities
    return scorers | {"popularity": by_popularity}


def _ranks(scorer: Scorer, histories: Sequence[np.ndarray], targets: np.ndarray, size: int) -> np.ndarray:
    """1 + the unseen keys that score at least as high as the target."""
    ranks = []
    for piece in pieces(len(histories), size, 1 << 22):
        for scores, seen, target in zip(
            scorer(list(histories[piece])), histories[piece], targets[piece], strict=True
        ):
            scores[seen] = -np.inf
            ranks.append(np.count_nonzero(scores >= scores[target]))
    return np.array(ranks)
