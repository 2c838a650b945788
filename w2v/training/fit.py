"""`fit` is where a plan, an engine, the loop and checkpoints are put together, for every way of training.

Its callers supply only the data, the process group and an observer.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import torch
import torch.distributed as dist

from w2v.config.limits import MAX_WINDOW
from w2v.config.settings import Settings
from w2v.nn.bands import longest_line
from w2v.tables.ngrams import Composition, Ngrams
from w2v.training.checkpoint import Checkpointer, load_checkpoint, load_part
from w2v.training.engine import Engine, Given, Worker
from w2v.training.loop import run_rounds
from w2v.training.memory import require_room_on_gpu
from w2v.training.origin import Origin
from w2v.training.plan import Plan, Round
from w2v.training.progress import Progress
from w2v.training.sizing import make_plan

if TYPE_CHECKING:
    from w2v.io.folder import Folder


class Corpus(Protocol):
    """A stream of int32 word ids with `BREAK` between lines, and the words' counts."""

    @property
    def length(self) -> int: ...

    def counts(self) -> np.ndarray: ...

    def read_into(self, start: int, out: np.ndarray) -> None: ...


@dataclass(frozen=True)
class ArrayCorpus:
    ids: np.ndarray
    word_counts: np.ndarray

    @property
    def length(self) -> int:
        return len(self.ids)

    def counts(self) -> np.ndarray:
        return self.word_counts

    def read_into(self, start: int, out: np.ndarray) -> None:
        out[:] = self.ids[start : start + len(out)]


@dataclass(frozen=True)
class Trained:
    """An engine's live tables. Nothing leaves a GPU until a table is read."""

    state: dict[str, torch.Tensor]
    words: int
    has_V: bool
    progress: Progress
    loss: float = math.nan
    """The mean of this worker's own predictions since it was last observed."""

    @property
    def tables(self) -> dict[str, np.ndarray]:
        return {name: table.cpu().numpy() for name, table in self.state.items() if name in ("W", "V")}

    @property
    def W(self) -> np.ndarray:
        """With subwords, only the words' own rows."""
        return self.state["W"][: self.words].cpu().numpy()

    @property
    def V(self) -> np.ndarray | None:
        """None where its rows are not separate vectors for words."""
        return self.state["V"][: self.words].cpu().numpy() if self.has_V else None


class Observer:
    """Looks on between rounds, at the tables that all workers have agreed on. This one does nothing."""

    def wants_stop(self) -> bool:
        return False

    def after_round(self, trained: Trained) -> None:
        """Comes before that round's checkpoint, which so includes what is added to `trained.progress`."""


def fit(
    settings: Settings,
    corpus: Corpus,
    worker: Worker | None = None,
    observer: Observer | None = None,
    *,
    plan: Plan | None = None,
    rounds: Callable[[int], Iterable[np.ndarray]] | None = None,
    checkpoints: Folder | None = None,
    start: dict[str, np.ndarray] | None = None,
    given: Given | None = None,
) -> Trained:
    """Train until the plan ends or the observer wants to stop. The default worker is one CPU thread.

    `rounds(first)` streams this worker's tokens from round `first` on, in place of reading `corpus`.
    Training goes on from the latest of `checkpoints`, else from the tables in `start`, else from the
    origin in `given`, else from random ones.
    """
    worker, observer, counts = worker or Worker(), observer or Observer(), corpus.counts()
    given = with_composition(settings, corpus, given or Given())
    if settings.model.context == "line":
        settings = settings.changed({"model.window": _widest_context(corpus)})
    if plan is None:
        plan = make_plan(
            settings, corpus.length, len(counts), worker.workers, worker.device.type != "cpu", worker.threads
        )
    saving = Checkpointer(settings.train, checkpoints) if checkpoints else None
    # The window kernel has its own threads, and torch's would go on spinning beside them after each merge.
    with _torch_threads(1 if settings.window_kernel else worker.threads), saving or nullcontext():
        engine = make_engine(settings, counts, worker, given, len(plan))
        progress = _resume(engine, worker, checkpoints, start, given, settings.has_V)
        own = (plan.tokens(i, worker.rank, corpus.read_into) for i in range(progress.rounds, len(plan)))
        tokens = rounds(progress.rounds) if rounds else own
        if given.origin:
            tokens = _holding(engine, settings, given.origin, plan, progress.rounds, tokens)
        copies = 1 + worker.workers * bool(engine.own_state())

        def wishes(round_: Round) -> tuple[bool, bool]:
            return observer.wants_stop(), bool(saving and worker.rank == 0 and saving.due(round_, copies))

        for last, save, loss in run_rounds(engine, settings, plan, worker, tokens, progress, wishes):
            observer.after_round(Trained(engine.state(), len(counts), settings.has_V, progress, loss))
            if saving and save:
                _save(saving, engine, worker, progress, last)
        return Trained(engine.state(), len(counts), settings.has_V, progress)


