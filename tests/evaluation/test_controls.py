"""Scores measure training: composed items stand apart, and untrained vectors show what chance gives."""

from itertools import pairwise, permutations
from string import ascii_lowercase

import numpy as np
import pytest
from rich.console import Console

import w2v
from tests.evaluation.studies import trained, write_pairs
from tests.planted import planted_text
from w2v.config.groups import ModelSettings
from w2v.corpus.tokenizers import Tokenizer, load_tokenizer
from w2v.evaluation.analogy import Analogies
from w2v.evaluation.benchmarks import load_benchmarks
from w2v.evaluation.findings import strategy_verdict
from w2v.evaluation.heldout import HeldOut
from w2v.evaluation.run import trusted_names
from w2v.evaluation.scores import evaluate
from w2v.evaluation.similarity import Similarity
from w2v.evaluation.spelling import without_giveaways
from w2v.evaluation.table import score_table
from w2v.report.page import write_report

NOUNS = ["학교", "도시", "나라", "회사", "정부", "역사", "문화", "세계"]


def random_model(words, tokenizer, V=None, W=None):
    W = np.random.default_rng(1).standard_normal((len(words), 64), np.float32) if W is None else W
    return w2v.Model(words, np.ones(len(words), np.int64), W, V, tokenizer)


def shown(evaluation):
    console = Console(width=200, record=True)
    console.print(score_table(evaluation))
    return console.export_text()


def test_questions_composed_from_morphemes_enter_no_objective():
    model = random_model([*NOUNS, "는", "를", *map(str, range(500))], Tokenizer("korean"))
    inflected = [(f"{a}는", f"{a}를", f"{b}는", f"{b}를") for a, b in permutations(NOUNS, 2)]
    known = list(permutations(NOUNS, 4))[::30]
    questions = Analogies("own", inflected + known, ["all"] * len(inflected + known))
    evaluation = evaluate(model, [questions])
    assert evaluation.objective("W") < 0.05
    assert min(evaluation.on_composed.scores[scorer]["own"] for scorer in ("W", "untrained")) > 0.7
    alone = evaluate(model, [Analogies("own", known, ["all"] * len(known))])
    assert alone.scores["W"] == evaluation.scores["W"]
    _, title, composed_table = shown(evaluation).partition("enter no verdict")
    assert title and not set(composed_table.partition("± is")[0]) & set("▲▼≈")


@pytest.mark.parametrize("tags", [False, True])
def test_a_word_whose_particle_is_dropped_is_not_known(tags):
    keys = [f"{noun}/NNG" for noun in NOUNS] + ["dna/SL", "먹/VV"] if tags else [*NOUNS, "dna", "먹"]
    model = random_model(keys, load_tokenizer("korean", tags=tags, content_only=True))
    inflected = [(f"{noun}는", f"{noun}를") for noun in NOUNS]
    known = list(zip(NOUNS, ["DNA", "먹다"] * 4, strict=True))
    outcomes = evaluate(model, [Similarity("own", inflected + known, np.arange(16.0))]).outcomes["own"]
    assert outcomes.covered.all() and outcomes.composed.tolist() == [True] * 8 + [False] * 8


def test_a_model_with_ngrams_is_shown_what_spelling_alone_gives():
    stems = ["walk", "jump", "paint", "climb", "laugh", "think", "drink", "speak", "build", "watch", "learn"]
    words = [stem + ending for stem in stems for ending in ("", "ing")]
    model = w2v.train([[*words, *map(str, range(300))]] * 5, max_n=5, dim=200, epochs=1)
    questions = [(a, f"{a}ing", b, f"{b}ing") for a, b in permutations(stems, 2)]
    evaluation = evaluate(model, [Analogies("own", questions, ["all"] * len(questions))])
    scores = evaluation.scores
    assert scores["untrained"]["own"] < 0.1 and scores["untrained n-grams"]["own"] > 0.5
    assert "no vectors are clearly better than untrained n-grams" in strategy_verdict(evaluation)


def test_untrained_ngrams_score_by_chance_once_spelling_gives_nothing_away():
    random = np.random.default_rng(0)
    stems = ["".join(random.choice(list(ascii_lowercase), 7)) for _ in range(300)]
    lines = [[stem, f"{stem}s", *random.choice(stems, 2)] for stem in stems]
    model = w2v.train(lines * 5, max_n=5, dim=100, epochs=1, lr=1e-9)
    ids = np.array([row for line in lines for row in (*map(model.words.index, line), -1)])
    pairs = [tuple(line[start : start + 2]) for line in lines for start in (0, 2)]
    questions = [(a, f"{a}s", b, f"{b}s") for a, b in pairwise(stems)]
    questions += [tuple(random.choice(stems, 4, replace=False)) for _ in range(100)]
    benchmarks = [
        Similarity("pairs", pairs, np.tile([5, 0], 300) + random.random(600)),
        Analogies("questions", questions, ["all"] * len(questions)),
        HeldOut(ids, model.counts),
    ]
    assert min(evaluate(model, benchmarks).scores["W"].values()) > 0.15
    thinned = without_giveaways(benchmarks, ModelSettings(max_n=5), model.words)
    scores = evaluate(model, thinned).scores["W"]
    assert abs(scores.pop("pairs")) < 0.15 and len(scores) == 3 and max(scores.values()) < 0.04


