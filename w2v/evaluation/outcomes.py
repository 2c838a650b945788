"""What each strategy did on each item of a benchmark. Scores, halves and intervals all come from this."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import xxhash

from w2v.evaluation.space import Space


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Every array has one entry an item, covered or not."""

    values: dict[str, np.ndarray]
    """For each strategy, and any other scorer, a cosine or a mark from 0 to 1."""
    covered: np.ndarray
    in_search: np.ndarray
    """Whether the item is in the search half."""
    gold: np.ndarray | None = None
    """People's ratings. With them the score is Spearman's correlation; without, the mean of the values."""
    groups: np.ndarray | None = None
    """Items of one group are not independent, and are resampled together."""
    categories: np.ndarray | None = None
    composed: np.ndarray | None = None
    """Whether an item has a word that the vocabulary lacks, and whose vector was composed."""

    def subset(self, keep: np.ndarray) -> Self:
        arrays = {name: array[keep] for name, array in vars(self).items() if isinstance(array, np.ndarray)}
        return replace(self, values={name: value[keep] for name, value in self.values.items()}, **arrays)


class Benchmark(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def score_names(self) -> tuple[str, ...]: ...

    def run(self, space: Space, asked: np.ndarray) -> dict[str, Outcomes]:
        """The outcomes for each score name. Items that are not `asked` count as not covered."""

    @property
    def in_search(self) -> np.ndarray:
        """For each item, whether it is in the search half."""


def search_half(items: Iterable[bytes]) -> np.ndarray:
    """Split items by a hash of their content, the same in every process and for every model."""
    return np.array([xxhash.xxh64_intdigest(item) & 1 for item in items], bool)
