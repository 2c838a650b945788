"""Composing words from their rows, in plain torch."""

import numpy as np
import torch
from torch import nn

from w2v.tables.ngrams import Composition


def most_sharing(lr: float) -> float:
    """How many times its words' mean change an n-gram may take. At a lower rate each corrects less."""
    return float(np.clip(0.21 / lr, 3, 8))


def row_shares(
    composition: Composition, present: np.ndarray, most: float, frozen_rows: np.ndarray | None = None
) -> np.ndarray:
    """float32: the share of a word's change that each row of the table takes.

    As in fastText each takes all of it, so the word moves by just that much. But the words of one step each
    correct the whole of an error that they have in common, and an n-gram that many of them share would
    overshoot. It takes `most` times their mean change instead. `present` is each word's chance of
    being in a step.

    The `frozen_rows` take nothing, and each word's own row makes up for those among its n-grams.
    """
    shares = most / np.maximum(composition.totals(present), most)
    if frozen_rows is not None:
        shares[frozen_rows] = 0
        shares[: len(present)] *= 1 + composition.matrix() @ (shares == 0)
    return shares.astype(np.float32)


class Composer(nn.Module):
    starts: torch.Tensor
    rows: torch.Tensor
    shares: torch.Tensor

    def __init__(self, composition: Composition, shares: np.ndarray) -> None:
        super().__init__()
        for name, array in (("starts", composition.starts), ("rows", composition.rows), ("shares", shares)):
            self.register_buffer(name, torch.from_numpy(array), persistent=False)

    def members(self, words: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The rows of these words, the place in `words` of each row's word, and how many each word has."""
        sizes = self.starts[words + 1] - self.starts[words]
        owners = torch.repeat_interleave(sizes)
        places = (
            torch.arange(len(owners), device=words.device)
            + (self.starts[words + 1] - sizes.cumsum(0))[owners]
        )
        return self.rows[places].long(), owners, sizes

    def forward(self, W: nn.Embedding, ids: torch.Tensor) -> torch.Tensor:
        """The mean's value, with the gradient of the sum of the rows times their shares."""
        words, places = ids.unique(return_inverse=True)
        rows, owners, sizes = self.members(words)
        parts = W(rows)
        zeros = parts.new_zeros((len(words), parts.shape[1]))
        mean = zeros.index_add(0, owners, parts.detach()) / sizes[:, None]
        total = zeros.index_add(0, owners, parts * self.shares[rows, None])
        return (mean + (total - total.detach()))[places]
