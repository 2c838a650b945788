"""The `Step` for subwords, around any other.

For each piece of the text, its distinct words are composed once, the other step trains them as whole words,
and their changes go back to their rows. fastText does the first and the last for every pair.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np
import torch

from w2v.config.limits import BREAK
from w2v.kernels.cpu.compose import AHEAD, gather, list_rows, scatter
from w2v.kernels.cpu.simd import Shape, native_lanes
from w2v.kernels.step import Step, StepSpec
from w2v.nn.bands import stretches
from w2v.nn.subwords import Composer, most_sharing, row_shares
from w2v.tables.allocation import padded
from w2v.tables.ngrams import Composition

PIECE_TOKENS = 1 << 11, 1 << 17
LEAST_PIECES = 200
"""In a run. Words learn from each other's n-grams only between pieces."""


class ComposedStep(Step):
    def __init__(
        self,
        step: Step,
        composed: torch.Tensor,
        table: torch.Tensor,
        composition: Composition,
        spec: StepSpec,
        occurrences: np.ndarray,
        lr: float,
        frozen_rows: np.ndarray | None,
        threads: int,
    ) -> None:
        """`step` trains `composed` as its W. `occurrences` are each word's in the whole run."""
        self._step, self._composed, self._table, self._threads = step, composed, table, threads
        self._composition, self.lr_factors = composition, step.lr_factors
        self._piece = int(np.clip(occurrences.sum() / LEAST_PIECES, *PIECE_TOKENS))
        present = -np.expm1(-occurrences * spec.keep * self._piece / occurrences.sum())
        self._shares = row_shares(composition, present, most_sharing(lr), frozen_rows)
        self._composer = Composer(composition, self._shares).to(table.device)
        self.updates = table.new_zeros(len(table) * bool(len(step.updates[0]))), step.updates[1]
        self._before = np.empty((min(len(composed), self._piece), composed.stride(0)), np.float32)
        self._shape = Shape(table.stride(0), 0, False, native_lanes(), 0)
        self._pool = ThreadPoolExecutor(threads, "w2v-subwords")
        self._by_torch = not table.is_cpu or spec.loss.scores_all_words
        self(np.array([BREAK], np.int32), (0.0, 0.0), 0)  # compiles

    def __call__(self, tokens: np.ndarray, lr_range: tuple[float, float], seed: int) -> torch.Tensor:
        totals, random = self._table.new_zeros(2, dtype=torch.float64), np.random.default_rng(seed)
        for start, end in stretches(tokens, self._piece):
            present = np.zeros(len(self._composed) + 1, bool)
            present[tokens[start:end]] = True
            words = np.flatnonzero(present[:-1])
            first, last = np.interp((start, end), (0, len(tokens)), lr_range)
            train = partial(self._step, tokens[start:end], (first, last), int(random.integers(1 << 62)))
            totals += self._around_in_torch(train, words) if self._by_torch else self._around(train, words)
        if len(counted := self._step.updates[0]):
            rows, owners, _ = self._composer.members(changed := counted.nonzero()[:, 0])
            self.updates[0].index_add_(0, rows, counted[changed][owners] * (self._composer.shares[rows] > 0))
            counted.zero_()
        return totals

    def optimizer_state(self) -> dict[str, torch.Tensor]:
        return self._step.optimizer_state()

    def inputs(self, words: torch.Tensor) -> torch.Tensor:
        """These words as they are now."""
        rows, _, sizes = self._composer.members(words.flatten())
        means = torch.nn.functional.embedding_bag(rows, self._table, sizes.cumsum(0) - sizes)
        return means.unflatten(0, words.shape)

    def _around(self, train: Callable[[], torch.Tensor], words: np.ndarray) -> torch.Tensor:
        starts, tables = self._composition.starts, (self._shape, padded(self._table), padded(self._composed))
        edges = np.append(0, np.cumsum(starts[words + 1] - starts[words]))
        rows = np.zeros(edges[-1] + AHEAD, np.int32)
        list_rows(starts, self._composition.rows, words, edges, rows)
        cuts = np.searchsorted(edges, np.linspace(0, edges[-1], self._threads + 1))
        parts = [(edges[low:], rows, words[low:high], self._before[low:high]) for low, high in pairwise(cuts)]
        list(self._pool.map(lambda part: gather(*tables, *part), parts))
        totals = train()
        list(self._pool.map(lambda part: scatter(*tables, self._shares, *part), parts))
        return totals

    def _around_in_torch(self, train: Callable[[], torch.Tensor], distinct: np.ndarray) -> torch.Tensor:
        words = torch.from_numpy(distinct).to(self._table.device)
        self._composed[words] = before = self.inputs(words)
        totals = train()
        rows, owners, _ = self._composer.members(words)
        changes = (self._composed[words] - before)[owners]
        self._table.index_add_(0, rows, changes.mul_(self._composer.shares[rows, None]))
        return totals
