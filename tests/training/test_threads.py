"""Threads with their own copies of the frequent rows."""

import numpy as np
import pytest

from tests.planted import planted_stream, purity
from w2v.config.settings import Settings
from w2v.parallel import threads
from w2v.training.distributed import ReplicatedEngine
from w2v.training.engine import Worker
from w2v.training.fit import ArrayCorpus, fit, make_engine

IDS, COUNTS = planted_stream(20_000)
SMALL = Settings().changed({"model.dim": 16, "model.sample": 0, "train.epochs": 1})


@pytest.fixture(autouse=True)
def short_calls(monkeypatch):
    monkeypatch.setattr(threads, "LEAST_TOKENS", 1)
    monkeypatch.setattr("w2v.training.fused.PRIVATE_ROWS", 50)


@pytest.mark.parametrize(("count", "rounds", "private"), [(1, 500, False), (3, 39, False), (3, 40, True)])
def test_only_a_run_with_rounds_enough_for_the_merge_has_them(count, rounds, private):
    engine = make_engine(SMALL, COUNTS, Worker(threads=count), rounds=rounds)
    assert isinstance(engine.step, threads.WorkingSets) == private
    assert [len(table) for table in engine.state().values()] == [len(COUNTS)] * 2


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
def test_they_learn_what_one_thread_does(changes):
    settings = SMALL.changed(changes | {"train.round_tokens": 55_000, "train.epochs": 30})
    alone, together = (fit(settings, ArrayCorpus(IDS, COUNTS), Worker(threads=count)) for count in (1, 4))
    assert purity(together.W) > 0.95
    np.testing.assert_allclose(together.progress.epoch_losses, alone.progress.epoch_losses, rtol=0.05)


def test_a_workers_threads_count_their_updates_on_the_shared_rows():
    step = ReplicatedEngine(SMALL, COUNTS, Worker(threads=2, workers=2), None, 100).step
    _, predictions = step(IDS[IDS < 50], (0.02, 0.02), 0)
    assert step.updates[0][:50].sum().item() == pytest.approx(0.02 * 6 * predictions.item(), rel=1e-3)
