"""Training on a corpus held in memory, without Ray: for tests, simulations and a bare GPU machine."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from w2v.settings import Settings
from w2v.training.engine import Engine, Place
from w2v.training.loop import Watcher, make_engine, train
from w2v.training.plan import Plan, gather
from w2v.training.progress import Progress
from w2v.training.sizing import check_vocabulary, make_plan


@dataclass(frozen=True)
class Trained:
    W: np.ndarray
    V: np.ndarray | None
    """None where its rows are not separate vectors for words."""
    progress: Progress

    @classmethod
    def of(cls, engine: Engine, settings: Settings, progress: Progress) -> Trained:
        state = engine.state()
        return cls(state["W"].cpu().numpy(), state["V"].cpu().numpy() if settings.has_V else None, progress)


def round_from_memory(ids: np.ndarray, plan: Plan, index: int, rank: int) -> np.ndarray:
    return gather(plan.spans(index, rank), lambda start, out: np.copyto(out, ids[start : start + len(out)]))


def memory_feed(ids: np.ndarray, plan: Plan, rank: int, first: int = 0) -> Iterator[np.ndarray]:
    return (round_from_memory(ids, plan, index, rank) for index in range(first, len(plan)))


def train_in_memory(
    settings: Settings,
    ids: np.ndarray,
    counts: np.ndarray,
    place: Place | None = None,
    watcher: Watcher | None = None,
) -> Trained:
    """`ids` are int32 word ids with `BREAK` between lines. The default place is one CPU thread."""
    place = place or Place()
    check_vocabulary(settings, len(counts))
    plan = make_plan(settings, len(ids), len(counts), place.workers, place.device.type != "cpu")
    engine, progress = make_engine(settings, counts, place), Progress()
    train(engine, settings, plan, place, memory_feed(ids, plan, place.rank), progress, watcher or Watcher())
    return Trained.of(engine, settings, progress)
