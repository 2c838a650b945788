"""The fused engine: a kernel trains a whole round in place."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch

from w2v.config.settings import Settings
from w2v.kernels.composed import ComposedStep
from w2v.kernels.cpu.step import CpuStep
from w2v.kernels.softmax.step import SoftmaxStep
from w2v.kernels.step import NOISE_USES, Step, StepSpec
from w2v.nn.bands import context_bands
from w2v.nn.distributions import rate_factors
from w2v.nn.huffman import Tree
from w2v.parallel.exchange import Traffic
from w2v.parallel.merge import Merger
from w2v.parallel.threads import PRIVATE_ROWS, WorkingSets
from w2v.tables.allocation import initial_tables, table_rows, zero_table
from w2v.training.engine import Engine, Given, Worker
from w2v.training.plan import Round
from w2v.training.sizing import rounds_for_merging

CACHED_ROWS = 4096
"""A table this small stays in the cache, so its windows gain nothing by sharing their noise words."""


def row_rates(settings: Settings, counts: np.ndarray, given: Given, held: bool = False) -> np.ndarray:
    """`StepSpec.factors`"""
    corrected = settings.loss.kind.faster_rare_words
    if not (corrected or given.origin):
        return np.zeros((0, 2), np.float32)
    rates = given.origin.rates(settings, held) if given.origin else np.ones((len(counts), 2))
    if corrected:
        rates *= rate_factors(counts * given.kept(settings, counts))[:, None]
    return rates.astype(np.float32)


def step_spec(settings: Settings, counts: np.ndarray, given: Given | None = None) -> StepSpec:
    given = given or Given()
    return StepSpec(
        cbow=settings.model.architecture == "cbow",
        window=settings.model.window,
        negatives=settings.loss.negatives,
        keep=given.kept(settings, counts),
        noise=given.noise(settings, counts),
        exact_cbow=settings.model.cbow_gradient == "exact",
        split=tuple(context_bands(settings)),
        noise_uses=NOISE_USES if len(counts) > CACHED_ROWS else 1,
        loss=settings.loss.kind,
        tree=(given.tree or Tree.of(counts)) if settings.loss.kind.has_tree else None,
        factors=row_rates(settings, counts, given),
        whole=settings.model.context == "line",
    )


class FusedEngine(Engine):
    """A lone worker: trains in place and exchanges nothing."""

    counts_updates = False
    """Whether the kernel counts each row's updates, which only an exchange needs."""

    def __init__(
        self,
        settings: Settings,
        counts: np.ndarray,
        worker: Worker,
        given: Given | None = None,
        rounds: int = 1,
    ) -> None:
        given = given or Given()
        rows, dim = table_rows(settings.loss, len(counts), settings.model.tied), settings.model.dim
        self._rates = partial(row_rates, settings, counts, given)
        composition = given.composition
        ngram_rows = len(composition.buckets) if composition else 0
        self.spec, self.traffic = step_spec(settings, counts, given), Traffic()
        threads, track, on_gpu = worker.threads, self.counts_updates, worker.device.type != "cpu"
        full = settings.loss.kind.scores_all_words
        merged = not (on_gpu or full or composition) and 0 < rounds_for_merging(settings, threads) <= rounds
        private = min(PRIVATE_ROWS, *rows) * merged
        spare = threads * private
        rows = (rows[0] + ngram_rows, *rows[1:])
        whole = initial_tables([own + spare for own in rows], dim, settings.seed, worker.device, pad=not full)
        self.tables = tuple(table[:own] for table, own in zip(whole, rows, strict=True))
        W, V = whole[0], whole[-1]
        if composition:
            W = zero_table(len(counts), dim, worker.device, pad=not full)
        self._trained, self._inputs = (W, V)[: len(rows)], None
        self.step: Step
        self.sums: dict[str, torch.Tensor] = {}
        """Adagrad's, for full softmax."""
        if full:
            self.step = softmax = SoftmaxStep(W, V, self.spec, counts, settings.train.epochs, track)
            self.sums = dict(zip(("W.sum", "V.sum"), softmax.optimizer.sums[: len(rows)], strict=False))
        elif worker.kernel:
            self.step = worker.kernel(W, V, self.spec, track)
        elif on_gpu:
            from w2v.kernels.gpu.step import GpuStep

            self.step = GpuStep(W, V, self.spec, track)
        else:
            self.step = step = CpuStep(W, V, self.spec, threads, track)
            if private:
                merger = Merger("curvature", self.spec, counts, self.tables, threads)
                self.step = WorkingSets(step, whole, private, threads, merger)
        if composition:
            tokens = (given.origin.seen if given.origin else counts) * settings.train.epochs
            self.step = composed = ComposedStep(
                self.step,
                W,
                whole[0],
                composition,
                self.spec,
                tokens,
                settings.lr,
                given.fixed(settings),
                threads,
            )
            self._inputs = composed.inputs

    def hold_inputs(self, held: bool) -> None:
        self.step.factors.copy_(torch.from_numpy(self._rates(held)))

    def train_round(
        self, tokens: np.ndarray, round_: Round, rates: tuple[float, float], seed: int
    ) -> torch.Tensor:
        return self.step(tokens, rates, seed)

    def state(self) -> dict[str, torch.Tensor]:
        return dict(zip("WV", self.tables, strict=False)) | self.sums

    def restore(self, state: dict[str, torch.Tensor]) -> None:
        for name, own in self.state().items():
            own.copy_(state[name])