def with_composition(settings: Settings, corpus: Any, given: Given) -> Given:
    """Subwords need a corpus that has `words`, unless their composition is given."""
    if given.composition is None and (ngrams := Ngrams.of(settings.model)):
        return given._replace(composition=Composition.of(*ngrams.hashed(corpus.words())))
    return given


def make_engine(
    settings: Settings, counts: np.ndarray, worker: Worker, given: Given | None = None, rounds: int = 1
) -> Engine:
    if worker.device.type == "cuda":
        ngram_rows = len(given.composition.buckets) if given and given.composition else 0
        require_room_on_gpu(settings, len(counts), worker.workers, ngram_rows, worker.device)
    if settings.engine == "autograd":
        from w2v.training.autograd import AutogradEngine

        return AutogradEngine(settings, counts, worker, given or Given())
    from w2v.training.distributed import DistributedFusedEngine, FusedEngine

    if worker.workers == 1:
        return FusedEngine(settings, counts, worker, given, rounds)
    return DistributedFusedEngine(settings, counts, worker, given, rounds)


def _widest_context(corpus: Corpus) -> int:
    longest, size = 2, 1 << 22
    for start in range(0, corpus.length, size - MAX_WINDOW):
        corpus.read_into(start, ids := np.empty(min(size, corpus.length - start), np.int32))
        longest = max(longest, longest_line(ids))
    return min(longest - 1, MAX_WINDOW)


def _holding(
    engine: Engine, settings: Settings, origin: Origin, plan: Plan, first: int, rounds: Iterable[np.ndarray]
) -> Iterator[np.ndarray]:
    """The same rounds. Before each, the engine is told whether to hold the old words' input vectors."""
    held = None
    for index, tokens in enumerate(rounds, first):
        if held != (held := origin.holds_inputs(settings, plan[index])):
            engine.hold_inputs(held)
        yield tokens


def _save(saving: Checkpointer, engine: Engine, worker: Worker, progress: Progress, last: bool) -> None:
    def arrays(state: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
        return {name: value.cpu().numpy() for name, value in state.items()}

    if progress.done < 1 and engine.own_state():
        saving.save_part(progress, arrays(engine.own_state()), worker.rank)
        dist.barrier()
    if worker.rank == 0:
        saving.save(progress, arrays(engine.state()), wait=last)


def _resume(
    engine: Engine,
    worker: Worker,
    checkpoints: Folder | None,
    start: dict[str, np.ndarray] | None,
    given: Given,
    has_V: bool,
) -> Progress:
    progress, arrays = (load_checkpoint(checkpoints) if checkpoints else None) or (Progress(), start)
    if given.origin and not arrays:
        arrays = {name: value.cpu().numpy() for name, value in engine.state().items()}
        given.origin.fill(arrays["W"], arrays["V"] if has_V else None, given.composition)
    if arrays:
        engine.restore({name: torch.from_numpy(array) for name, array in arrays.items()})
    del arrays
    if checkpoints and (own := engine.own_state()):
        for name, array in load_part(checkpoints, progress.rounds, worker.rank).items():
            own[name].copy_(torch.from_numpy(array))
    if worker.workers > 1:
        extremes = torch.tensor([progress.rounds, -progress.rounds], device=worker.device)
        dist.all_reduce(extremes, dist.ReduceOp.MAX)
        if extremes.sum():
            raise RuntimeError("The workers found different checkpoints")
    return progress


@contextmanager
def _torch_threads(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)
