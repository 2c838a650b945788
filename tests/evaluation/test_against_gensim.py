import numpy as np
import pytest
from gensim.test.utils import datapath

from w2v.evaluation import analogy as analogy_module
from w2v.evaluation.analogy import Analogies
from w2v.evaluation.scores import evaluate


@pytest.fixture(scope="module")
def cased(planted, make_model):
    """With several spellings of some words, as in vectors trained on text that keeps its case."""
    random = np.random.default_rng(1)
    copies = random.choice(len(planted.words), 500, replace=False)
    words = planted.words + [planted.words[row].title() for row in copies]
    W = np.vstack([planted.W, planted.W[copies] + random.normal(0, 0.5, (500, 24))])
    order = random.permutation(len(words))
    return make_model([words[row] for row in order], W[order], random.normal(0, 0.4, W.shape))


@pytest.mark.parametrize("center", [False, True])
def test_similarity_scores(cased, builtin, center):
    ours = evaluate(cased, builtin[:2], center=center, intervals=False)
    assert ours.scores["W"]["wordsim353"] > 0.2
    for strategy in cased.strategies:
        theirs = cased.vectors(strategy, center).to_gensim()
        for name, file in (("wordsim353", "wordsim353.tsv"), ("simlex999", "simlex999.txt")):
            _, spearman, unknown = theirs.evaluate_word_pairs(datapath(file))
            assert ours.scores[strategy][name] == pytest.approx(spearman.statistic, abs=1e-4)
            assert ours.coverage[name] == pytest.approx(1 - unknown / 100)


@pytest.mark.parametrize(("strategy", "center", "size"), [("W", False, 30_000), ("concat", True, 1700)])
def test_analogy_scores_by_category(cased, builtin, strategy, center, size):
    ours = evaluate(cased, builtin[2:], center=center, analogy_vocabulary=size, strategies=[strategy])
    theirs = cased.vectors(strategy, center).to_gensim()
    score, sections = theirs.evaluate_word_analogies(datapath("questions-words.txt"), restrict_vocab=size)
    assert 0.1 < score < 0.9
    assert ours.scores[strategy]["analogy"] == pytest.approx(score, abs=3e-4)
    for section in sections[:-1]:
        category = ours.analogy_categories["analogy"][section["section"]]
        assert category["covered"] == len(section["correct"]) + len(section["incorrect"])
        right = (category["accuracy"][strategy] or 0) * category["covered"]
        assert right == pytest.approx(len(section["correct"]), abs=1.01)


@pytest.mark.parametrize("cells", [1 << 23, 50_000])
def test_pruning_changes_no_answer(make_model, monkeypatch, cells):
    monkeypatch.setattr(analogy_module, "_TERM_CELLS", cells)
    random = np.random.default_rng(2)
    model = make_model([f"w{i}" for i in range(3000)], random.standard_normal((3000, 8)))
    unit = model.vectors().get_normed_vectors()
    asked = random.integers(0, 12, (400, 3))
    scores = (unit[asked[:, 1]] - unit[asked[:, 0]] + unit[asked[:, 2]]) @ unit.T
    np.put_along_axis(scores, asked, -np.inf, axis=1)
    place = random.choice([0, 0, 1, 2, 200, 2500], 400)
    answers = np.argsort(-scores, axis=1)[np.arange(400), place]
    questions = [tuple(f"w{row}" for row in rows) for rows in np.column_stack([asked, answers])]
    marks = evaluate(model, [Analogies("own", questions, ["all"] * 400)]).outcomes["own"].values["W"]
    assert marks.tolist() == (place == 0).tolist()
