"""Training straight from settings, for tests that are not about how a job is prepared."""

from types import SimpleNamespace

import numpy as np

from w2v.training import fit as training
from w2v.training.engine import Worker
from w2v.training.job import prepare
from w2v.training.lexicon import Lexicon


def fit(settings, corpus, worker=None, observer=None, **options):
    worker = worker or Worker()
    return training.fit(prepare(settings, corpus, worker.layout), corpus, worker, observer, **options)


def make_engine(settings, counts, worker, rounds=1):
    settings = settings.with_defaults({"model.sample": 1e-4, "train.epochs": 5})
    return training.make_engine(settings, Lexicon.of_counts(settings, counts), worker, rounds)


def plan_for(settings, length, words, worker):
    """The plan for a corpus that need not exist."""
    corpus = SimpleNamespace(length=length, counts=lambda: np.ones(words, np.int64))
    return prepare(settings, corpus, worker.layout).plan
