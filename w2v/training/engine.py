"""An engine trains rounds on one worker."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import torch

from w2v.parallel.exchange import Traffic


@dataclass(frozen=True)
class Worker:
    """This process's hardware and rank. With several workers, `torch.distributed` is already set up."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    threads: int = 1
    rank: int = 0
    workers: int = 1


class Engine(Protocol):
    traffic: Traffic

    def train_round(
        self, tokens: np.ndarray, share: float, rates: tuple[float, float], seed: int
    ) -> torch.Tensor:
        """Train, and end with the same tables as every other worker. Returns float64 [loss, predictions].

        `share` is the mean number of tokens that a worker has in this round: unlike `len(tokens)`, it is
        the same everywhere.
        """

    def state(self) -> dict[str, torch.Tensor]:
        """The live tensors that a checkpoint holds: `W`, `V` unless tied, and the optimizer's."""

    def restore(self, state: dict[str, torch.Tensor]) -> None: ...
