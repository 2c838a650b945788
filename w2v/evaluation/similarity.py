"""Word similarity: do cosines rank pairs of words as people do?"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from w2v.evaluation.controls import CONTROLS, DRAWS
from w2v.evaluation.outcomes import Outcomes, search_half
from w2v.evaluation.space import MISSING, Space, fold


@dataclass(frozen=True, eq=False, repr=False)
class Similarity:
    """A `Benchmark` of rated pairs. Its score is Spearman's correlation of the cosines with the ratings."""

    name: str
    pairs: list[tuple[str, str]]
    ratings: np.ndarray
    ignore_case: bool = False
    """Whether a word matches its most frequent upper- or lower-case form, even if it is a key as written."""

    @property
    def score_names(self) -> tuple[str, ...]:
        return (self.name,)

    @cached_property
    def in_search(self) -> np.ndarray:
        return search_half("\t".join(sorted(map(fold, pair))).encode() for pair in self.pairs)

    def run(self, space: Space, asked: np.ndarray) -> dict[str, Outcomes]:
        rows = space.rows([word for pair in self.pairs for word in pair], self.ignore_case).reshape(-1, 2)
        covered = asked & (rows != MISSING).all(axis=1)
        first, second = rows[covered].T

        def cosines(strategy: str, draw: int = 0) -> np.ndarray:
            found = np.zeros(len(rows))
            found[covered] = np.einsum(
                "nd,nd->n", space.unit(strategy, first, draw), space.unit(strategy, second, draw)
            )
            return found

        values = {}
        for strategy in space.strategies:
            if strategy in CONTROLS:
                values[strategy] = np.stack([cosines(strategy, draw) for draw in range(DRAWS)], axis=1)
            else:
                values[strategy] = cosines(strategy)
        composed = rows.max(axis=1) >= space.size
        return {self.name: Outcomes(values, covered, self.in_search, gold=self.ratings, composed=composed)}
