"""The `Step` for subwords in torch, for a GPU or for full softmax. The CPU kernel composes its own pieces."""

import numpy as np
import torch

from w2v.config.limits import BREAK
from w2v.kernels.pieces import Pieces
from w2v.kernels.step import Step
from w2v.nn.bands import stretches
from w2v.nn.subwords import Composer


class ComposedStep(Step):
    """Trains a table of word rows and n-gram rows, through a step that knows only whole words."""

    def __init__(self, step: Step, composed: torch.Tensor, table: torch.Tensor, pieces: Pieces) -> None:
        """`table` is the model's W. `composed` has a row for each word, and is the W that `step` trains."""
        self._step = step
        self._composed = composed
        self._table = table
        self._piece_tokens = pieces.tokens
        self._composer = Composer(pieces.composition, pieces.row_shares).to(table.device)
        self.lr_factors = step.lr_factors
        word_updates, V_updates = step.updates
        self.updates = table.new_zeros(len(table) if len(word_updates) else 0), V_updates

    def __call__(self, tokens: np.ndarray, lr_range: tuple[float, float], seed: int) -> torch.Tensor:
        totals = self._table.new_zeros(2, dtype=torch.float64)
        random = np.random.default_rng(seed)
        for start, end in stretches(tokens, self._piece_tokens):
            first_lr, last_lr = np.interp((start, end), (0, len(tokens)), lr_range)
            totals += self._train_piece(tokens[start:end], (first_lr, last_lr), int(random.integers(1 << 62)))
        self._move_updates_to_rows()
        return totals

    def optimizer_state(self) -> dict[str, torch.Tensor]:
        return self._step.optimizer_state()

    def _train_piece(self, tokens: np.ndarray, lr_range: tuple[float, float], seed: int) -> torch.Tensor:
        """Compose the words of a piece, train them, and add their changes to their rows."""
        distinct = np.unique(tokens[tokens != BREAK]).astype(np.int64)
        words = torch.from_numpy(distinct).to(self._table.device)
        rows, owners, sizes = self._composer.members(words)
        before = torch.nn.functional.embedding_bag(rows, self._table, sizes.cumsum(0) - sizes)
        self._composed[words] = before
        totals = self._step(tokens, lr_range, seed)
        changes = (self._composed[words] - before)[owners]
        self._table.index_add_(0, rows, changes.mul_(self._composer.shares[rows, None]))
        return totals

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