def test_untrained_vectors_score_within_noise_of_zero_in_any_vocabulary():
    random, calls = np.random.default_rng(0), []
    for size in random.integers(50, 20_000, 20):
        words = list(map(str, range(size)))
        pairs = [(words[a], words[(a + 4096) % size]) for a in random.integers(size, size=200)]
        ratings = random.random(len(pairs))
        evaluation = evaluate(random_model(words, Tokenizer()), [Similarity("own", pairs, ratings)])
        low, high = evaluation.intervals["untrained"]["own"]
        calls.append(low < 0 < high)
        assert abs(evaluation.scores["untrained"]["own"]) < 0.08  # a single draw has a deviation of 0.07
    assert sum(calls) >= 17


def test_a_table_has_each_strategy_raw_and_centred_and_no_row_for_sum(tmp_path):
    benchmarks = load_benchmarks([write_pairs(tmp_path / "pairs.csv")], builtin=False)
    model = trained()
    evaluation = evaluate(model, benchmarks)
    rows = [line.split("  ")[0].strip() for line in shown(evaluation).splitlines()]
    assert rows[2:11] == [
        *(f"{name}{form}" for name in ("W", "V", "concat", "mean") for form in ("", " centred")),
        "untrained",
    ]
    assert evaluation.scores["mean centred"] == evaluate(model, benchmarks, center=True).scores["mean"]
    assert evaluation.to_json()["strategies"]["sum"] == evaluation.scores["mean"]


def test_a_lead_that_centring_explains_is_not_claimed_for_a_strategy():
    random = np.random.default_rng(0)
    signal = random.standard_normal((400, 16)).astype(np.float32)
    signal -= signal.mean(0)
    offset = 4 * random.standard_normal(16).astype(np.float32)
    pairs = random.integers(400, size=(2000, 2))
    ratings = np.einsum("nd,nd->n", signal[pairs[:, 0]], signal[pairs[:, 1]]) + random.normal(
        0, 2, len(pairs)
    )
    words = list(map(str, range(400)))
    model = random_model(words, Tokenizer(), W=signal + offset, V=signal - offset)
    evaluation = evaluate(model, [Similarity("own", [(str(a), str(b)) for a, b in pairs], ratings)])
    assert not evaluation.versus_W["mean"]["own"].noise
    assert strategy_verdict(evaluation).startswith("With one seed, centring raises W")


def test_strategies_that_tie_are_not_called_the_best():
    random = np.random.default_rng(0)
    signal, noise = random.standard_normal((2, 400, 16)).astype(np.float32)
    pairs = random.integers(400, size=(2000, 2))
    ratings = np.einsum("nd,nd->n", signal[pairs[:, 0]], signal[pairs[:, 1]])
    benchmarks = [Similarity("own", [(str(a), str(b)) for a, b in pairs], ratings)]

    def verdict(W, V):
        return strategy_verdict(
            evaluate(random_model(list(map(str, range(400))), Tokenizer(), V, W), benchmarks)
        )

    assert "the best vectors are mean" in verdict(signal + noise, signal - noise)
    tied = verdict(noise / 1000, signal)
    assert "beats W" in tied and "is not reliably above" in tied and "best" not in tied


def test_the_verdict_on_random_vectors_says_so(tmp_path):
    benchmarks = load_benchmarks([write_pairs(tmp_path / "pairs.csv")], builtin=False)
    model = random_model([f"w{number}" for number in range(80)], Tokenizer())
    assert "no vectors are clearly better than untrained" in strategy_verdict(evaluate(model, benchmarks))


def test_best_may_choose_centred_vectors_and_queries_then_use_them(tmp_path):
    pairs = write_pairs(tmp_path / "pairs.csv")
    shifted = trained(epochs=20, lr=0.025)
    shifted.W[:] *= np.random.default_rng(0).uniform(0.05, 1, (80, 1))  # short vectors now look alike
    shifted.W[:] += 1
    options = {"init": shifted.wv, "freeze": True, "loss": "hierarchical_softmax", "lr": 1e-4}
    options |= {"similarity": pairs, "strategy": "best"}
    w2v.train(planted_text(50).splitlines(), **options).save(tmp_path / "model")
    model = w2v.load(tmp_path / "model")
    assert (model.info["strategy"], model.info["center"]) == ("W", True)
    assert np.allclose(model.vectors().matrix.mean(0), 0, atol=1e-4) and model.wv.matrix.mean() > 0.5


def test_centred_vectors_can_be_asked_for_by_name():
    model = trained(strategy="mean centred")
    assert np.array_equal(model.vectors().matrix, model.vectors("mean", center=True).matrix)


@pytest.mark.parametrize("tokenizer", ["words", "korean"])
def test_benchmarks_that_are_barely_covered_are_left_out(tokenizer, tmp_path):
    english = ["tiger", "cat", "book", "paper", "computer", "internet", "plane", "car"]
    model = random_model([*NOUNS, *english], Tokenizer(tokenizer))
    evaluation = evaluate(model, load_benchmarks())
    assert evaluation.scores["W"]["wordsim353"] is not None and not trusted_names(evaluation)
    write_report(tmp_path / "report.html", model, evaluation, {}, "title", {})
    assert "wordsim353" not in shown(evaluation) + (tmp_path / "report.html").read_text()
