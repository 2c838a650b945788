"""Threads with their own copies of the frequent rows."""

import numpy as np
import pytest

from tests.planted import planted_stream, purity
from tests.training.shortcuts import fit, make_engine, plan_for
from w2v.config.settings import Settings
from w2v.parallel.threads import LEAST_TOKENS, TOKENS_A_ROW, WorkingSets
from w2v.training.corpus import ArrayCorpus
from w2v.training.distributed import ReplicatedEngine
from w2v.training.engine import Worker
from w2v.training.lexicon import Lexicon

IDS, COUNTS = planted_stream(200_000)
SMALL = Settings().changed({"model.dim": 16, "model.sample": 0, "train.epochs": 1})


@pytest.mark.parametrize(("count", "rounds", "private"), [(1, 500, False), (3, 39, False), (3, 40, True)])
def test_only_a_run_with_rounds_enough_for_the_merge_has_them(count, rounds, private):
    engine = make_engine(SMALL, COUNTS, Worker(threads=count), rounds=rounds)
    assert isinstance(engine.step, WorkingSets) == private
    assert [len(table) for table in engine.state().values()] == [len(COUNTS)] * 2


@pytest.mark.parametrize(("threads", "tokens"), [(2, 42e6), (8, 320e6), (64, 1.8e9), (64, 1e11)])
def test_real_plans_have_rounds_long_enough_to_use_them(threads, tokens):
    """The sizes are those from which docs/design.md promises working sets."""
    worker = Worker(threads=threads)
    plan = plan_for(SMALL, int(tokens), len(COUNTS), worker)
    assert isinstance(make_engine(SMALL, COUNTS, worker, len(plan)).step, WorkingSets)
    assert plan[0].end - plan[0].start >= threads * LEAST_TOKENS


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"model.architecture": "cbow"},
        {"loss.name": "hierarchical_softmax"},
        {"loss.name": "nce", "model.tied": True},
    ],
    ids=str,
)
def test_they_learn_what_one_thread_does(changes, monkeypatch):
    merges, split = [], WorkingSets._split
    monkeypatch.setattr(WorkingSets, "_split", lambda *given: merges.append(1) or split(*given))
    settings = SMALL.changed(changes | {"model.window": 2, "train.epochs": 18})
    alone, together = (fit(settings, ArrayCorpus(IDS, COUNTS), Worker(threads=count)) for count in (1, 2))
    assert len(merges) >= together.progress.rounds and purity(together.W) > 0.95
    np.testing.assert_allclose(together.progress.epoch_losses, alone.progress.epoch_losses, rtol=0.05)


def test_a_workers_threads_count_their_updates_on_the_shared_rows():
    step = ReplicatedEngine(SMALL, Lexicon.of_counts(SMALL, COUNTS), Worker(threads=2, workers=2), 100).step
    _, predictions = step(IDS, (0.02, 0.02), 0)
    assert isinstance(step, WorkingSets)
    assert step.updates[0].sum().item() == pytest.approx(0.02 * 6 * predictions.item(), rel=1e-2)


def test_longer_calls_merge_more_rows_and_leave_the_unused_ones_exactly_as_they_were(monkeypatch):
    counts = np.full(9000, 1000)
    engine = make_engine(SMALL, counts, Worker(threads=3), rounds=100)
    merged, moments = [], WorkingSets._moments
    monkeypatch.setattr(WorkingSets, "_moments", lambda *given: merged.append(given[1]) or moments(*given))
    W, before = engine.tables[0], engine.tables[0].clone()
    for length in (3 * LEAST_TOKENS, 3 * 4096 * TOKENS_A_ROW):
        engine.step(np.arange(length, dtype=np.int32) % 4500 * 2, (0.02, 0.02), 0)
    assert merged == [2048, 4096]
    assert (W[::2] != before[::2]).any(1).all() and (W[1::2] == before[1::2]).all()
