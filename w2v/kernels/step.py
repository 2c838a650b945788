"""What the fused CPU and GPU steps have in common."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
import torch

from w2v.config.losses import DEFAULT_LOSS, Loss
from w2v.nn.bands import Band, drawn_reach
from w2v.nn.huffman import Tree

Pair = tuple[torch.Tensor, torch.Tensor]
"""One tensor for W, and one for V. A tied model has the same in both places."""
Tables = tuple[torch.Tensor, ...]
"""One tensor for W, and one for V unless the model is tied."""
NOISE_USES = 5
"""The most windows that share a draw of a noise word, and so the number that the CPU's prefetches expect."""


@dataclass(frozen=True)
class StepSpec:
    """Everything about training that stays the same for a whole run."""

    cbow: bool
    window: int
    negatives: int
    keep: np.ndarray
    """float64, by word id: the chance that subsampling keeps each word."""
    noise: np.ndarray
    """float64, by row of V: the noise distribution."""
    exact_cbow: bool = False
    """Divide the context rows' gradient by their number, as the mathematics says."""
    given_bands: tuple[Band, ...] = ()
    """From `context_bands`. Empty trains a whole window in one step."""
    noise_uses: int = 1
    """On a CPU, the windows that share each draw of a noise word."""
    loss: Loss = DEFAULT_LOSS
    tree: Tree | None = None
    """For hierarchical softmax. A window's outputs are then the nodes above its centre word."""
    lr_factors: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.float32))
    """float32 [words, 2]: on the learning rate of each row of W, and of V. Empty where all are 1."""
    fixed_window: bool = False
    """Every window has its full width. Otherwise each draws its own."""

    @property
    def reach(self) -> int:
        return drawn_reach(self.window, self.fixed_window)

    @cached_property
    def width(self) -> int:
        """The most rows of V that a window scores."""
        return self.tree.depth if self.tree else 1 + self.negatives

    @cached_property
    def offsets(self) -> np.ndarray:
        """float32, by row of V: what sampled softmax and NCE take off a score. Empty for other losses."""
        if not self.loss.corrects_for_noise:
            return np.zeros(0, np.float32)
        Z = len(self.noise) if self.loss.fixed_partition else 1
        return np.log(Z * self.negatives * self.noise / self.noise.sum()).astype(np.float32)

    @property
    def has_offsets_or_sides(self) -> bool:
        """Whether each output comes with a number: the offset of its score, or the side of its node."""
        return self.loss.corrects_for_noise or self.loss.has_tree

    def output_uses(self, shares: np.ndarray) -> np.ndarray:
        """How often a prediction scores each row of V, if words are its target in these shares."""
        if self.tree:
            return self.tree.totals(shares)
        if self.loss.scores_all_words:  # it scores all, but moves each by its probability
            return shares
        return (
            np.pad(shares, (0, len(self.noise) - len(shares)))
            + self.negatives * self.noise / self.noise.sum()
        )

    @property
    def bands(self) -> tuple[Band, ...]:
        return self.given_bands or ((-self.window, self.window),)


class Step(Protocol):
    """Trains `W` and `V` in place. They come from `tables.allocation`, and may differ in their rows."""

    updates: Pair
    """A float32 for each row of W, and of V: a step adds rate × the scores through which it changes the row.

    A word is in about as many contexts as its own context has words, so W's rows are counted as centre words.
    Where the context is on one side, its nearest word is counted instead.
    """
    lr_factors: torch.Tensor
    """`StepSpec.lr_factors`, which may be overwritten between calls."""

    def __call__(self, tokens: np.ndarray, lr_range: tuple[float, float], seed: int) -> torch.Tensor:
        """Train on int32 word ids with `BREAK`s, the rate running linearly from `lr_range[0]` to `lr_range[1]`.

        Returns float64 [loss total, predictions made], on the tables' device.
        """

    def optimizer_state(self) -> dict[str, torch.Tensor]:
        """The live tensors, other than the tables, that a checkpoint must hold. SGD has none."""
        return {}


MakeKernel = Callable[[torch.Tensor, torch.Tensor, StepSpec, bool], Step]
"""Builds a step from W, V, the spec, and whether the step must count `updates`."""


def update_counts(W: torch.Tensor, V: torch.Tensor, track: bool) -> Pair:
    """Empty unless `track`: a lone worker has no use for them."""
    of_W = W.new_zeros(len(W) * track)
    return of_W, of_W if V is W else V.new_zeros(len(V) * track)
