import numpy as np
import pytest

from benchmarks.projection import project
from benchmarks.simulation import simulate_workers
from w2v.config.settings import Settings
from w2v.training.corpus import ArrayCorpus

SETTINGS = Settings().changed({"model.dim": 16, "model.sample": 1e-4, "train.epochs": 2})
COSTS = {"counting": 1.1, "seconds_a_round": 0.01, "seconds_a_row": 0, "copy_bytes_a_second": np.inf}
SHARES = 1 / np.arange(10, 5010)
IDS = np.sort(np.random.default_rng(0).choice(5000, 400_000, p=SHARES / SHARES.sum())).astype(np.int32)
COUNTS = np.bincount(IDS)


def test_the_projected_bytes_are_those_that_workers_send():
    ids = np.random.default_rng(0).permutation(IDS)
    sent = simulate_workers(SETTINGS, ArrayCorpus(ids, COUNTS), 4).progress.bytes_sent
    assert project(SETTINGS, COUNTS, 4, 1e6, 1e9, COSTS)["gb_a_worker"] == pytest.approx(sent / 4e9, rel=0.07)


def test_a_link_costs_only_what_training_cannot_hide():
    fast, slow = (project(SETTINGS, COUNTS, 4, 1e4, link, COSTS) for link in (1e9, 1e3))
    assert fast["seconds"] == pytest.approx(20 * 1.1 + 0.01 * fast["rounds"], rel=1e-3)
    assert slow["waiting_seconds"] == pytest.approx(slow["link_seconds"] - 20 / 2, abs=0.5)
