"""Whose turn it is to be merged. Frequent rows take part in every round, and rare ones take turns.

Until its turn a row keeps each worker's own changes. The turns follow from the counts and the round's number,
so all workers know them, and a resumed run has the same.
"""

import numpy as np
import torch

OCCURRENCES = 18
"""A row is merged about once in this many occurrences of its word, on all workers together."""
LONGEST_PERIOD = 16
LEAST_TURNS = 3
"""In a run, for even the rarest row."""
BUSIEST = 1 << 14, 32
"""The most rows that take part in every round: this many, or one in that many. It bounds the buffers."""


class Turns:
    def __init__(self, occurrences: np.ndarray, rounds: int, workers: int, device: torch.device) -> None:
        """`occurrences` are each row's in a whole run of `rounds`."""
        rank, enough = max(BUSIEST[0], len(occurrences) // BUSIEST[1]), OCCURRENCES * rounds
        if rank < len(occurrences):
            enough = max(enough, np.partition(occurrences, -rank)[-rank])
        longest = np.clip(rounds // LEAST_TURNS, 1, LONGEST_PERIOD)
        wanted = np.clip(2 * enough / np.maximum(occurrences, 1), 1, longest)
        self.periods = torch.from_numpy(2 ** np.log2(wanted).astype(np.uint8)).to(device)
        # Neighbouring rows have different owners. Each owner's rows are spread evenly over the rounds.
        self._phases = (torch.arange(len(occurrences), device=device) // workers).to(torch.uint8)

    def due(self, index: int) -> torch.Tensor:
        """For each row, whether it is merged in this round."""
        return (self._phases + index % LONGEST_PERIOD) & (self.periods - 1) == 0
