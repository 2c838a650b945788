"""Adagrad for steps that hold many predictions of each word.

Such a step overshoots along the few steep directions. The swings then fill Adagrad's sums, which stalls all
other directions. So along a steep direction a row's gradient is divided by 1 + a, as in an implicit step:

    a = the row's learning rate × its predictions × the curvature's eigenvalue
"""

import torch

from w2v.kernels.softmax.gradients import Gradients
from w2v.kernels.step import update_counts

STEEP = 24
"""The number of steepest directions that are damped."""
CBOW_STEEP = 128
"""CBOW damps more directions, since its steps are fewer and longer."""
SAMPLE = 1024
"""The number of rows from which the curvature is estimated."""
CBOW_POOL = 3
"""CBOW's hidden vectors vary like the mean of this many rows, and related rows move together."""


class DampedAdagrad:
    """The optimizer of fused full softmax. `sums` holds Adagrad's sums of squared gradients."""

    def __init__(
        self,
        W: torch.Tensor,
        V: torch.Tensor,
        shares: torch.Tensor,
        cbow: bool,
        track: bool,
        lr_factors: torch.Tensor,
    ) -> None:
        """`shares` is each word's share of all targets, and `lr_factors` is as in `StepSpec`.

        With `track`, `updates` are counted as in `Step`, at Adagrad's effective learning rate.
        """
        self._tables = W, V
        self._shares = shares
        self._pool = CBOW_POOL if cbow else 1
        self._sample = _quantiles(shares)
        self._steep = CBOW_STEEP if cbow else STEEP
        self._lr_factors = lr_factors
        W_sums = torch.full_like(W, 0.1)
        V_sums = W_sums if V is W else torch.full_like(V, 0.1)
        self.sums = W_sums, V_sums
        self.updates = update_counts(W, V, track)

    def __call__(self, gradients: Gradients, lr: float) -> None:
        """Take one step. This overwrites the gradients."""
        W, V = self._tables
        rows, dW, dV, uses, totals = gradients
        # These are each row's effective learning rate times its predictions.
        W_steps = uses[:, 0] / self.sums[0][rows].mean(1).sqrt() * lr
        V_steps = self._shares / self.sums[1].mean(1).sqrt() * (lr * totals[1].float())
        # W's curvature is the outputs' covariance, and V's the hidden vectors' mean outer product.
        outputs = V[self._sample]
        inputs = W[rows[_quantiles(uses[:, 0])]]
        _damp(dW, outputs - outputs.mean(0), W_steps * self._pool, self._steep)
        _damp(dV, inputs.mean(0).lerp(inputs, self._pool**-0.5), V_steps, self._steep)
        # A row's factor scales its step. On the gradient it would be divided out again by Adagrad's sums.
        if V is W:
            dV.index_add_(0, rows, dW)
        else:
            self.sums[0].index_add_(0, rows, dW.square())
            W.index_add_(0, rows, self._scaled(dW / self.sums[0][rows].sqrt_(), rows, 0), alpha=-lr)
        root_of_sums = self.sums[1].addcmul_(dV, dV).sqrt()
        V.addcdiv_(self._scaled(dV, slice(None), 1), root_of_sums, value=-lr)
        if len(self.updates[0]):
            self.updates[0].index_add_(0, rows, self._scaled(W_steps[:, None], rows, 0)[:, 0])
            self.updates[1].add_(self._scaled(V_steps[:, None], slice(None), 1)[:, 0])

    def _scaled(self, values: torch.Tensor, rows: torch.Tensor | slice, table: int) -> torch.Tensor:
        """Values for some rows of W (0) or V (1), times the factors on those rows' learning rates."""
        return values * self._lr_factors[rows, table, None] if len(self._lr_factors) else values


def _quantiles(weights: torch.Tensor) -> torch.Tensor:
    """Choose `SAMPLE` rows in proportion to their weights, without randomness."""
    edges = weights.cumsum(0)
    levels = (torch.arange(SAMPLE).to(edges) + 0.5) * edges[-1] / SAMPLE
    return torch.searchsorted(edges, levels).clamp(max=len(edges) - 1)


def _damp(gradient: torch.Tensor, sample: torch.Tensor, steps: torch.Tensor, steep: int = STEEP) -> None:
    """Divide `gradient` by 1 + a along the steepest directions of `sample`'s mean outer product."""
    values, vectors = torch.linalg.eigh((sample.T @ sample / SAMPLE).nan_to_num(0, 0, 0).double())
    a = steps[:, None] * values[-steep:].clamp(min=0).float()
    U = vectors[:, -steep:].float()
    gradient.addmm_(gradient @ U * (a / (1 + a)), U.T, alpha=-1)
