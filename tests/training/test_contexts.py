import numpy as np
import pytest
import torch

from tests.training.shortcuts import fit
from w2v.config.limits import BREAK
from w2v.config.settings import Settings
from w2v.training.corpus import ArrayCorpus
from w2v.training.distributed import ReplicatedEngine
from w2v.training.engine import Worker
from w2v.training.lexicon import Lexicon

IDS = np.array([[3 * (i % 9), 3 * (i % 9) + 1, 3 * (i % 9) + 2, BREAK] for i in range(900)], np.int32).ravel()
CORPUS = ArrayCorpus(IDS, np.bincount(IDS[IDS != BREAK]))
CBOW, SOFTMAX = {"model.architecture": "cbow"}, {"loss.name": "softmax"}
MODELS = [{}, CBOW, {"train.engine": "autograd"}, SOFTMAX, SOFTMAX | CBOW]


def settings(context, more):
    return Settings().changed({"model.dim": 16, "model.sample": 0, "model.context": context} | more)


@pytest.mark.parametrize("more", MODELS, ids=str)
@pytest.mark.parametrize(("context", "side"), [("right", 1), ("left", -1)])
def test_an_input_vector_predicts_its_side(more, context, side):
    trained, middles = fit(settings(context, more | {"train.epochs": 10}), CORPUS), np.arange(1, 27, 3)
    assert ((trained.W[middles] @ trained.V.T).argmax(1) == middles + side).all()


@pytest.mark.parametrize("more", [{}, {"train.engine": "autograd"}, SOFTMAX], ids=str)
def test_line_pairs_every_two_tokens_of_a_line(more):
    ids = np.concatenate([[*range(length), BREAK] for length in (2, 40, 1, 17)]).astype(np.int32)
    own = settings("line", more | {"model.window": 2, "train.epochs": 1})
    assert (
        fit(own, ArrayCorpus(ids, np.bincount(ids[ids != BREAK]))).progress.epoch_totals[0][1]
        == 2 + 40 * 39 + 17 * 16
    )


@pytest.mark.parametrize("context", ["left", "right"])
def test_every_changed_row_is_counted_for_the_exchange(context):
    chosen = settings(context, {"train.epochs": 1})
    engine = ReplicatedEngine(chosen, Lexicon.of(chosen, CORPUS), Worker(workers=2), 1)
    before = engine.tables[0].clone()
    engine.step(IDS, (0.05, 0.05), 0)
    changed = (engine.tables[0] != before).any(1)
    assert changed.sum() == 18 and torch.equal(changed, engine.step.updates[0] > 0)
