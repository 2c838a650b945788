"""An engine trains rounds on one worker."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import torch

from w2v.nn.huffman import Tree
from w2v.parallel.exchange import Traffic
from w2v.training.plan import Round


@dataclass(frozen=True)
class Worker:
    """This process's hardware and rank. With several workers, `torch.distributed` is already set up."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    threads: int = 1
    rank: int = 0
    workers: int = 1


class Given(NamedTuple):
    """A caller's own, in place of those that follow from the words' counts."""

    keep: np.ndarray | None = None
    """The subsampling chances."""
    tree: Tree | None = None


class Engine(Protocol):
    traffic: Traffic

    def train_round(
        self, tokens: np.ndarray, round_: Round, rates: tuple[float, float], seed: int
    ) -> torch.Tensor:
        """Train on this worker's tokens. Returns float64 [loss, predictions]."""

    def state(self) -> dict[str, torch.Tensor]:
        """The live tensors that all workers hold alike: `W`, `V` unless tied, and the optimizer's."""

    def own_state(self) -> dict[str, torch.Tensor]:
        """Those in which workers differ until the last round has ended."""
        return {}

    def restore(self, state: dict[str, torch.Tensor]) -> None: ...
