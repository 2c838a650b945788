"""The fused engine: a kernel trains a whole round in place."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from w2v.config.settings import Settings
from w2v.kernels.composed import ComposedStep
from w2v.kernels.cpu.step import CpuStep, piece_rows
from w2v.kernels.pieces import Pieces
from w2v.kernels.softmax.step import SoftmaxStep
from w2v.kernels.step import NOISE_USES, Step, StepSpec, Tables
from w2v.nn.bands import context_bands
from w2v.nn.distributions import rare_word_lr_factors
from w2v.parallel.exchange import Traffic
from w2v.parallel.merge import Merger
from w2v.parallel.passes import Threads
from w2v.parallel.threads import WorkingSets, most_private_rows
from w2v.tables.allocation import initial_tables, table_rows, zero_table
from w2v.training.engine import Engine, Worker
from w2v.training.lexicon import Lexicon
from w2v.training.plan import Round
from w2v.training.sizing import rounds_for_merging

CACHED_ROWS = 4096
"""A table this small stays in the cache, so its windows gain nothing by sharing their noise words."""


class FusedEngine(Engine):
    """The engine of a lone worker, which trains in place and exchanges nothing."""

    counts_updates = False
    """Whether the kernel counts each row's updates, which only an exchange needs."""
    calls_a_round = 1
    """How often a round calls the step. Working sets are merged after each call."""

    def __init__(self, settings: Settings, lexicon: Lexicon, worker: Worker, rounds: int = 1) -> None:
        self._settings, self._lexicon, self.traffic = settings, lexicon, Traffic()
        self.spec = step_spec(settings, lexicon)
        self.allocation = allocate_tables(settings, lexicon, worker, self.spec, rounds * self.calls_a_round)
        self.tables = self.allocation.tables
        self.step = make_step(settings, lexicon, worker, self.spec, self.allocation, self.counts_updates)

    def set_lr_factors(self, factors: np.ndarray) -> None:
        self.step.lr_factors.copy_(torch.from_numpy(_kernel_factors(self._settings, self._lexicon, factors)))

    def train_round(
        self, tokens: np.ndarray, round_: Round, lr_range: tuple[float, float], seed: int
    ) -> torch.Tensor:
        return self.step(tokens, lr_range, seed)

    def state(self) -> dict[str, torch.Tensor]:
        return dict(zip("WV", self.tables, strict=False)) | self.step.optimizer_state()

    def restore(self, state: dict[str, torch.Tensor]) -> None:
        for name, tensor in (self.state() | self.step.optimizer_state()).items():
            if name in state:  # the checkpoint of several workers has no optimizer's state
                tensor.copy_(state[name])


@dataclass(frozen=True)
class Allocation:
    """The memory that a worker trains in. Each tuple has W, and V unless the model is tied."""

    tables: Tables
    """The model's tables. With subwords, W has a row for each word and then one for each bucket."""
    kernel_tables: Tables
    """What the kernel trains. The CPU kernel has the model's tables, followed by any rows that its threads
    have to themselves. With subwords, any other kernel's W is a table of the composed words."""
    private_rows: int = 0
    """The most rows in each thread's working set."""
    pieces: Pieces | None = None
    """The pieces in which subwords are composed for the kernel. It is None without subwords."""


def allocate_tables(
    settings: Settings,
    lexicon: Lexicon,
    worker: Worker,
    spec: StepSpec,
    calls: int,
    lend: Callable[[list[int]], Tables] | None = None,
) -> Allocation:
    """Allocate and initialize a worker's tables, for a run of this many `calls` of the step.

    A caller that has tables of its own gives `lend`, which is told the rows that each of them needs.
    """
    words, dim = len(lexicon.counts), settings.model.dim
    rows = list(table_rows(settings.loss, words, settings.model.tied))
    rows[0] += lexicon.ngram_rows
    pieces = _pieces(settings, lexicon, worker, spec)
    private_rows = 0
    if _on_cpu_kernel(settings, worker) and has_working_sets(settings, lexicon, worker.threads, calls):
        private_rows = min(most_private_rows(worker.threads), *rows)
    spare_rows = [worker.threads * private_rows] * len(rows)
    if pieces and _on_cpu_kernel(settings, worker):
        spare_rows[0] = pieces.threads * piece_rows(pieces)
    allocated_rows = [count + spare for count, spare in zip(rows, spare_rows, strict=True)]
    if lend:
        allocated = lend(allocated_rows)
    else:
        allocated = initial_tables(allocated_rows, dim, settings.seed, worker.device, settings.window_kernel)
    tables = tuple(table[:count] for table, count in zip(allocated, rows, strict=True))
    if pieces and not _on_cpu_kernel(settings, worker):
        allocated = zero_table(words, dim, worker.device, pad=settings.window_kernel), allocated[1]
    return Allocation(tables, allocated, private_rows, pieces)


