"""The `Step` for subwords, which wraps any other step.

The tokens are trained in pieces. The distinct words of a piece are composed once from their rows, the wrapped
step trains them as if they were whole words, and each word's change is then added to its rows. fastText
composes and adds back for every pair instead, which is much slower.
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

SHORTEST_PIECE = 1 << 11
LONGEST_PIECE = 1 << 17
LEAST_PIECES = 200
"""The fewest pieces in a run, since words learn from each other's n-grams only between pieces."""


class ComposedStep(Step):
    """Trains a table of word rows and n-gram rows, through a step that knows only whole words."""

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
        """`table` is the model's W. `composed` has a row for each word, and is the W that `step` trains.

        `occurrences` counts each word over the whole run, before subsampling. `lr` is the learning rate at
        the start, which sets the cap on an n-gram's update. `frozen_rows` is a mask of the rows of `table`
        that must not change. `threads` is the number of CPU threads that compose words and add changes back.
        """
        self._step = step
        self._composed = composed
        self._table = table
        self._threads = threads
        self._composition = composition
        self.lr_factors = step.lr_factors
        self._piece_tokens = int(np.clip(occurrences.sum() / LEAST_PIECES, SHORTEST_PIECE, LONGEST_PIECE))
        chance_in_piece = -np.expm1(-occurrences * spec.keep * self._piece_tokens / occurrences.sum())
        self._shares = row_shares(composition, chance_in_piece, most_sharing(lr), frozen_rows)
        self._composer = Composer(composition, self._shares).to(table.device)
        word_updates, V_updates = step.updates
        self.updates = table.new_zeros(len(table) if len(word_updates) else 0), V_updates
        self._before = np.empty((min(len(composed), self._piece_tokens), composed.stride(0)), np.float32)
        self._shape = Shape(table.stride(0), 0, False, native_lanes(), 0)
        self._pool = ThreadPoolExecutor(threads, "w2v-subwords")
        self._by_torch = not table.is_cpu or spec.loss.scores_all_words
        self(np.array([BREAK], np.int32), (0.0, 0.0), 0)  # compiles

    def __call__(self, tokens: np.ndarray, lr_range: tuple[float, float], seed: int) -> torch.Tensor:
        totals = self._table.new_zeros(2, dtype=torch.float64)
        random = np.random.default_rng(seed)
        for start, end in stretches(tokens, self._piece_tokens):
            present = np.zeros(len(self._composed) + 1, bool)  # the last entry takes the breaks
            present[tokens[start:end]] = True
            words = np.flatnonzero(present[:-1])
            first_lr, last_lr = np.interp((start, end), (0, len(tokens)), lr_range)
            train = partial(self._step, tokens[start:end], (first_lr, last_lr), int(random.integers(1 << 62)))
            if self._by_torch:
                totals += self._train_piece_in_torch(train, words)
            else:
                totals += self._train_piece(train, words)
        self._move_updates_to_rows()
        return totals

    def optimizer_state(self) -> dict[str, torch.Tensor]:
        return self._step.optimizer_state()

    def inputs(self, words: torch.Tensor) -> torch.Tensor:
        """The current input vectors of these words, each the mean of its rows."""
        rows, _, sizes = self._composer.members(words.flatten())
        means = torch.nn.functional.embedding_bag(rows, self._table, sizes.cumsum(0) - sizes)
        return means.unflatten(0, words.shape)

    def _move_updates_to_rows(self) -> None:
        """The wrapped step counts updates by word. Credit them to each word's rows, unless frozen."""
        word_updates = self._step.updates[0]
        if not len(word_updates):
            return
        changed_words = word_updates.nonzero()[:, 0]
        rows, owners, _ = self._composer.members(changed_words)
        is_trained = self._composer.shares[rows] > 0
        self.updates[0].index_add_(0, rows, word_updates[changed_words][owners] * is_trained)
        word_updates.zero_()

    def _train_piece(self, train: Callable[[], torch.Tensor], words: np.ndarray) -> torch.Tensor:
        """Compose `words`, call `train`, and add their changes to their rows, in compiled loops."""
        starts = self._composition.starts
        tables = self._shape, padded(self._table), padded(self._composed)
        edges = np.append(0, np.cumsum(starts[words + 1] - starts[words]))
        rows = np.zeros(edges[-1] + AHEAD, np.int32)
        list_rows(starts, self._composition.rows, words, edges, rows)
        # Each thread gets about the same number of rows.
        cuts = np.searchsorted(edges, np.linspace(0, edges[-1], self._threads + 1))
        parts = [(edges[low:], rows, words[low:high], self._before[low:high]) for low, high in pairwise(cuts)]
        list(self._pool.map(lambda part: gather(*tables, *part), parts))
        totals = train()
        list(self._pool.map(lambda part: scatter(*tables, self._shares, *part), parts))
        return totals

    def _train_piece_in_torch(self, train: Callable[[], torch.Tensor], distinct: np.ndarray) -> torch.Tensor:
        """Do the work of `_train_piece` in torch, for a GPU or for tables without padding."""
        words = torch.from_numpy(distinct).to(self._table.device)
        before = self.inputs(words)
        self._composed[words] = before
        totals = train()
        rows, owners, _ = self._composer.members(words)
        changes = (self._composed[words] - before)[owners]
        self._table.index_add_(0, rows, changes.mul_(self._composer.shares[rows, None]))
        return totals
