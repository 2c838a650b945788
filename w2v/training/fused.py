"""The fused engine: a kernel trains a whole round in place."""

from __future__ import annotations

import numpy as np
import torch

from w2v.config.settings import Settings
from w2v.kernels.cpu.step import CpuStep
from w2v.kernels.step import Step, StepSpec
from w2v.nn.distributions import keep_probability, noise_distribution
from w2v.nn.tables import initial_tables, table_rows
from w2v.nn.windows import context_bands
from w2v.parallel.exchange import Traffic
from w2v.parallel.merge import Merger
from w2v.parallel.threads import PRIVATE_ROWS, WorkingSets
from w2v.training.engine import Engine, Worker
from w2v.training.plan import Round
from w2v.training.sizing import rounds_for_merging

NOISE_USES = 5
CACHED_ROWS = 4096
"""A table this small stays in the cache, so its windows gain nothing by sharing their noise words."""


def step_spec(settings: Settings, counts: np.ndarray, keep: np.ndarray | None = None) -> StepSpec:
    return StepSpec(
        cbow=settings.model.architecture == "cbow",
        window=settings.model.window,
        negatives=settings.loss.negatives,
        keep=keep_probability(counts, settings.model.sample) if keep is None else keep,
        noise=noise_distribution(counts, settings.loss.exponent),
        exact_cbow=settings.model.cbow_gradient == "exact",
        split=tuple(context_bands(settings)),
        noise_uses=NOISE_USES if len(counts) > CACHED_ROWS else 1,
    )


class FusedEngine(Engine):
    """A lone worker: trains in place and exchanges nothing."""

    def __init__(
        self,
        settings: Settings,
        counts: np.ndarray,
        worker: Worker,
        keep: np.ndarray | None = None,
        rounds: int = 1,
    ) -> None:
        rows, dim, track = table_rows(settings.loss, len(counts)), settings.model.dim, worker.workers > 1
        self.spec, self.traffic = step_spec(settings, counts, keep), Traffic()
        self.step: Step
        if worker.device.type != "cpu":
            from w2v.kernels.gpu.memory import require_room
            from w2v.kernels.gpu.step import GpuStep

            require_room(max(rows), dim, worker.workers, worker.device)
            self.tables = initial_tables(rows, dim, settings.seed, worker.device)
            self.step = GpuStep(*self.tables, self.spec, track)
            return
        threads = worker.threads
        private = min(PRIVATE_ROWS, *rows) if 0 < rounds_for_merging(settings, threads) <= rounds else 0
        whole = initial_tables(
            (rows[0] + threads * private, rows[1] + threads * private), dim, settings.seed, worker.device
        )
        self.tables = whole[0][: rows[0]], whole[1][: rows[1]]
        self.step = step = CpuStep(*whole, self.spec, threads, track)
        if private:
            merger = Merger("curvature", self.spec, counts, self.tables, threads)
            self.step = WorkingSets(step, whole, private, threads, merger)

    def train_round(
        self, tokens: np.ndarray, round_: Round, rates: tuple[float, float], seed: int
    ) -> torch.Tensor:
        return self.step(tokens, rates, seed)

    def state(self) -> dict[str, torch.Tensor]:
        return dict(zip("WV", self.tables, strict=True))

    def restore(self, state: dict[str, torch.Tensor]) -> None:
        for name, table in zip("WV", self.tables, strict=True):
            table.copy_(state[name])