def make_step(
    settings: Settings,
    lexicon: Lexicon,
    worker: Worker,
    spec: StepSpec,
    allocation: Allocation,
    counts_updates: bool,
) -> Step:
    """The kernel for this loss and device, within the step for working sets or subwords where they apply."""
    W, V = allocation.kernel_tables[0], allocation.kernel_tables[-1]
    if _on_cpu_kernel(settings, worker):
        cpu_step = CpuStep(W, V, spec, worker.threads, counts_updates, allocation.pieces)
        if not allocation.private_rows:
            return cpu_step
        merger = Merger(
            "curvature", spec, lexicon.counts, allocation.tables, worker.threads, Threads(worker.threads)
        )
        return WorkingSets(
            cpu_step, allocation.kernel_tables, allocation.private_rows, worker.threads, merger
        )
    step: Step
    if not settings.window_kernel:
        step = SoftmaxStep(W, V, spec, lexicon.counts, int(settings.train.epochs), counts_updates)
    elif worker.kernel:
        step = worker.kernel(W, V, spec, counts_updates)
    else:
        from w2v.kernels.gpu.step import GpuStep  # imports Triton

        step = GpuStep(W, V, spec, counts_updates)
    return ComposedStep(step, W, allocation.tables[0], allocation.pieces) if allocation.pieces else step


def step_spec(settings: Settings, lexicon: Lexicon) -> StepSpec:
    """The settings and the lexicon, in the form that the kernels take."""
    return StepSpec(
        cbow=settings.model.architecture == "cbow",
        window=settings.model.window,
        negatives=settings.loss.negatives,
        keep=lexicon.keep,
        noise=lexicon.noise,
        exact_cbow=settings.model.cbow_gradient == "exact",
        given_bands=tuple(context_bands(settings)),
        noise_uses=NOISE_USES if len(lexicon.counts) > CACHED_ROWS else 1,
        loss=settings.loss.kind,
        tree=lexicon.tree,
        lr_factors=_kernel_factors(settings, lexicon, lexicon.lr_factors),
        fixed_window=settings.model.context == "line",
    )


def _kernel_factors(settings: Settings, lexicon: Lexicon, lr_factors: np.ndarray | None) -> np.ndarray:
    """`StepSpec.lr_factors`: those of continued training, times those of `train.faster_rare_words`."""
    if not (settings.faster_rare_words and settings.window_kernel):
        return np.zeros((0, 2), np.float32) if lr_factors is None else lr_factors.copy()
    kept_counts = lexicon.counts * lexicon.keep
    output_counts = kept_counts
    if lexicon.tree:  # a node is used by all the words below it, and there is one node fewer than words
        output_counts = np.resize(lexicon.tree.totals(kept_counts), len(kept_counts))
    factors = rare_word_lr_factors(np.column_stack([kept_counts, output_counts]))
    return (factors if lr_factors is None else factors * lr_factors).astype(np.float32)


def _pieces(settings: Settings, lexicon: Lexicon, worker: Worker, spec: StepSpec) -> Pieces | None:
    if lexicon.composition is None:
        return None
    occurrences = lexicon.corpus_counts * int(settings.train.epochs)
    threads = worker.threads if _on_cpu_kernel(settings, worker) else 1
    return Pieces.of(lexicon.composition, spec, occurrences, settings.lr, threads, lexicon.frozen_rows)


def _on_cpu_kernel(settings: Settings, worker: Worker) -> bool:
    return worker.device.type == "cpu" and settings.window_kernel and not worker.kernel


def has_working_sets(settings: Settings, lexicon: Lexicon, threads: int, calls: int) -> bool:
    """Whether each CPU thread trains its own copy of the frequent rows. Merging those takes enough calls."""
    return threads > 1 and not lexicon.composition and calls >= rounds_for_merging(settings, threads)
