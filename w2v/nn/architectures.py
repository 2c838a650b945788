"""Architectures: what is predicted, and from which hidden vector."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch

from w2v.nn.windows import Windows

Inputs = Callable[[torch.Tensor], torch.Tensor]
"""A function from word ids to their input vectors."""


@dataclass(frozen=True)
class Predictions:
    """A batch of predictions. In each of B windows, H hidden vectors of size D each predict T words."""

    hidden: torch.Tensor
    """[B, H, D]"""
    targets: torch.Tensor
    """[B, T]"""
    mask: torch.Tensor
    """[B, H, T]: whether each prediction counts."""


def skipgram(W: Inputs, windows: Windows) -> Predictions:
    """The centre word predicts each context word."""
    return Predictions(W(windows.centre)[:, None], windows.context, windows.mask[:, None, :])


def mirrored_skipgram(W: Inputs, windows: Windows) -> Predictions:
    """Each context word predicts the centre word.

    Over a corpus these are skip-gram's pairs, grouped by target, so a window needs only one set of outputs.
    """
    return Predictions(W(windows.context), windows.centre[:, None], windows.mask[:, :, None])


def cbow(W: Inputs, windows: Windows, exact: bool = True) -> Predictions:
    """The mean of the context predicts the centre word.

    Unless `exact`, every context row gets the mean's whole gradient, as in the original word2vec.
    """
    size = windows.mask.sum(1)[:, None, None]
    total = (W(windows.context) * windows.mask[:, :, None]).sum(1, keepdim=True)
    mean = total / size.clamp(min=1)
    if not exact:  # this has the value of the mean and the gradient of the sum
        mean = mean.detach() + (total - total.detach())
    return Predictions(mean, windows.centre[:, None], size > 0)
