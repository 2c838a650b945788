"""From a token stream to batches of context windows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from w2v.config.limits import BREAK


@dataclass(frozen=True)
class Windows:
    centre: torch.Tensor
    """[B] word ids."""
    context: torch.Tensor
    """[B, 2·window] word ids. Unused slots hold the centre word."""
    mask: torch.Tensor
    """[B, 2·window]: whether each slot is used."""


def subsample(tokens: torch.Tensor, keep: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    draws = torch.rand(len(tokens), generator=generator, device=tokens.device)
    return tokens[(tokens == BREAK) | (draws < keep[tokens])]


def batches(tokens: torch.Tensor, reach: torch.Tensor, window: int, count: int) -> Iterator[Windows]:
    """All windows of `tokens` in `count` batches, some perhaps empty. Token i sees `reach[i]` to each side.

    Batch j takes every `count`-th window from the j-th on. Neighbouring windows share their words, so in
    one batch their steps would pile up on the same rows.
    """
    offsets = torch.tensor([*range(-window, 0), *range(1, window + 1)], device=tokens.device)
    padded = torch.nn.functional.pad(tokens, (window, window), value=BREAK)
    line = (padded == BREAK).cumsum(0)
    words = (tokens != BREAK).nonzero()[:, 0]
    for first in range(count):
        places = words[first::count]
        around = places[:, None] + window + offsets
        centre, context = tokens[places], padded[around]
        mask = (offsets.abs() <= reach[places, None]) & (line[around] == line[places + window, None])
        mask &= context != BREAK
        yield Windows(centre, torch.where(mask, context, centre[:, None]), mask)
