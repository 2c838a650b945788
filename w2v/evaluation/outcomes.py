"""What a benchmark is, and what running one gives. Scores, halves and intervals all come from `Outcomes`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import xxhash

from w2v.evaluation.space import Space


@dataclass(frozen=True, eq=False)
class Outcomes:
    """How each strategy did on each item of a benchmark. Every array has an entry for every item.

    An item is one thing that a benchmark asks, such as a pair of words or an analogy question.
    """

    values: dict[str, np.ndarray]
    """Each item's result, by scorer: a cosine if there is `gold`, and otherwise credit from 0 to 1.

    A control's cosines are [items, draws].
    """
    covered: np.ndarray
    """Whether the item was scored. The values of the others mean nothing."""
    in_search: np.ndarray
    """Whether the item is in the search half."""
    gold: np.ndarray | None = None
    """People's ratings. With them the score is Spearman's correlation; without, the mean of the values."""
    groups: np.ndarray | None = None
    """The item's group. Items of one group are not independent, and are resampled together."""
    categories: np.ndarray | None = None
    """The category of an analogy question."""
    composed: np.ndarray | None = None
    """Whether an item has a word that the vocabulary lacks, and whose vector was composed."""
    k: int | None = None
    """The rank up to which an answer earned credit, if there is one."""

    def of_kind(self, composed: bool) -> Self:
        """A copy that covers only the items with a composed word, or only those of known words."""
        is_composed = np.zeros_like(self.covered) if self.composed is None else self.composed
        return replace(self, covered=self.covered & (is_composed == composed))

    def has_items_of(self, other: "Outcomes") -> bool:
        """Whether both ask the same of the same items. `in_search` has a bit of each item's hash."""
        return self.k == other.k and np.array_equal(self.in_search, other.in_search)

    @property
    def independent_items(self) -> int:
        """The number of covered items, in which those of one group count once."""
        return int(self.covered.sum()) if self.groups is None else len(np.unique(self.groups[self.covered]))

    def subset(self, keep: np.ndarray) -> Self:
        """The outcomes of the items for which `keep` is true."""
        arrays = {name: array[keep] for name, array in vars(self).items() if isinstance(array, np.ndarray)}
        return replace(self, values={name: value[keep] for name, value in self.values.items()}, **arrays)


class Benchmark(Protocol):
    """A list of items on which a model can be run, to give one or more named scores."""

    @property
    def name(self) -> str: ...

    @property
    def score_names(self) -> tuple[str, ...]: ...

    def run(self, space: Space, asked: np.ndarray) -> dict[str, Outcomes]:
        """Run the model in `space`, and return the outcomes for each score name.

        `asked` has a boolean for each item. An item that is not asked counts as not covered.
        """

    @property
    def in_search(self) -> np.ndarray:
        """Whether each item is in the search half, and not in the reporting half."""


def search_half(items: Iterable[bytes]) -> np.ndarray:
    """Whether each item is in the search half. A hash decides, the same in every process and model."""
    return np.array([xxhash.xxh64_intdigest(item) & 1 for item in items], bool)
