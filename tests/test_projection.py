"""The forecast of a run's time, and the layout that `train.workers=auto` chooses by it."""

from dataclasses import asdict, replace

import numpy as np
import pytest

from benchmarks.projection import project, zipf_counts
from benchmarks.simulation import simulate_workers
from w2v.config.settings import Settings
from w2v.training.corpus import ArrayCorpus
from w2v.training.forecast import Costs, Link, fastest_layout
from w2v.training.layout import Layout, Node

SETTINGS = Settings().changed({"model.dim": 16, "model.sample": 1e-4, "train.epochs": 2})
NOTHING = Costs(**dict.fromkeys(asdict(Costs()), 0))
FREE = replace(NOTHING, counting=1.1, with_working_sets=1, all_shared=1, two_threads=2)
SHARES = 1 / np.arange(10, 5010)
IDS = np.sort(np.random.default_rng(0).choice(5000, 400_000, p=SHARES / SHARES.sum())).astype(np.int32)
COUNTS = np.bincount(IDS)
FOUR = Layout(4, 1, False, 1)


@pytest.mark.parametrize(
    "changes",
    [{}, {"loss.name": "hierarchical_softmax"}, {"model.tied": True, "train.wire": "float32"}],
    ids=str,
)
def test_the_projected_bytes_are_those_that_workers_send(changes):
    settings, ids = SETTINGS.changed(changes), np.random.default_rng(0).permutation(IDS)
    sent = simulate_workers(settings, ArrayCorpus(ids, COUNTS), 4).progress.bytes_sent
    assert project(settings, COUNTS, FOUR, 1e-6, FREE, Link()).bytes_sent == pytest.approx(sent / 4, rel=0.07)


def test_a_link_costs_only_what_training_cannot_hide():
    fast, slow, far = (
        project(SETTINGS, COUNTS, FOUR, 1e-4, replace(FREE, curvature=0.01), link)
        for link in (Link(1e9, 0), Link(1e3, 0), Link(1e9, 1))
    )
    assert fast.seconds == pytest.approx(20 * 1.1 + 0.01 * (fast.rounds + 1), rel=1e-3)
    assert slow.waiting_seconds == pytest.approx(1.07 * slow.bytes_sent / 1e3 - 22 / 2, abs=0.5)
    assert far.waiting_seconds == pytest.approx(18 * far.rounds, rel=0.1)


def test_threads_share_the_passes_by_amdahls_law():
    def exchange_seconds(threads):
        costs, layout = replace(FREE, take=1e-6, two_threads=1.6), Layout(4, threads, False, threads)
        return project(SETTINGS, COUNTS, layout, 1e-6, costs, Link()).exchange_seconds

    assert exchange_seconds(1) / np.array([exchange_seconds(2), exchange_seconds(3)]) == pytest.approx(
        [1.6, 2]
    )


@pytest.mark.parametrize(
    ("tokens", "changes", "least", "most"),
    [
        (10**6, {}, 1, 1),
        (10**8, {}, 2, 16),
        (10**10, {}, 32, 32),
        (10**10, {"train.engine": "autograd"}, 1, 1),
    ],
)
def test_auto_takes_only_the_nodes_that_pay(tokens, changes, least, most):
    counts = zipf_counts(tokens)[:200_000]
    corpus = ArrayCorpus(np.broadcast_to(np.int32(0), int(counts.sum())), counts)
    layout = fastest_layout(Settings().changed(changes), corpus, [Node(16, 0, 2**36)] * 32, 32)
    assert least <= layout.workers <= most and layout.threads == 16


def test_auto_takes_one_node_if_the_nodes_lack_the_memory_for_an_exchange():
    counts = zipf_counts(10**10)
    corpus = ArrayCorpus(np.broadcast_to(np.int32(0), int(counts.sum())), counts)
    assert fastest_layout(Settings(), corpus, [Node(2, 0, 1.5 * 2**30)] * 8, 8).workers == 1
