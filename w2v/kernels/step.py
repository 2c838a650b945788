"""What the fused CPU and GPU steps have in common."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch


@dataclass(frozen=True)
class StepSpec:
    """Everything about negative-sampling training that stays the same for a whole run."""

    cbow: bool
    window: int
    negatives: int
    keep: np.ndarray
    """float64 [N]: the chance that subsampling keeps each word."""
    noise: np.ndarray
    """float64 [N]: the noise distribution."""
    exact_cbow: bool = False
    """Divide the context rows' gradient by their number, as the mathematics says."""


class Step(Protocol):
    """Trains `W` and `V` in place. They are float32 [N, D] views of rows padded with zeros to `ROW_ALIGN`."""

    touched: torch.Tensor
    """uint8 [2, N] beside the tables. A step marks the W and V rows that it changes; callers clear it."""

    def __call__(self, tokens: np.ndarray, rates: tuple[float, float], seed: int) -> torch.Tensor:
        """Train on int32 word ids with `BREAK`s, the rate running linearly from `rates[0]` to `rates[1]`.

        Returns float64 [loss total, predictions made], on the tables' device.
        """


ROW_ALIGN = 16
