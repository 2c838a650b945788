"""Turns: the rounds in which each row is exchanged. A frequent row goes in every round.

Until a rarer row's turn, each worker keeps its changes to it. The turns follow from the counts and the
round's number, so all workers know them, and a resumed run has the same ones.
"""

import numpy as np
import torch

from w2v.parallel.change import STRIPE, by_owner

OCCURRENCES = 18
"""A row has a turn about once in this many occurrences of its word, on all workers together. At 32, many
workers score lower on analogies."""
LONGEST_PERIOD = 16
"""The most rounds from one turn of a row to its next."""
LEAST_TURNS = 3
"""The fewest turns that any row has in a run."""
BUSY_ROWS = 1 << 14
BUSY_ONE_IN = 32
"""At most `BUSY_ROWS` rows go in every round, or one in `BUSY_ONE_IN` of a larger table. This bounds the
exchange's buffers. The exception is a run of under 2 × `LEAST_TURNS` rounds, which always sends every row."""


def turn_periods(occurrences: np.ndarray, rounds: int) -> np.ndarray:
    """The rounds from one turn of each row to its next, as powers of two in uint8.

    `occurrences` counts each row's word over a run of `rounds`, on all workers, before subsampling. The row
    of an n-gram or of a tree's node has the total of its words.
    """
    rank = max(BUSY_ROWS, len(occurrences) // BUSY_ONE_IN)
    enough = OCCURRENCES * rounds  # a row with more occurrences than this goes in every round
    if rank < len(occurrences):
        enough = max(enough, np.partition(occurrences, -rank)[-rank])
    longest = np.clip(rounds // LEAST_TURNS, 1, LONGEST_PERIOD)
    wanted = np.clip(2 * enough / np.maximum(occurrences, 1), 1, longest)
    return 2 ** np.log2(wanted).astype(np.uint8)


class Turns:
    """The turns of one table's rows, which have these `turn_periods`."""

    def __init__(self, periods: np.ndarray, workers: int, device: torch.device) -> None:
        rows = torch.arange(len(periods), dtype=torch.int32)
        rows = rows[by_owner(rows, workers)]
        # Each owner's stripes of rows are spread evenly over the rounds.
        phases = (rows // (STRIPE * workers)).to(torch.uint8)
        masks = torch.from_numpy(periods)[rows] - 1  # a period is a power of two
        self._cycle = [rows[(phases + index) & masks == 0].to(device) for index in range(periods.max())]

    def due(self, index: int) -> torch.Tensor:
        """The rows whose turn is in round `index`, as int32 in the order of `by_owner`."""
        return self._cycle[index % len(self._cycle)]
