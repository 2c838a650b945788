"""Which keys of a continued model have been trained against which.

The score of an input vector with an output vector that it never met is arbitrary, and may be high. So
`recommend` must know which pairs have met. A key's *generation* is the number of the training that first
fitted its output vector. The training from scratch is number 1, and 0 means that no training has.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Generations(NamedTuple):
    of_keys: np.ndarray
    """Each key's generation."""
    met: np.ndarray
    """A row of packed bits for each key. Bit g says whether its input vector has met generation g."""

    @classmethod
    def from_scratch(cls, keys: int) -> Generations:
        """The generations of a model that was trained once, in which every key has met all others."""
        return cls(np.ones(keys, np.int32), np.packbits(np.tile([False, True], (keys, 1)), axis=1))

    @classmethod
    def untrained(cls, keys: int) -> Generations:
        """The generations of a model that has no output vectors yet."""
        return cls(np.zeros(keys, np.int32), np.zeros((keys, 1), np.uint8))

    def continued(self, old_rows: np.ndarray, is_in_corpus: np.ndarray, frozen: bool) -> Generations:
        """The generations after one more training, in which the present keys have the rows `old_rows`."""
        keys, latest = len(is_in_corpus), int(self.of_keys.max()) + 1
        of_keys = np.zeros(keys, np.int32)
        of_keys[old_rows] = self.of_keys
        of_keys[is_in_corpus & (of_keys == 0)] = latest

        met = np.zeros((keys, latest + 1), bool)
        met[old_rows, :latest] = np.unpackbits(self.met, axis=1, count=latest)
        met[is_in_corpus, latest] = True
        # A frozen input vector learns nothing about the earlier generations, whose outputs are frozen too.
        has_moved = is_in_corpus.copy()
        if frozen:
            has_moved[old_rows] = False
        met[has_moved, 1:] = True
        return Generations(of_keys, np.packbits(met, axis=1))

    def met_by(self, rows: np.ndarray) -> np.ndarray:
        """For each key, whether any of these input vectors has met its output vector."""
        generations_met = np.unpackbits(np.bitwise_or.reduce(self.met[rows]))
        return generations_met.view(bool)[self.of_keys]
