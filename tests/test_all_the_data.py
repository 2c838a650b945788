"""Where w2v holds data out on its own, the model that it delivers has still trained on everything."""

import numpy as np
import pytest

import w2v
from tests.planted import planted_events


def shop_log():
    """Each of 200 users sees three of 20 items in a row, and then checks out."""
    paths = [[*(f"i{(user + step) % 20}" for step in range(3)), "checkout"] for user in range(200)]
    return [(user, item, time) for user, path in enumerate(paths) for time, item in enumerate(path)]


def test_every_users_last_event_is_trained():
    model = w2v.train(shop_log(), kind="events", context="right", window=3, dim=8)
    assert model.counts.sum() == 800 and model.counts[model.words.index("checkout")] == 200
    assert "checkout" in [key for key, _ in model.recommend(["i1", "i2", "i3"], topn=2)]


def test_the_scores_come_from_a_model_that_has_not_seen_the_held_out_events():
    options = {"kind": "events", "dim": 8, "epochs": 3, "sample": 0.01, "threads": 1}
    log = planted_events()
    model = w2v.train(log, **options)
    whole, held_out = w2v.train(log, holdout=0, **options), w2v.train(log, holdout=0.05, **options)
    assert np.array_equal(model.W, whole.W)
    assert model.info["scores"] == held_out.info["scores"] and "second model" in model.info["note_on_scores"]
    assert held_out.counts.sum() < whole.counts.sum() and "note_on_scores" not in held_out.info


def test_histories_of_two_events_train_without_scores():
    log = [(user, item, time) for user in range(50) for time, item in enumerate((f"i{user % 5}", "end"))]
    with pytest.warns(UserWarning, match="no held-out scores"):
        model = w2v.train(log, kind="events", dim=8)
    assert model.counts.sum() == 100 and "note_on_scores" not in model.info


@pytest.mark.parametrize("kind", ["text", "graph"])
def test_any_corpus_can_be_scored_without_losing_rows(kind):
    pairs = ([number % 30, (number + 1) % 30] for number in range(3000))  # it can be read only once
    model = w2v.train(pairs, kind=kind, holdout="auto", dim=8)
    assert model.counts.sum() == (6000 if kind == "text" else 30 * 10 * 80)
    assert model.info["scores"]["mean"]["hit_rate"] > 0.5
