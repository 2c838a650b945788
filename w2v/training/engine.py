"""An engine trains rounds on one worker."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import torch

from w2v.config.settings import Settings
from w2v.kernels.step import MakeKernel
from w2v.nn.distributions import keep_probability, noise_distribution
from w2v.nn.huffman import Tree
from w2v.parallel.exchange import Traffic
from w2v.tables.ngrams import Composition
from w2v.training.origin import Origin
from w2v.training.plan import Round


@dataclass(frozen=True)
class Worker:
    """This process's hardware and rank. With several workers, `torch.distributed` is already set up."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    threads: int = 1
    rank: int = 0
    workers: int = 1
    kernel: MakeKernel | None = None
    """A window kernel to use instead of the device's own, such as one with another tuning."""


class Given(NamedTuple):
    """A caller's own, in place of those that follow from the vocabulary."""

    keep: np.ndarray | None = None
    """The subsampling chances."""
    tree: Tree | None = None
    composition: Composition | None = None
    origin: Origin | None = None

    def kept(self, settings: Settings, counts: np.ndarray) -> np.ndarray:
        return keep_probability(counts, settings.model.sample) if self.keep is None else self.keep

    def fixed(self, settings: Settings) -> np.ndarray | None:
        return self.origin.old if self.origin and settings.train.freeze else None

    def noise(self, settings: Settings, counts: np.ndarray) -> np.ndarray:
        noise = noise_distribution(counts, settings.loss.exponent)
        if self.origin:  # not 0, since two losses take its logarithm
            noise = noise * np.maximum(self.origin.noise_words(settings, self.kept(settings, counts)), 1e-20)
            noise /= noise.sum()
        return noise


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

    def hold_inputs(self, held: bool) -> None:
        """Keep the input vectors of the origin's words fixed, or let them learn."""
