import json
import re
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console
from scipy.stats import spearmanr

from w2v.errors import SettingsError
from w2v.evaluation import bootstrap
from w2v.evaluation.analogy import Analogies
from w2v.evaluation.outcomes import Outcomes
from w2v.evaluation.scores import evaluate, on_shared_items
from w2v.evaluation.similarity import Similarity
from w2v.evaluation.study import Run, Study
from w2v.evaluation.table import score_table, study_table


@pytest.fixture(scope="module")
def evaluation(planted, builtin):
    return evaluate(planted, builtin)


def shown(table):
    console = Console(width=80, force_terminal=False)
    with console.capture() as capture:
        console.print(table)
    return capture.get()


def test_a_real_difference_is_not_called_noise(evaluation):
    assert evaluation.best_strategy() == "W"
    for name in evaluation.names:
        versus = evaluation.versus_W["V"][name]
        assert versus.interval[0] < versus.difference < versus.interval[1] < 0 and not versus.noise
        low, high = evaluation.intervals["W"][name]
        assert low < evaluation.scores["W"][name] < high
    assert evaluation.scores["mean"] == evaluation.scores["sum"]
    assert re.search(r"\nV .*▼.*▼.*▼", shown(score_table(evaluation)))


def test_equal_strategies_differ_by_noise_and_W_wins(planted, builtin):
    evaluation = evaluate(replace(planted, V=planted.W), builtin[:2])
    assert evaluation.versus_W["V"]["simlex999"].noise
    assert evaluation.best_strategy() == "W"
    assert re.search(r"\nV .*≈.*≈", shown(score_table(evaluation)))


def test_the_best_strategy_follows_the_named_scores(planted, builtin):
    evaluation = evaluate(replace(planted, W=planted.V, V=planted.W), builtin[:2])
    scores = evaluation.scores["V"]
    assert evaluation.best_strategy() == "V"
    assert evaluation.objective("V") == pytest.approx((scores["wordsim353"] + scores["simlex999"]) / 2)
    assert evaluation.objective("V", ["simlex999"]) == scores["simlex999"]
    with pytest.raises(SettingsError, match="wordsim353, simlex999"):
        evaluation.objective("V", ["mrr"])


def test_what_is_not_covered_fails_nothing(make_model, builtin):
    evaluation = evaluate(make_model(["서울", "부산"], np.eye(2), np.eye(2)), builtin)
    assert evaluation.scores["concat"] == {"wordsim353": None, "simlex999": None, "analogy": None}
    assert evaluation.objective("W") is None and evaluation.best_strategy() == "W"
    assert set(evaluation.metrics("V").values()) == {0}
    assert json.loads(json.dumps(evaluation.to_json(), allow_nan=False))["coverage"]["analogy"] == 0
    assert shown(score_table(evaluation)).startswith("No benchmark covers this vocabulary")


def test_collapsed_vectors_score_nothing(planted, builtin):
    scores = evaluate(replace(planted, W=np.zeros_like(planted.W), V=None), builtin).scores["W"]
    assert scores == {"wordsim353": None, "simlex999": None, "analogy": 0}


def test_json_and_metrics(evaluation):
    data = evaluation.to_json()
    assert list(data)[:5] == ["strategies", "coverage", "intervals", "versus_W", "analogy_categories"]
    assert json.loads(json.dumps(data, allow_nan=False)) == data
    assert data["strategies"] == {strategy: evaluation.scores[strategy] for strategy in evaluation.strategies}
    assert len({tuple(evaluation.metrics(strategy)) for strategy in evaluation.strategies}) == 1
    metrics = evaluation.metrics("concat")
    assert metrics["low/analogy"] < metrics["analogy"] == evaluation.scores["concat"]["analogy"]
    assert all(re.fullmatch(r"[\w/-]+", name) for name in metrics)


def test_intervals_can_be_turned_off(planted, builtin, evaluation):
    quick = evaluate(planted, builtin[:1], intervals=False)
    assert quick.scores["V"]["wordsim353"] == evaluation.scores["V"]["wordsim353"]
    assert quick.intervals["V"] == quick.versus_W["V"] == {"wordsim353": None}


@pytest.mark.parametrize("half", ["search", "report"])
def test_a_half_is_the_same_taken_before_or_after(planted, builtin, evaluation, half):
    part = evaluation.half(half)
    assert evaluate(planted, builtin, half=half).to_json() == part.to_json() != evaluation.to_json()
    for name, items in part.outcomes.items():
        assert 0.4 < len(items.covered) / len(evaluation.outcomes[name].covered) < 0.6


def test_halves_depend_on_the_words_alone(builtin):
    wordsim, _, analogy = builtin
    turned = Similarity("x", [(b.upper(), a) for a, b in reversed(wordsim.pairs)], wordsim.ratings)
    assert turned.in_search[::-1].tolist() == wordsim.in_search.tolist()
    mirrored = Analogies("x", [(c, d, a, b) for a, b, c, d in analogy.questions], analogy.categories)
    assert mirrored.in_search.tolist() == analogy.in_search.tolist()
    assert [int(benchmark.in_search.sum()) for benchmark in builtin] == [178, 485, 9878]


def test_weighted_spearman_is_spearman_of_the_resample():
    random = np.random.default_rng(0)
    gold, cosines = random.integers(0, 6, (2, 40)).astype(float)
    weights = random.multinomial(40, np.full(40, 1 / 40), size=5)
    items = Outcomes({"W": cosines}, np.ones(40, bool), np.ones(40, bool), gold=gold)
    expected = [spearmanr(gold.repeat(drawn), cosines.repeat(drawn)).statistic for drawn in weights]
    np.testing.assert_allclose(bootstrap._weighted_scores(items, np.arange(40), weights * 1.0)["W"], expected)


def test_intervals_count_groups_and_not_their_items():
    marks, everything = np.repeat(np.arange(400) % 2, 10).astype(float), np.ones(4000, bool)
    items = Outcomes({"W": marks}, everything, everything, groups=np.repeat(np.arange(400), 10))
    low, high = bootstrap.interval(bootstrap.resampled_scores(items)["W"])
    assert (high - low) / 2 == pytest.approx(1.96 * 0.5 / 400**0.5, rel=0.1)


def test_models_can_be_compared_on_shared_items(planted, builtin, make_model):
    smaller = make_model(planted.words[:1200], planted.W[:1200])
    apart = [evaluate(model, builtin[:2]) for model in (planted, smaller.vectors())]
    assert apart[0].scores["W"] != apart[1].scores["W"]
    first, second = on_shared_items(apart)
    assert first.scores["W"] == second.scores["W"] and first.coverage == apart[1].coverage
    assert "[red]a[/x]" in shown(study_table(Study([Run("[red]a[/x]", first), Run("b", second)])))


def test_subword_models_are_asked_through_their_tokenizer(make_model):
    pytest.importorskip("tokenizers")
    words = ["Ġa", "Ġb", "Ġc", "Ġd"]
    definition = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "Ġ"},
        "model": {
            "type": "WordLevel",
            "vocab": {w: i for i, w in enumerate([*words, "?"])},
            "unk_token": "?",
        },
    }
    model = make_model(words, [[1, 0], [2, 1], [1, 2], [-1, 1]])
    model = replace(
        model, tokenizer=replace(model.tokenizer, name="huggingface", definition=json.dumps(definition))
    )
    benchmark = Similarity("own", [("a", "b"), ("a", "c"), ("a", "d")], np.array([3.0, 2, 1]))
    assert evaluate(model, [benchmark]).scores["W"]["own"] == pytest.approx(1)
