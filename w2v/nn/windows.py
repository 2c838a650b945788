"""From a token stream to batches of context windows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from w2v.config.limits import BREAK
from w2v.config.settings import Settings

Band = tuple[int, int]
"""The lowest and highest offset from a window's centre that one step trains."""
MOST_STEP = 0.5
"""The bound on learning rate × pairs in one step."""
MOST_SWING = 1.0
"""The bound on learning rate² × pairs × noise words. Past it, W and V blow each other up at the start."""
MOST_PAIRS = 20


def drawn_reach(window: int, whole: bool) -> int:
    """A window's reach is drawn from 1 to this, and then cut to its band."""
    return 1 << 30 if whole else window


def context_bands(settings: Settings) -> list[Band]:
    """The bands of a window, on the side of its centre that `model.context` asks for."""
    bands, context = _two_sided_bands(settings), settings.model.context
    if context in ("both", "line"):
        return bands
    # The centre word is the one predicted, except in skip-gram with full softmax.
    centre_predicts = settings.model.architecture == "skipgram" and settings.loss.kind.scores_all_words
    if (context == "right") == centre_predicts:
        return [(max(low, 0), high) for low, high in bands if high > 0]
    return [(low, min(high, 0)) for low, high in bands if low < 0]


def _two_sided_bands(settings: Settings) -> list[Band]:
    """A window's offsets as runs that are trained one after another, the nearest first.

    Skip-gram's pairs in one step share their output rows, which so move by the sum of all those pairs'
    gradients. That overshoots in a wide window or at a high rate. Each band is therefore a pass of its own
    over the tokens, with its own noise words.
    """
    window = settings.model.window
    if (
        settings.model.architecture == "cbow"
        or settings.optimizer != "sgd"
        or settings.loss.kind.scores_all_words
    ):
        return [(-window, window)]  # the context is averaged, the steps are scaled, or no rows are shared
    noise = settings.loss.negatives if settings.loss.kind.draws_noise else 1
    half = (
        int(np.clip(min(MOST_STEP / settings.lr, MOST_SWING / (settings.lr**2 * noise)), 2, MOST_PAIRS)) // 2
    )
    right = [(low, min(low + 2 * half - 1, window)) for low in range(half + 1, window + 1, 2 * half)]
    return [
        (-min(half, window), min(half, window)),
        *(b for low, high in right for b in ((low, high), (-high, -low))),
    ]


def bands_within(bands: Sequence[Band], tokens: np.ndarray) -> Sequence[Band]:
    """The first band, and those that the longest line of `tokens` reaches."""
    if len(bands) == 1:
        return bands
    longest = longest_line(tokens)
    return [bands[0], *(band for band in bands[1:] if min(map(abs, band)) < longest)]


def longest_line(tokens: np.ndarray) -> int:
    return int(np.diff(np.flatnonzero(tokens == BREAK), prepend=-1, append=len(tokens)).max() - 1)


@dataclass(frozen=True)
class Windows:
    centre: torch.Tensor
    """[B] word ids."""
    context: torch.Tensor
    """[B, slots] word ids. Unused slots hold the centre word."""
    mask: torch.Tensor
    """[B, slots]: whether each slot is used."""


def subsample(tokens: torch.Tensor, keep: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    draws = torch.rand(len(tokens), generator=generator, device=tokens.device)
    return tokens[(tokens == BREAK) | (draws < keep[tokens])]


class WindowsOf:
    """Cuts windows out of `tokens`, in which token i sees `reach[i]` to each side."""

    def __init__(self, tokens: torch.Tensor, reach: torch.Tensor, band: Band) -> None:
        self.tokens, self._reach, self._margin = tokens, reach, max(map(abs, band))
        self._offsets = torch.tensor([o for o in range(band[0], band[1] + 1) if o], device=tokens.device)
        self.padded = torch.nn.functional.pad(tokens, (self._margin, self._margin), value=BREAK)
        self._line = (self.padded == BREAK).cumsum(0)
        self.places = (tokens != BREAK).nonzero()[:, 0]
        """Of the words, each the centre of one window."""

    def at(self, places: torch.Tensor) -> Windows:
        middle = places[:, None] + self._margin
        around = middle + self._offsets
        centre, context = self.tokens[places], self.padded[around]
        mask = (self._offsets.abs() <= self._reach[places, None]) & (self._line[around] == self._line[middle])
        mask &= (context != BREAK) & (centre != BREAK)[:, None]
        return Windows(centre, torch.where(mask, context, centre[:, None]), mask)


def batches(tokens: torch.Tensor, reach: torch.Tensor, band: Band, count: int) -> Iterator[Windows]:
    """All windows of `tokens` in `count` batches, some perhaps empty.

    Batch j takes every `count`-th window from the j-th on. Neighbouring windows share their words, so in
    one batch their steps would pile up on the same rows.
    """
    windows = WindowsOf(tokens, reach, band)
    return (windows.at(windows.places[first::count]) for first in range(count))


def pieces(tokens: np.ndarray, most: int) -> Iterator[tuple[int, int]]:
    """Stretches of at most `most` tokens. They end at a line end where one is near, to cut no window."""
    start = 0
    while start < len(tokens):
        end = min(start + most, len(tokens))
        if end < len(tokens):
            near = tokens[end - min(most // 2, 1 << 15) : end]
            breaks = np.flatnonzero(near == BREAK)
            end -= len(near) - 1 - int(breaks[-1]) if len(breaks) else 0
        yield start, end
        start = end
