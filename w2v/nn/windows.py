"""From a token stream to batches of context windows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from w2v.config.limits import BREAK
from w2v.nn.bands import Band


@dataclass(frozen=True)
class Windows:
    """A batch of B windows, each a centre word and its context."""

    centre: torch.Tensor
    """[B] word ids."""
    context: torch.Tensor
    """[B, slots] word ids. Unused slots hold the centre word."""
    mask: torch.Tensor
    """[B, slots]: whether each slot is used."""


def subsample(tokens: torch.Tensor, keep: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Keep each word with its chance in `keep`, and keep every line break."""
    draws = torch.rand(len(tokens), generator=generator, dtype=torch.float32, device=tokens.device)
    return tokens[(tokens == BREAK) | (draws < keep[tokens])]


class WindowsOf:
    """Cuts windows out of `tokens`. Token i sees `reach[i]` to each side, within its line and `band`."""

    def __init__(self, tokens: torch.Tensor, reach: torch.Tensor, band: Band) -> None:
        self.tokens = tokens
        self._reach = reach
        self._margin = max(map(abs, band))
        self._offsets = torch.tensor([o for o in range(band[0], band[1] + 1) if o], device=tokens.device)
        self.padded = torch.nn.functional.pad(tokens, (self._margin, self._margin), value=BREAK)
        """The tokens, with as many breaks added at each end as the band's largest offset."""
        self._line = (self.padded == BREAK).cumsum(0)
        self.places = (tokens != BREAK).nonzero()[:, 0]
        """The positions of the tokens that are words. Each is the centre of one window."""

    def at(self, places: torch.Tensor) -> Windows:
        """The windows whose centres are at these positions."""
        middle = places[:, None] + self._margin
        around = middle + self._offsets
        centre = self.tokens[places]
        context = self.padded[around]
        mask = (self._offsets.abs() <= self._reach[places, None]) & (self._line[around] == self._line[middle])
        mask &= (context != BREAK) & (centre != BREAK)[:, None]
        return Windows(centre, torch.where(mask, context, centre[:, None]), mask)


def batches(tokens: torch.Tensor, reach: torch.Tensor, band: Band, count: int) -> Iterator[Windows]:
    """Deal all windows of `tokens` into `count` batches, some of which may be empty.

    Batch j takes every `count`-th window from the j-th on. Neighbouring windows share their words, so in
    one batch their steps would pile up on the same rows.
    """
    windows = WindowsOf(tokens, reach, band)
    return (windows.at(windows.places[first::count]) for first in range(count))
