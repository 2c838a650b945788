"""`fit` trains a job. It puts an engine, the loop and checkpoints together, for every way of training.

Its callers differ only in how they supply the data, in the process group, and in their observer.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch

from w2v.config.settings import Settings
from w2v.nn.huffman import root_first
from w2v.training import resuming
from w2v.training.checkpoint import Checkpointer
from w2v.training.corpus import Corpus
from w2v.training.distributed import DistributedFusedEngine
from w2v.training.earlier import EarlierTables
from w2v.training.engine import Engine, Worker, torch_for_training
from w2v.training.fused import FusedEngine
from w2v.training.job import Job
from w2v.training.lexicon import Lexicon
from w2v.training.loop import Wishes, run_rounds
from w2v.training.memory import require_room_on_gpu
from w2v.training.plan import Round
from w2v.training.progress import Progress
from w2v.training.resuming import as_arrays, as_tensors

if TYPE_CHECKING:
    from w2v.io.folder import Folder


@dataclass(frozen=True)
class Trained:
    """An engine's live tables, and how far they are trained. Nothing leaves a GPU until a table is read."""

    state: dict[str, torch.Tensor]
    """The result of `Engine.state`. These tensors are not copies, so they change as training goes on."""
    words: int
    """The size of the vocabulary."""
    has_V: bool
    """Whether each word has an output vector of its own."""
    progress: Progress
    loss: float = math.nan
    """The mean loss of this worker's predictions since it was last observed. It is NaN in `fit`'s result."""
    earlier: EarlierTables | None = None
    """The tables that training started from, if it continues a model."""
    ended_epoch: int | None = None
    """The number of epochs that are done, if the latest round has just ended one."""

    @property
    def tables(self) -> dict[str, np.ndarray]:
        """The whole of W, and of V unless the model is tied."""
        return {name: table.cpu().numpy() for name, table in self.state.items() if name in ("W", "V")}

    @property
    def W(self) -> np.ndarray:
        """The words' rows of W. With subwords these are their own rows, not their composed vectors."""
        return self.state["W"][: self.words].cpu().numpy()

    @property
    def V(self) -> np.ndarray | None:
        """The words' output vectors. Tied and hierarchical models have none."""
        return self.state["V"][: self.words].cpu().numpy() if self.has_V else None


class Observer:
    """An observer sees the tables that all workers agree on between rounds. This one does nothing."""

    def wants_stop(self) -> bool:
        """Whether to stop after the round just trained. If any worker's observer says so, all stop."""
        return False

    def after_round(self, trained: Trained) -> None:
        """Observe the tables after a round. On a lone GPU, some rounds pass without a call.

        The round's checkpoint is saved afterwards, so it includes what this adds to `trained.progress`.
        """


def fit(
    job: Job,
    corpus: Corpus,
    worker: Worker | None = None,
    observer: Observer | None = None,
    *,
    earlier: EarlierTables | None = None,
    feed: Callable[[int], Iterable[np.ndarray]] | None = None,
    checkpoints: Folder | None = None,
) -> Trained:
    """Train until the job's plan ends or the observer wants to stop. The default worker is one CPU thread.

    Training goes on from the latest of `checkpoints`, else from the tables of `earlier`, else from random
    ones. `feed(first)` streams this worker's tokens for each round from `first` on, which are otherwise read
    from `corpus`.
    """
    settings, plan = job.settings, job.plan
    worker, observer = worker or Worker(), observer or Observer()
    lexicon = Lexicon.of(settings, corpus, earlier)
    checkpointer = Checkpointer(settings.train, checkpoints) if checkpoints else None
    # A window kernel has threads of its own, and torch's would go on spinning beside them after each merge.
    with torch_for_training(1 if settings.window_kernel else worker.threads), checkpointer or nullcontext():
        new_engine = partial(make_engine, settings, lexicon, worker, plan.rounds_from_start)
        if checkpoints:
            engine, progress = resuming.resumed(job, lexicon, worker, checkpoints, new_engine)
        else:
            engine, progress = new_engine(), Progress()
        if progress.rounds == 0 and earlier:
            _start_from(earlier, engine, settings, lexicon)

        remaining = range(progress.rounds, len(plan))
        if feed:
            rounds = feed(remaining.start)
        else:
            rounds = (plan.tokens(index, worker.rank, corpus.read_into) for index in remaining)
        if earlier and earlier.lacks_outputs(settings):
            rounds = _fitting_outputs_first(engine, job, earlier, remaining.start, rounds)
        saved_copies = 1 + worker.workers if engine.worker_state() else 1

        def wishes(round_: Round) -> Wishes:
            wants_save = checkpointer and worker.rank == 0 and checkpointer.due(round_, saved_copies)
            return Wishes(observer.wants_stop(), bool(wants_save))

        def trained(loss: float = math.nan) -> Trained:
            latest = plan[progress.rounds - 1] if progress.rounds > plan.first_round else None
            ended_epoch = latest.epoch + 1 if latest and latest.ends_epoch else None
            words = len(lexicon.counts)
            return Trained(engine.state(), words, settings.has_V, progress, loss, earlier, ended_epoch)

        for is_last, save, loss in run_rounds(engine, settings, plan, worker, rounds, progress, wishes):
            observer.after_round(trained(loss))
            if checkpointer and save:
                resuming.save(checkpointer, engine, worker, progress, is_last)
        return trained()


def make_engine(settings: Settings, lexicon: Lexicon, worker: Worker, rounds: int = 1) -> Engine:
    """The engine that the settings ask for, with freshly initialized tables, for a run of `rounds`."""
    if worker.device.type == "cuda":
        require_room_on_gpu(settings, len(lexicon.counts), worker.workers, lexicon.ngram_rows, worker.device)
    if settings.engine == "autograd":
        from w2v.training.autograd import AutogradEngine

        return AutogradEngine(settings, lexicon, worker)
    if worker.workers == 1:
        return FusedEngine(settings, lexicon, worker, rounds)
    return DistributedFusedEngine(settings, lexicon, worker, rounds)


def _start_from(earlier: EarlierTables, engine: Engine, settings: Settings, lexicon: Lexicon) -> None:
    state = as_arrays(engine.state())
    V = state["W"] if settings.model.tied else root_first(settings, state["V"])
    earlier.fill(settings, state["W"], V, lexicon.composition)
    engine.restore(as_tensors(state))


def _fitting_outputs_first(
    engine: Engine, job: Job, earlier: EarlierTables, first: int, rounds: Iterable[np.ndarray]
) -> Iterator[np.ndarray]:
    """Pass the rounds on. Before each, fix or release the old words' input vectors, as that round asks."""
    was_fitting = None
    for index, tokens in enumerate(rounds, first):
        is_fitting = earlier.is_fitting_outputs(job.settings, job.plan[index])
        if is_fitting != was_fitting:
            engine.set_lr_factors(earlier.lr_factors(job.settings, is_fitting))
        was_fitting = is_fitting
        yield tokens
