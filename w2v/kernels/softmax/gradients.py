"""Full softmax's gradients, as three matrix products.

With H the hidden vectors, n how many predictions each makes, and C how often it has each word as its target:

    E = n · softmax(H·Vᵀ) − C        ∂H = E·V        ∂V = Eᵀ·H

Skip-gram predicts the same distribution wherever a word occurs, so many of its windows share one row of H.
"""

from typing import NamedTuple

import torch

from w2v.kernels.cpu.mean_softmax import MeanSoftmax
from w2v.nn.windows import Windows


class Gradients(NamedTuple):
    """The gradients of one step's summed loss."""

    rows: torch.Tensor
    """The distinct rows of W that have a gradient."""
    W: torch.Tensor
    """The gradient of each of `rows`."""
    V: torch.Tensor
    """The gradient of every row of V."""
    uses: torch.Tensor
    """The number of predictions behind each of `rows`, as [rows, 1]. Exact CBOW counts fractions of one."""
    totals: torch.Tensor
    """The loss, and the number of predictions."""


def _errors(
    H: torch.Tensor, V: torch.Tensor, rows: torch.Tensor, targets: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    """Return E / n, n and the totals, where `H[rows[i]]` predicts `targets[i]`."""
    n = rows.bincount(minlength=len(H)).to(H.dtype)
    cells = rows * len(V) + targets
    errors = H @ V.T
    torch.softmax(errors, 1, out=errors)
    loss = -errors.view(-1)[cells].clamp_(min=1e-37).log_().sum(dtype=torch.float64)
    errors.view(-1).index_add_(0, cells, -1 / n[rows])
    return errors, n[:, None], torch.stack([loss, n.sum(dtype=torch.float64)])


def _by_row(words: torch.Tensor, gradients: torch.Tensor, uses: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Return the distinct words, and the sums of `gradients` and of `uses` for each."""
    rows, places = words.unique(return_inverse=True)
    return rows, *(x.new_zeros((len(rows), x.shape[1])).index_add_(0, places, x) for x in (gradients, uses))


def skipgram(W: torch.Tensor, V: torch.Tensor, windows: Windows, groups: torch.Tensor) -> Gradients:
    """Skip-gram's gradients, with one row of H for each group of windows.

    `groups` holds each window's group, rising from 0. The windows of a group have the same centre word.
    """
    words = groups.new_zeros(int(groups[-1]) + 1).scatter_(0, groups, windows.centre)
    H = W[words]
    rows = groups[:, None].expand_as(windows.mask)[windows.mask]
    errors, n, totals = _errors(H, V, rows, windows.context[windows.mask])
    distinct, dW, uses = _by_row(words, errors @ V * n, n)
    return Gradients(distinct, dW, errors.T @ (H * n), uses, totals)


def cbow(W: torch.Tensor, V: torch.Tensor, windows: Windows, exact: bool) -> Gradients:
    """CBOW's gradients, with one row of H for each window. `exact` is `StepSpec.exact_cbow`."""
    size = windows.mask.sum(1, keepdim=True).clamp(min=1)
    H = (W[windows.context] * windows.mask[:, :, None]).sum(1) / size
    rows = windows.mask.any(1).nonzero()[:, 0]
    errors, n, totals = _errors(H, V, rows, windows.centre[rows])
    weight = n / size if exact else n
    pair_windows = windows.mask.nonzero()[:, 0]
    pair_gradients = (errors @ V * weight)[pair_windows]
    distinct, dW, uses = _by_row(windows.context[windows.mask], pair_gradients, weight[pair_windows])
    return Gradients(distinct, dW, errors.T @ (H * n), uses, totals)


def cbow_by_words(
    W: torch.Tensor, V: torch.Tensor, text: torch.Tensor, windows: Windows, kernel: MeanSoftmax
) -> Gradients:
    """CBOW's gradients for consecutive windows, with one row of H for each distinct word of their `text`.

    `text` holds the token at each window's centre, breaks included, and `window` more tokens at each end.
    """
    words, rows = text.clamp(min=0).unique(return_inverse=True)
    H = W[words]
    mask = windows.mask
    errors_for_W, errors_for_V, loss = kernel(H, V, rows, windows.centre, mask)
    weights = mask.to(W.dtype)
    if kernel.exact:
        weights = mask / mask.sum(1, keepdim=True).clamp(min=1)
    uses = windows.context.clamp(min=0).flatten().bincount(weights.flatten(), len(W))[words, None].to(W.dtype)
    totals = torch.tensor([loss, mask.any(1).sum()], dtype=torch.float64)
    return Gradients(words, errors_for_W @ V, errors_for_V.T @ H, uses, totals)
