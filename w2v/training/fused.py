"""The fused engine: a kernel trains a whole round, and its change to the tables is the gradient."""

from __future__ import annotations

import time
from typing import Any

import numpy as np
import torch
from torch import nn

from w2v.config.settings import Settings
from w2v.kernels.cpu.step import CpuStep
from w2v.kernels.step import Pair, Step, StepSpec
from w2v.nn.distributions import keep_probability, noise_distribution
from w2v.nn.tables import embedding, initial_tables, table_rows, zero_table
from w2v.nn.windows import context_bands
from w2v.parallel.exchange import Exchange, Traffic, exchange_hook, sparse_rows
from w2v.parallel.merge import Merger, ScaledSum
from w2v.parallel.rows import add_rows, descend_rows, row_differences
from w2v.training.engine import Worker


def step_spec(settings: Settings, counts: np.ndarray, keep: np.ndarray | None = None) -> StepSpec:
    return StepSpec(
        cbow=settings.model.architecture == "cbow",
        window=settings.model.window,
        negatives=settings.loss.negatives,
        keep=keep_probability(counts, settings.model.sample) if keep is None else keep,
        noise=noise_distribution(counts, settings.loss.exponent),
        exact_cbow=settings.model.cbow_gradient == "exact",
        split=tuple(context_bands(settings)),
    )


class FusedEngine:
    """A lone worker: trains in place and exchanges nothing."""

    def __init__(
        self, settings: Settings, counts: np.ndarray, worker: Worker, keep: np.ndarray | None = None
    ) -> None:
        rows, dim, track = table_rows(settings.loss, len(counts)), settings.model.dim, worker.workers > 1
        self.spec = step_spec(settings, counts, keep)
        self.traffic = Traffic()
        self.step: Step
        if worker.device.type == "cpu":
            self.tables = initial_tables(rows, dim, settings.seed, worker.device)
            self.step = CpuStep(*self.tables, self.spec, worker.threads, track)
        else:
            from w2v.kernels.gpu.memory import require_room
            from w2v.kernels.gpu.step import GpuStep

            require_room(max(rows), dim, worker.workers, worker.device)
            self.tables = initial_tables(rows, dim, settings.seed, worker.device)
            self.step = GpuStep(*self.tables, self.spec, track)

    def train_round(
        self, tokens: np.ndarray, share: float, rates: tuple[float, float], seed: int
    ) -> torch.Tensor:
        return self.step(tokens, rates, seed)

    def state(self) -> dict[str, torch.Tensor]:
        return dict(zip("WV", self.tables, strict=True))

    def restore(self, state: dict[str, torch.Tensor]) -> None:
        for name, table in self.state().items():
            table.copy_(state[name])


class Replica(nn.Module):
    """The tables as all workers last agreed on them. The kernel trains a working copy."""

    def __init__(self, working: Pair, touched: Pair, wire: str) -> None:
        super().__init__()
        self.working, self.touched, self.wire = working, touched, getattr(torch, wire)
        self.W, self.V = (
            embedding(zero_table(len(t), t.shape[1], t.device, pad=False).copy_(t)) for t in working
        )
        for table in self.parameters():
            table.grad_dtype = self.wire

    def forward(self) -> torch.Tensor:
        return _WorkingChange.apply(self, self.W.weight, self.V.weight)

    def changes(self) -> list[torch.Tensor]:
        """Agreed minus working values, on the rows touched: a sparse gradient for a step of size 1."""
        gradients = []
        for agreed, working, touched in zip(self.parameters(), self.working, self.touched, strict=True):
            rows = touched.nonzero()[:, 0]
            values = row_differences(agreed.detach(), working, rows, self.wire)
            gradients.append(sparse_rows(rows, values, agreed.shape))
            touched.zero_()
        return gradients

    def descend(self) -> None:
        """Apply the merged gradients, and bring the working copy back in line."""
        for agreed, working in zip(self.parameters(), self.working, strict=True):
            assert agreed.grad is not None
            descend_rows(agreed.detach(), working, agreed.grad._indices()[0], agreed.grad._values())
            agreed.grad = None


class _WorkingChange(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, replica: Replica, W: torch.Tensor, V: torch.Tensor) -> torch.Tensor:
        ctx.replica = replica
        return W.new_zeros(())

    @staticmethod
    def backward(ctx: Any, _: torch.Tensor) -> tuple[torch.Tensor | None, ...]:  # type: ignore[override]
        return None, *ctx.replica.changes()


class DistributedFusedEngine(FusedEngine):
    """One of several workers: after each round DDP exchanges and merges the changes."""

    def __init__(
        self, settings: Settings, counts: np.ndarray, worker: Worker, keep: np.ndarray | None = None
    ) -> None:
        super().__init__(settings, counts, worker, keep)
        self.merger = Merger(settings.train.merge, self.spec, counts, self.tables, worker.workers)
        self.replica = Replica(self.tables, self.step.touched, settings.train.wire)
        self.exchange = Exchange({}, self.traffic)
        self.ddp = nn.parallel.DistributedDataParallel(self.replica)
        self.ddp.register_comm_hook(self.exchange, exchange_hook)
        super().restore({"W": self.replica.W.weight.detach(), "V": self.replica.V.weight.detach()})
        # An empty exchange compiles the row moves, and lets DDP settle its buckets, before the clock starts.
        add_rows(torch.zeros(0, 1), torch.zeros(0).long(), torch.zeros(0, 1, dtype=self.replica.wire))
        self.exchange.merges = {id(table): ScaledSum(1) for table in self.replica.parameters()}
        self.ddp().backward()
        self.replica.descend()

    def train_round(
        self, tokens: np.ndarray, share: float, rates: tuple[float, float], seed: int
    ) -> torch.Tensor:
        totals = self.step(tokens, rates, seed)
        if totals.is_cuda:
            torch.cuda.synchronize(totals.device)  # or the kernel's time would count as the exchange's
        started, before = time.perf_counter(), self.traffic.seconds
        merges = self.merger(sum(rates) / 2, share)
        self.exchange.merges = dict(zip(map(id, self.replica.parameters()), merges, strict=True))
        self.ddp().backward()
        self.replica.descend()
        self.traffic.seconds = before + time.perf_counter() - started
        return totals

    def restore(self, state: dict[str, torch.Tensor]) -> None:
        super().restore(state)
        self.replica.load_state_dict({f"{name}.weight": state[name] for name in "WV"})
