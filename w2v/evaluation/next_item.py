"""The benchmark for items: where does the last item of a sequence rank, given those before it?"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from w2v.config.limits import BREAK
from w2v.corpus.encoded import EncodedCorpus
from w2v.corpus.sources.local import read_rows
from w2v.corpus.tokens import Tokens
from w2v.errors import FormatError, SettingsError
from w2v.evaluation.cooccurrence import Cooccurrence
from w2v.evaluation.outcomes import Outcomes, search_half
from w2v.evaluation.space import MISSING, Space
from w2v.vectors.chunks import chunks
from w2v.vectors.histories import histories_in
from w2v.vectors.model import Model
from w2v.vectors.recommender import default_cosine_weight, recent_means

NAMES = ("next_hit_rate", "next_ndcg")
SEQUENCES = 5000
"""The most sequences that are scored."""
FITTING_SEQUENCES = 100, 1000
"""The fewest and the most sequences on which the cosine weight of `recommend` is fitted."""
COSINE_WEIGHTS = (0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)
"""The weights that are tried. The scores change little between neighbouring ones."""
_CELLS = 1 << 22
"""About this many scores are computed at once."""
Scorer = Callable[[list[np.ndarray]], np.ndarray]
"""A function from histories to the score of each key after each, [histories, keys]."""


@dataclass(frozen=True, eq=False, repr=False)
class NextItem:
    """A `Benchmark` of hit rate@k and NDCG@k, among all keys but those that the sequence has had already.

    Each strategy ranks by cosine. `recommend`, popularity and any baselines are scored beside them.
    """

    keys: list[str]
    sequences: list[np.ndarray]
    """Each sequence, as indices into `keys`."""
    k: int = 10
    baselines: dict[str, np.ndarray] = field(default_factory=dict)
    """The rank of each sequence's last item, by the name of a baseline that needs no model."""
    cut_at_spaces: bool = False
    """Whether the sequences come from text, so that several neighbours may make up one key of a model."""
    for_fitting: list[np.ndarray] = field(default_factory=list)
    """Further sequences, which are never scored, since the cosine weight is fitted on them."""
    name = "next_item"
    score_names = NAMES

    @classmethod
    def of(cls, keys: list[str], ids: np.ndarray, k: int = 10, fitting: bool = False) -> NextItem:
        """Make the benchmark from a sample of the sequences that have at least two items.

        `ids` holds the sequences end to end, as indices into `keys`. Each must be followed by `BREAK`. With
        `fitting`, up to half of them are set aside for `fit_cosine_weight`, if that is enough to fit on.
        """
        ends = np.flatnonzero(ids == BREAK)
        starts = np.append(0, ends[:-1] + 1)[: len(ends)]
        lines = np.random.default_rng(0).permutation(np.flatnonzero(ends - starts > 1))
        fewest, most = FITTING_SEQUENCES
        set_aside = min(len(lines) // 2, most) if fitting and len(lines) // 2 >= fewest else 0
        scored = min(len(lines) - set_aside, SEQUENCES)
        sequences = [ids[starts[line] : ends[line]].copy() for line in lines[: scored + set_aside]]
        return cls(keys, sequences[:scored], k, for_fitting=sequences[scored:])

    @classmethod
    def read(cls, path: str | os.PathLike[str], k: int = 10, encoding: str = "utf-8") -> NextItem:
        """Read sequences from any file that could be a corpus: one on each line, or in each list."""
        rows = read_rows(path, encoding)
        tokens = Tokens.from_lists(pa.array(histories_in(rows, []), pa.list_(pa.string())))
        benchmark = cls.of(tokens.words.to_pylist(), tokens.ids, k)
        if not benchmark.sequences:
            raise FormatError(
                f"{path} holds no sequence of two items. Put one on each line, with spaces between its items."
            )
        return replace(benchmark, cut_at_spaces=any(isinstance(row, str) for row in rows))

    def with_cooccurrence(self, corpus: EncodedCorpus, forward: bool) -> NextItem:
        """A copy that also scores the `Cooccurrence` baseline, counted in the training corpus.

        With `forward`, the baseline counts only the items that follow an item.
        """
        covered, histories, targets = self.scorable(corpus.words())
        ranks = np.full(len(covered), np.inf)
        if histories:
            scorer = Cooccurrence(corpus, histories, forward)
            ranks[covered] = _ranks(scorer, histories, targets, corpus.vocab_size)
        return replace(self, baselines={"cooccurrence": ranks})

    def fit_cosine_weight(self, model: Model) -> float | None:
        """The cosine weight with the best sum of hit rate and NDCG, on the sequences for fitting.

        Returns None if too few of them can be scored, or if the model cannot recommend.
        """
        _, histories, targets = replace(self, sequences=self.for_fitting).scorable(model.words)
        if 2 * len(histories) < FITTING_SEQUENCES[0]:
            return None
        try:
            recommender = model.recommender
        except SettingsError:
            return None
        gains = np.zeros(len(COSINE_WEIGHTS))
        for chunk in chunks(len(histories), len(model.words), _CELLS):
            logs, cosines = (
                np.log(recommender.by_loss(histories[chunk])),
                recommender.cosines(histories[chunk]),
            )
            for index, weight in enumerate(COSINE_WEIGHTS):
                ranks = np.array(_ranks_in(logs + weight * cosines, histories[chunk], targets[chunk]))
                gains[index] += np.sum(ranks <= self.k) + _gains(ranks, self.k).sum()
        # Of weights that do equally well, the nearest to the default is taken.
        best = [weight for weight, gain in zip(COSINE_WEIGHTS, gains, strict=True) if gain == gains.max()]
        return min(best, key=lambda weight: abs(weight - default_cosine_weight(len(model.words))))

    @property
    def in_search(self) -> np.ndarray:
        texts = (f"{number}\0{self.keys[sequence[-1]]}" for number, sequence in enumerate(self.sequences))
        return search_half(text.encode() for text in texts)

    def run(self, space: Space, asked: np.ndarray) -> dict[str, Outcomes]:
        covered, histories, targets = self.scorable(space.model.words, asked)
        ranks = {}
        for name, make_scorer in _scorers(space).items():
            ranks[name] = np.full(len(covered), np.inf)
            if histories:
                ranks[name][covered] = _ranks(make_scorer(), histories, targets, space.size)
        ranks |= self.baselines
        hits = {name: (rank <= self.k).astype(np.float64) for name, rank in ranks.items()}
        gains = {name: _gains(rank, self.k) for name, rank in ranks.items()}
        return {
            "next_hit_rate": Outcomes(hits, covered, self.in_search, k=self.k),
            "next_ndcg": Outcomes(gains, covered, self.in_search, k=self.k),
        }

    def scorable(
        self, words: list[str], asked: np.ndarray | None = None
    ) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        """Which sequences can be scored, and the histories and last items of those, as rows of `words`.

        A sequence needs a known item in its history, and a known last item that is not a repeat.
        """
        row_of = {word: row for row, word in enumerate(words)}
        sequences = [[self.keys[index] for index in sequence] for sequence in self.sequences]
        if self.cut_at_spaces:
            sequences = histories_in([" ".join(sequence) for sequence in sequences], words)
        covered = np.zeros(len(self.sequences), bool)
        histories = []
        targets = []
        for number, sequence in enumerate(sequences):
            if asked is not None and not asked[number]:
                continue
            rows = np.array([row_of.get(key, MISSING) for key in sequence], np.intp)
            history, target = rows[:-1][rows[:-1] != MISSING], rows[-1]
            if len(history) and target != MISSING and target not in history:
                covered[number] = True
                histories.append(history)
                targets.append(target)
        return covered, histories, np.array(targets, np.intp)


def _scorers(space: Space) -> dict[str, Callable[[], Scorer]]:
    """Functions that make each scorer. A scorer may hold a whole table, so only one is made at a time."""

    def by_cosine(strategy: str) -> Scorer:
        table = space.unit(strategy, slice(space.size))
        return lambda histories: recent_means(table, histories) @ table.T

    def by_popularity() -> Scorer:
        ranks = np.argsort(np.argsort(-space.model.counts, kind="stable"))
        return lambda histories: np.tile(-ranks.astype(np.float32), (len(histories), 1))

    scorers: dict[str, Callable[[], Scorer]] = {name: partial(by_cosine, name) for name in space.strategies}
    with suppress(SettingsError):  # vectors alone cannot recommend
        recommender = space.model.recommender
        scorers["recommend"] = lambda: partial(
            recommender.probabilities, cosine_weight=space.model.cosine_weight
        )
    return scorers | {"popularity": by_popularity}


def _ranks(scorer: Scorer, histories: Sequence[np.ndarray], targets: np.ndarray, size: int) -> np.ndarray:
    ranks = []
    for chunk in chunks(len(histories), size, _CELLS):
        ranks += _ranks_in(scorer(list(histories[chunk])), histories[chunk], targets[chunk])
    return np.array(ranks)


def _ranks_in(scores: np.ndarray, histories: Sequence[np.ndarray], targets: np.ndarray) -> list[int]:
    """The rank of each target: the number of unseen keys, itself included, that score at least as high."""
    ranks = []
    for key_scores, seen, target in zip(scores, histories, targets, strict=True):
        key_scores[seen] = -np.inf
        ranks.append(int(np.count_nonzero(key_scores >= key_scores[target])))
    return ranks


def _gains(ranks: np.ndarray, k: int) -> np.ndarray:
    """What each rank adds to NDCG@k."""
    return (ranks <= k) / np.log2(1 + ranks)
