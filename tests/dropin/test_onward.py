"""`Model.from_gensim`: the way from a gensim model to scores, exports and continued training."""

import gensim
import numpy as np
import pytest

import w2v
from tests.planted import planted_text, purity
from w2v.cli import main

LINES = list(map(str.split, planted_text().splitlines()))
KEYS = [f"w{number}" for number in range(80)]
SMALL = {"vector_size": 16, "sample": 0, "workers": 1, "sg": 1}
TREE = {"hs": 1, "negative": 0}


@pytest.mark.parametrize("loss", [{}, TREE, {"hs": 1}], ids=str)
@pytest.mark.parametrize("kind", ["Word2Vec", "FastText", "with an added key"])
def test_any_model_is_saved_exported_and_continued_with_both_tables(kind, loss, tmp_path, recwarn):
    if kind == "FastText":
        theirs = gensim.models.FastText(LINES, **SMALL | loss, bucket=500)
    else:
        theirs = gensim.models.Word2Vec(LINES, **SMALL | loss)
    if kind == "with an added key":
        theirs.wv.add_vectors(["added"], np.ones((1, 16), np.float32))
    w2v.Model.from_gensim(theirs).save(tmp_path / "model")
    model = w2v.load(tmp_path / "model")
    assert np.array_equal(model.W, theirs.wv.vectors)
    assert model.nodes is not None if loss is TREE else np.array_equal(model.V[:80], theirs.syn1neg)
    assert main(["export", str(tmp_path / "model"), str(tmp_path / "v.bin")]) == 0

    continued = w2v.train([[*line, "new"] for line in LINES[:300]], init=model, epochs=1, threads=1)
    assert purity(continued.wv[KEYS]) > 0.95 and "new" in continued.words
    assert not [warning for warning in recwarn if "no output vectors" in str(warning.message)]


def test_a_tree_predicts_what_gensim_scores():
    theirs = gensim.models.Word2Vec(LINES, **SMALL | TREE)
    model = w2v.Model.from_gensim(theirs)
    first, second = (model.keys.rows[key] for key in ("w0", "w8"))
    both_ways = 0
    for given, predicted in ((first, second), (second, first)):
        scores = np.outer(model.nodes @ model.W[given], [-1, 1]).ravel()
        both_ways -= (model.tree.paths() @ np.logaddexp(0, -scores))[predicted]
    assert both_ways == pytest.approx(theirs.score([["w0", "w8"]], 1)[0], abs=0.1)


def test_a_model_from_counts_converts_and_an_empty_one_is_named():
    theirs = gensim.models.Word2Vec(sample=10, vector_size=4)
    with pytest.raises(w2v.W2VError, match="no vectors yet"):
        w2v.Model.from_gensim(theirs)
    theirs.build_vocab_from_freq({"a": 60, "b": 40})
    assert w2v.Model.from_gensim(theirs).info["settings"]["model"]["sample"] == 0.1
