"""The `Step` interface that every fused kernel implements, and the `StepSpec` that it is built from."""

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
"""The most windows that share one draw of a noise word. The CPU's prefetches assume this number."""


@dataclass(frozen=True)
class StepSpec:
    """Everything about training that stays the same for a whole run."""

    cbow: bool
    window: int
    """The greatest distance from a centre word to a word of its context."""
    negatives: int
    """The number of noise words for each window. Hierarchical and full softmax draw none."""
    keep: np.ndarray
    """float64, by word id: the chance that subsampling keeps each word."""
    noise: np.ndarray
    """The noise distribution, as float64 by word id. Its length is the vocabulary's size, for every loss."""
    exact_cbow: bool = False
    """Whether CBOW divides the context rows' gradient by their number. Otherwise each gets all of it."""
    summed_cbow: bool = False
    """Whether CBOW sums its context and divides the gradient, as gensim's `cbow_mean=0` does. Only the CPU
    kernel reads it."""
    given_bands: tuple[Band, ...] = ()
    """The bands from `nn.bands.context_bands`, or none for one whole window. Kernels read `bands`."""
    noise_uses: int = 1
    """How many windows share each draw of a noise word. Only the CPU kernel shares them."""
    loss: Loss = DEFAULT_LOSS
    tree: Tree | None = None
    """The tree of hierarchical softmax. A window's outputs are then the nodes above its centre word."""
    lr_factors: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.float32))
    """float32 [words, 2]: a factor on the learning rate of each row of W and of V. Empty if all are 1."""
    fixed_window: bool = False
    """Whether every window has its full width, as `model.context=line` asks. Otherwise reach is random."""

    @property
    def reach(self) -> int:
        """The upper bound of a window's random reach: `window`, or a huge number with `fixed_window`."""
        return drawn_reach(self.window, self.fixed_window)

    @property
    def cbow_divides(self) -> tuple[bool, bool]:
        """Whether CBOW divides the sum of its context rows, and their gradient, by their number."""
        return not self.summed_cbow, self.exact_cbow or self.summed_cbow

    @cached_property
    def width(self) -> int:
        """The most rows of V that a window scores. This does not apply to full softmax, which scores all."""
        return self.tree.depth if self.tree else 1 + self.negatives

    @cached_property
    def offsets(self) -> np.ndarray:
        """float32, by row of V: what sampled softmax and NCE subtract from a score. Otherwise empty."""
        if not self.loss.corrects_for_noise:
            return np.zeros(0, np.float32)
        Z = len(self.noise) if self.loss.fixed_partition else 1
        return np.log(Z * self.negatives * self.noise / self.noise.sum()).astype(np.float32)

    @property
    def has_offsets_or_sides(self) -> bool:
        """Whether each output comes with a number: the offset of its score, or the side of its node."""
        return self.loss.corrects_for_noise or self.loss.has_tree

    def output_uses(self, shares: np.ndarray) -> np.ndarray:
        """The expected number of times that one prediction scores each row of V.

        `shares` has each word's probability of being the target.
        """
        if self.tree:
            return self.tree.totals(shares)
        if self.loss.scores_all_words:  # it scores every row, but moves each only by its probability
            return shares
        as_target = np.pad(shares, (0, len(self.noise) - len(shares)))
        as_noise = self.negatives * self.noise / self.noise.sum()
        return as_target + as_noise

    @property
    def bands(self) -> tuple[Band, ...]:
        """The bands of a window, each of which is trained in a pass of its own."""
        return self.given_bands or ((-self.window, self.window),)


class Step(Protocol):
    """A callable that trains W and V in place, on any number of tokens.

    The tables come from `tables.allocation`, and may differ in their number of rows.
    """

    updates: Pair
    """A float32 for each row of W and of V, which tells the merge how much the row was trained. Each score
    that changes a row adds that row's learning rate to it. The counts grow from call to call until the
    exchange resets them. Both tensors are empty if the step was built without `track`.

    W's rows are counted as centre words, since a word is in about as many contexts as its own context has
    words. Where the context lies on one side only, the nearest context word is counted instead.
    """
    lr_factors: torch.Tensor
    """`StepSpec.lr_factors`, which may be overwritten between calls."""

    def __call__(self, tokens: np.ndarray, lr_range: tuple[float, float], seed: int) -> torch.Tensor:
        """Train on int32 word ids, with a `BREAK` between lines.

        The learning rate runs linearly from `lr_range[0]` to `lr_range[1]`. Returns float64 [total loss,
        number of predictions], on the tables' device.
        """

    def optimizer_state(self) -> dict[str, torch.Tensor]:
        """The live tensors, other than the tables, that a checkpoint must hold. SGD has none."""
        return {}


MakeKernel = Callable[[torch.Tensor, torch.Tensor, StepSpec, bool], Step]
"""A function that builds a step from W, V, the spec, and whether the step must count `updates`."""


def update_counts(W: torch.Tensor, V: torch.Tensor, track: bool) -> Pair:
    """Allocate a step's `updates`. They are empty unless `track`, since a lone worker merges nothing."""
    W_updates = W.new_zeros(len(W) if track else 0)
    if V is W:
        return W_updates, W_updates
    return W_updates, V.new_zeros(len(V) if track else 0)
