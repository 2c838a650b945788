"""An engine holds one worker's tables, and trains them a round at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import torch

from w2v.kernels.step import MakeKernel
from w2v.parallel.exchange import Traffic
from w2v.training.layout import Layout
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

    @property
    def layout(self) -> Layout:
        """The layout of a group of workers like this one."""
        return Layout(self.workers, self.threads, self.device.type != "cpu", self.threads)


class Engine(Protocol):
    """The interface through which the loop and checkpoints use the fused or the autograd engine."""

    traffic: Traffic
    """The running totals of what this worker has sent to the others, and of the time that it waited."""

    def train_round(
        self, tokens: np.ndarray, round_: Round, lr_range: tuple[float, float], seed: int
    ) -> torch.Tensor:
        """Train on this worker's tokens, while the learning rate goes from `lr_range[0]` to `lr_range[1]`.

        Returns a float64 tensor of two numbers on the worker's device: the summed loss and the number of
        predictions.
        """

    def state(self) -> dict[str, torch.Tensor]:
        """The live tensors that all workers hold alike: `W`, `V` unless tied, and the optimizer's."""

    def worker_state(self) -> dict[str, torch.Tensor]:
        """The live tensors in which workers differ, until the last round has ended."""
        return {}

    def restore(self, state: dict[str, torch.Tensor]) -> None:
        """Copy a saved `state` into the live tensors."""

    def set_lr_factors(self, factors: np.ndarray) -> None:
        """Replace `Lexicon.lr_factors`, between two rounds."""


@contextmanager
def torch_for_training(threads: int) -> Iterator[None]:
    """Set torch up as training needs it, whatever the host program has set, and put that back afterwards."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(before)
