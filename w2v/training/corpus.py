"""What training needs of a corpus. The encoded corpus offers it, and so does a plain array."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np


class Corpus(Protocol):
    """A stream of int32 word ids with `BREAK` between lines, and the vocabulary that they index."""

    @property
    def length(self) -> int:
        """The number of ids in the stream, line breaks included."""

    def words(self) -> list[str]:
        """The vocabulary. Only subwords need it."""

    def counts(self) -> np.ndarray:
        """Each word's occurrences, by id. In continued training they include the earlier model's."""

    def read_into(self, start: int, out: np.ndarray) -> None:
        """Fill `out` from the stream, from position `start` on."""


@dataclass(frozen=True)
class ArrayCorpus:
    """A corpus in memory, whose words are named by their ids."""

    ids: np.ndarray
    word_counts: np.ndarray

    @property
    def length(self) -> int:
        return len(self.ids)

    def words(self) -> list[str]:
        return list(map(str, range(len(self.word_counts))))

    def counts(self) -> np.ndarray:
        return self.word_counts

    def read_into(self, start: int, out: np.ndarray) -> None:
        out[:] = self.ids[start : start + len(out)]
