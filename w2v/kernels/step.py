"""What the fused CPU and GPU steps have in common."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from w2v.nn.windows import Band

Pair = tuple[torch.Tensor, torch.Tensor]
"""One tensor for W, and one for V."""


@dataclass(frozen=True)
class StepSpec:
    """Everything about negative-sampling training that stays the same for a whole run."""

    cbow: bool
    window: int
    negatives: int
    keep: np.ndarray
    """float64, by word id: the chance that subsampling keeps each word."""
    noise: np.ndarray
    """float64, by row of V: the noise distribution."""
    exact_cbow: bool = False
    """Divide the context rows' gradient by their number, as the mathematics says."""
    split: tuple[Band, ...] = ()
    """From `context_bands`. Empty trains a whole window in one step."""
    noise_uses: int = 1
    """On a CPU, the windows that share each draw of a noise word."""

    @property
    def bands(self) -> tuple[Band, ...]:
        return self.split or ((-self.window, self.window),)


class Step(Protocol):
    """Trains `W` and `V` in place. They are tables from `nn.tables`, each with its own number of rows."""

    updates: Pair
    """A float32 for each row of W, and of V: a step adds rate × the scores through which it changes the row.

    A word is in about as many contexts as its own context has words, so W's rows are counted as centre words.
    """

    def __call__(self, tokens: np.ndarray, rates: tuple[float, float], seed: int) -> torch.Tensor:
        """Train on int32 word ids with `BREAK`s, the rate running linearly from `rates[0]` to `rates[1]`.

        Returns float64 [loss total, predictions made], on the tables' device.
        """


def update_counts(W: torch.Tensor, V: torch.Tensor, track: bool) -> Pair:
    """Empty unless `track`: a lone worker has no use for them."""
    return W.new_zeros(len(W) * track), V.new_zeros(len(V) * track)
