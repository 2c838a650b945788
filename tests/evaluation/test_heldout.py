from dataclasses import replace

import numpy as np
import pytest

from w2v.config.limits import BREAK
from w2v.errors import SettingsError
from w2v.evaluation.heldout import HeldOut
from w2v.evaluation.scores import evaluate

WORDS = 1203
CLASS = 3


@pytest.fixture(scope="module")
def lines():
    """Each line draws on one class of three words."""
    random = np.random.default_rng(0)
    rows = random.integers(0, WORDS // CLASS, (150, 1)) * CLASS + random.integers(0, CLASS, (150, 5))
    return np.column_stack([rows, np.full(150, BREAK)]).astype(np.int32).ravel()


@pytest.fixture(scope="module")
def model(make_model):
    random = np.random.default_rng(1)
    W = random.standard_normal((WORDS // CLASS, 16)).repeat(CLASS, axis=0) + random.normal(
        0, 0.1, (WORDS, 16)
    )
    return make_model([str(i) for i in range(WORDS)], W, random.standard_normal((WORDS, 16)))


def test_trained_vectors_hit_and_random_ones_miss(model, lines):
    scores = evaluate(model, [HeldOut(lines, model.counts, k=2)]).scores
    assert scores["W"]["hit_rate"] == 1 and 0.6 < scores["W"]["mrr"] < 0.9
    assert scores["V"]["hit_rate"] < 0.03 and scores["V"]["mrr"] < 0.03


@pytest.mark.parametrize("strategy", ["V", "concat", "sum"])
def test_scores_match_ranking_one_pair_at_a_time(model, lines, strategy):
    held = HeldOut(lines[:240], model.counts, k=5)
    vectors = model.vectors(strategy, center=True)
    ranks = [
        np.array([vectors.rank(query, context) for context in contexts if context != BREAK])
        for query, contexts in zip(held.queries, held.contexts, strict=True)
    ]
    scores = evaluate(model, [held], center=True).scores[strategy]
    assert scores["hit_rate"] == pytest.approx(np.mean([np.mean(r <= 5) for r in ranks]))
    assert scores["mrr"] == pytest.approx(np.mean([np.mean(1 / r) for r in ranks]), rel=1e-3)


def test_identical_vectors_earn_no_hits(model, lines):
    collapsed = replace(model, W=np.ones_like(model.W), V=None)
    assert evaluate(collapsed, [HeldOut(lines, model.counts)]).scores["W"]["hit_rate"] == 0


@pytest.mark.parametrize("ids", [[], [BREAK], [5], [5, 5, 5], [5, BREAK, 6, BREAK, 7]])
def test_no_pairs_is_not_covered(model, ids):
    evaluation = evaluate(model, [HeldOut(np.array(ids, np.int32), model.counts)])
    assert evaluation.scores["W"] == {"hit_rate": None, "mrr": None}
    assert evaluation.half("search").coverage == {"hit_rate": 0, "mrr": 0}


def test_a_line_falls_in_one_half():
    ids = np.column_stack([np.arange(400).reshape(100, 4), np.full(100, BREAK)]).ravel()
    held = HeldOut(ids, np.ones(400, np.int64))
    search, report = (set(held.queries[side] // 4) for side in (held.in_search, ~held.in_search))
    assert not search & report and min(len(search), len(report)) > 30


def test_one_long_line_gives_a_bounded_repeatable_sample_without_many_stop_words():
    counts = np.array([10**8, *[2000] * 49_999])
    ids = np.random.default_rng(0).choice(50_000, 200_000, p=counts / counts.sum())
    held, again = HeldOut(ids, counts), HeldOut(ids, counts)
    assert len(held.queries) == 1000 and held.contexts.tolist() == again.contexts.tolist()
    assert (ids == 0).mean() > 0.49 and (held.contexts == 0).mean() < 0.05
    assert 0.3 < held.in_search.mean() < 0.7


def test_ids_of_another_vocabulary_are_refused(model, lines):
    with pytest.raises(SettingsError, match="below"):
        HeldOut(lines, model.counts[:10])
    with pytest.raises(SettingsError, match="encoded with"):
        evaluate(model, [HeldOut(lines, np.ones(5000, np.int64))])
