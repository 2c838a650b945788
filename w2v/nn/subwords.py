"""Composing words from their rows, in plain torch."""

import numpy as np
import torch
from torch import nn

from w2v.tables.ngrams import Composition


def most_sharing(lr: float) -> float:
    """The cap on an n-gram's update, as a multiple of the mean update of the words that have it.

    A lower learning rate allows a higher cap, since each word then corrects less of a shared error.
    """
    return float(np.clip(0.21 / lr, 3, 8))


def row_shares(
    composition: Composition, present: np.ndarray, most: float, frozen_rows: np.ndarray | None = None
) -> np.ndarray:
    """The share of a word's change that each row of the table takes, as float32.

    As in fastText, each row normally takes all of it, so that the word's mean moves by just that change. But
    each word of a step corrects the whole of an error that the words have in common, so an n-gram that many
    of them share would overshoot. Its update is capped at `most` times their mean change. `present` is each
    word's chance of being in a step.

    `frozen_rows` is a mask of the table's rows that take nothing. A word's own row then takes more, to make
    up for its frozen n-grams.
    """
    shares = most / np.maximum(composition.totals(present), most)
    if frozen_rows is not None:
        shares[frozen_rows] = 0
        shares[: len(present)] *= 1 + composition.matrix() @ (shares == 0)
    return shares.astype(np.float32)


class Composer(nn.Module):
    """Looks up words as the means of their rows. `shares` comes from `row_shares`."""

    starts: torch.Tensor
    rows: torch.Tensor
    shares: torch.Tensor

    def __init__(self, composition: Composition, shares: np.ndarray) -> None:
        super().__init__()
        for name, array in (("starts", composition.starts), ("rows", composition.rows), ("shares", shares)):
            self.register_buffer(name, torch.from_numpy(array), persistent=False)

    def members(self, words: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """List the rows of W that make up a flat tensor of word ids.

        Returns those rows one word after another, the index in `words` of each row's word, and each word's
        number of rows.
        """
        sizes = self.starts[words + 1] - self.starts[words]
        owners = torch.repeat_interleave(sizes)
        shifts = self.starts[words + 1] - sizes.cumsum(0)  # from a place in the result to one in `self.rows`
        places = torch.arange(len(owners), device=words.device) + shifts[owners]
        return self.rows[places].long(), owners, sizes

    def means(self, W: torch.Tensor, words: torch.Tensor) -> torch.Tensor:
        """The input vectors of word ids of any shape, each the mean of its rows of `W`."""
        rows, _, sizes = self.members(words.flatten())
        return nn.functional.embedding_bag(rows, W, sizes.cumsum(0) - sizes).unflatten(0, words.shape)

    def forward(self, W: nn.Embedding, ids: torch.Tensor) -> torch.Tensor:
        """The mean of each word's rows. Each row gets the word's whole gradient, times its share."""
        words, places = ids.unique(return_inverse=True)
        rows, owners, sizes = self.members(words)
        parts = W(rows)
        zeros = parts.new_zeros((len(words), parts.shape[1]))
        mean = zeros.index_add(0, owners, parts.detach()) / sizes[:, None]
        total = zeros.index_add(0, owners, parts * self.shares[rows, None])
        return (mean + (total - total.detach()))[places]
