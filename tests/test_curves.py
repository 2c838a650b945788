"""Scores and models during training."""

import numpy as np
import pytest

from tests.evaluation.studies import trained, write_pairs


@pytest.mark.parametrize("holdout", [0, "auto"])
def test_scores_are_taken_every_so_many_epochs_and_at_the_end(holdout, tmp_path):
    options = {"epochs": 5, "similarity": write_pairs(tmp_path / "pairs.csv"), "holdout": holdout}
    model = trained(every=2, **options)
    curve = [(point["epoch"], point["scores"]["W"]["pairs"]) for point in model.info["curve"]]
    assert [epoch for epoch, _ in curve] == [2, 4, 5] and curve[0][1] < curve[-1][1]
    assert curve[-1][1] == model.info["scores"]["W"]["pairs"]
    assert "wordsim353" not in model.info["curve"][0]["scores"]["W"]
    assert np.array_equal(model.W, trained(**options).W)


@pytest.mark.parametrize(
    "options", [{}, {"max_n": 4}, {"loss": "hierarchical_softmax"}, {"engine": "autograd"}]
)
def test_on_epoch_gets_a_copy_of_the_model_after_each_epoch(options):
    seen = {}
    model = trained(epochs=3, on_epoch=seen.__setitem__, **options)
    assert list(seen) == [1, 2, 3] and len(seen[2].info["loss"]) == 2
    assert np.array_equal(seen[3].W, model.W) and not np.array_equal(seen[1].W, seen[2].W)
    assert seen[1].wv.most_similar("w1")
