"""Skip-gram where one step on a whole window would overshoot."""

import numpy as np
import pytest
import torch
from gensim.models import Word2Vec
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.windows import planted_lines
from benchmarks.windows import purity as class_purity
from tests.planted import CLASS_SIZE, CLASSES, WORDS, purity
from tests.training.group import on_ranks
from tests.training.shortcuts import fit
from w2v.config.limits import BREAK
from w2v.config.settings import Settings
from w2v.nn.bands import context_bands
from w2v.training.corpus import ArrayCorpus
from w2v.training.engine import Worker


def baskets(lines=40, length=100):
    """Half of a basket's items are of one class, and the rest of any."""
    random = np.random.default_rng(0)
    own = random.integers(CLASS_SIZE, size=(lines, length)) * CLASSES + np.arange(lines)[:, None] % CLASSES
    return np.where(random.random(own.shape) < 0.5, own, random.integers(WORDS, size=own.shape))


def corpus(rows):
    ids = np.pad(rows, ((0, 0), (0, 1)), constant_values=BREAK).ravel().astype(np.int32)
    return ArrayCorpus(ids, np.bincount(rows.ravel()))


def settings(window, lr, **more):
    small = {"model.dim": 16, "model.sample": 0, "train.epochs": 2}
    return Settings().changed(small | {"model.window": window, "train.lr": lr} | more)


@given(st.integers(1, 3000), st.floats(1e-4, 10))
def test_bands_cover_each_offset_once_and_bound_the_step(window, lr):
    bands = [[o for o in range(low, high + 1) if o] for low, high in context_bands(settings(window, lr))]
    assert sorted(offset for band in bands for offset in band) == [*range(-window, 0), *range(1, window + 1)]
    assert max(map(len, bands)) <= max(2, 0.5 / lr + 1e-9)


@pytest.mark.parametrize(("window", "lr"), [(5, 0.025), (10, 0.025), (5, 0.05)])
def test_usual_windows_stay_one_step(window, lr):
    assert context_bands(settings(window, lr)) == [(-window, window)]


@pytest.mark.parametrize(("window", "lr"), [(100, 0.025), (1000, 0.025), (30, 0.1)])
def test_wide_windows_learn_what_gensim_does(window, lr):
    options = {"window": window, "alpha": lr, "vector_size": 16, "sample": 0, "epochs": 2, "workers": 1}
    theirs = Word2Vec(baskets().tolist(), sg=1, **options).wv
    ours = purity(fit(settings(window, lr), corpus(baskets())).W)
    assert ours > max(0.9, purity(theirs.vectors, theirs.index_to_key) - 0.03)


def test_bands_make_the_same_pairs_as_whole_windows():
    predictions = [fit(settings(9, lr), corpus(baskets())).progress.epoch_totals[0][1] for lr in (0.01, 0.1)]
    assert predictions[0] == predictions[1]


@pytest.mark.parametrize("engine", ["fused", "autograd"])
def test_two_workers_whose_lines_differ_in_length_keep_in_step(engine):
    ids = np.concatenate([corpus(baskets(16, 100)).ids, corpus(baskets(400, 4)).ids])
    mixed = ArrayCorpus(ids, np.bincount(ids[ids != BREAK]))
    given = settings(1000, 0.025, **{"train.engine": engine, "train.epochs": 1})
    first, second = on_ranks(2, lambda rank: fit(given, mixed, Worker(rank=rank, workers=2)))
    assert torch.equal(first.state["W"], second.state["W"]) and first.progress.epoch_losses[0] < 4


def test_many_negatives_at_a_high_rate_converge():
    rows = np.array(planted_lines(200, 2))
    W = fit(settings(2, 0.1, **{"loss.negatives": 50, "model.dim": 32}), corpus(rows)).W
    assert class_purity(W) > 0.97
