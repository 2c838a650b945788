import bz2

import numpy as np
import pytest

from w2v.evaluation.analogy import Analogies
from w2v.evaluation.benchmarks import load_benchmarks
from w2v.evaluation.scores import evaluate
from w2v.evaluation.similarity import Similarity

TWINS = [("masse", "maße"), ("sik", "sık"), ("turkey", "Turkey")]


def values(model, benchmark):
    return evaluate(model, [benchmark], intervals=False).outcomes[benchmark.name].values["W"].tolist()


@pytest.mark.parametrize(("common", "rare"), TWINS)
def test_an_exact_spelling_wins_in_a_pair(make_model, common, rare):
    model = make_model([common, rare, "x"], [[1, 0], [0, 1], [1, 0]])
    pairs = [(common, "x"), (rare, "x"), (common, rare), (common.upper(), "x")]
    assert values(model, Similarity("own", pairs, np.arange(4))) == [1, 0, 0, 1]


def test_another_case_wins_over_other_letters(make_model):
    model = make_model(["masse", "maße", "strasse"], [[1, 0], [0, 1], [0, 1]])
    assert values(model, Similarity("own", [("Maße", "Straße"), ("Masse", "Straße")], np.arange(2))) == [1, 0]


@pytest.mark.parametrize(("common", "rare"), TWINS)
def test_an_exact_spelling_wins_in_an_analogy(make_model, common, rare):
    W = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1], [-1, 1, 0, 1]]
    model = make_model(["a", "b", "c", common, rare], W)
    questions = [("a", "b", common, rare), ("a", "b", "c", rare), ("a", "b", "c", common)]
    assert values(model, Analogies("own", questions, ["all"] * 3)) == [1, 1, 0]


def test_an_answer_in_other_letters_is_wrong(make_model):
    model = make_model(["a", "b", "c", "masse", "maße"], [*np.eye(4), [-1, 1, 0, 1]])
    assert values(model, Analogies("own", [("a", "b", "c", "masse")], ["all"])) == [0]


def test_a_packed_benchmark_loads(tmp_path):
    (tmp_path / "own.tsv.bz2").write_bytes(bz2.compress("masse\tmaße\t2\r\n".encode()))
    (benchmark,) = load_benchmarks([tmp_path / "own.tsv.bz2"], builtin=False)
    assert (benchmark.name, benchmark.pairs) == ("own", [("masse", "maße")])
