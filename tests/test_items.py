"""From a log to recommendations, their scores and the commands."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import w2v
from tests.planted import planted_events
from w2v.cli import main
from w2v.config.options import settings_from
from w2v.config.settings import Settings
from w2v.corpus.tokenizers import Tokenizer
from w2v.evaluation.findings import findings
from w2v.evaluation.next_item import NextItem
from w2v.evaluation.scores import evaluate
from w2v.evaluation.similarity import Similarity
from w2v.orchestration.command_line import compose
from w2v.vectors import neighbors
from w2v.vectors.strategies import unit

pytestmark = pytest.mark.filterwarnings("ignore:.*(popularity|collapsed|clearly beats)")


@pytest.fixture(scope="module")
def model():
    return w2v.train(planted_events(), kind="events", context="right", dim=16, threads=1)


@pytest.fixture
def ask(model, tmp_path, capsys):
    model.save(tmp_path / "model")

    def ask(command, *arguments, status=0):
        assert main([command, str(tmp_path / "model"), *map(str, arguments)]) == status
        return capsys.readouterr()

    return ask


def test_recommend_beats_popularity_and_cosine(model):
    rates = {scorer: row["next_hit_rate"] for scorer, row in model.info["scores"].items()}
    assert min(rates["recommend"], rates["cooccurrence"]) > rates["popularity"] + 0.05
    assert rates["recommend"] > rates["W"] + 0.05


def test_successors_come_before_predecessors(model):
    for item in range(20, 60):
        chances = dict(model.recommend([f"item {item}"], 200))
        assert chances[f"item {item + 1}"] > chances[f"item {item - 1}"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sample": 0.01},
        {"exponent": -0.3},
        *({"loss": loss} for loss in ("nce", "sampled_softmax", "softmax", "hierarchical_softmax")),
        {"loss": "hierarchical_softmax", "engine": "autograd", "epochs": 3},
    ],
    ids=str,
)
def test_every_loss_predicts_the_true_probabilities(options, tmp_path):
    chances = np.array([[0.7, 0.1, 0.1, 0.05, 0.05], [0.3, 0.02, 0.08, 0.4, 0.2]])
    random = np.random.default_rng(0)
    lines = [[f"from{i % 2}", str(random.choice(5, p=chances[i % 2]))] for i in range(20_000)]
    w2v.train(lines, **{"context": "right", "dim": 16, "sample": 0, "epochs": 8} | options).save(
        tmp_path / "m"
    )
    for start, expected in enumerate(chances):
        found = dict(w2v.load(tmp_path / "m").recommend(f"from{start}", cosine_weight=0))
        np.testing.assert_allclose([found[str(item)] for item in range(5)], expected, atol=0.06)


def test_recommend_ranks_by_log_probability_and_cosine(model):
    history = ["item 30", "item 31"]
    plain = dict(model.recommend(history, 999, keep_seen=True, cosine_weight=0))
    sharp = dict(model.recommend(history, 999, keep_seen=True, cosine_weight=3))
    vectors = model.vectors("mean")
    others = [key for key in model.words if key not in history]
    cosines = [
        vectors.similarity(key, "item 30") / 3 + vectors.similarity(key, "item 31") * 2 / 3 for key in others
    ]
    shifts = [np.log(sharp[key] / plain[key]) for key in others]
    assert np.ptp(shifts - 3 * np.array(cosines)) < 1e-3
    assert sum(sharp.values()) == pytest.approx(1, abs=1e-4) and sharp["item 30"] == plain["item 30"]


def test_on_a_large_catalogue_the_fitted_weight_keeps_up_with_cosine(tmp_path):
    random, users, items = np.random.default_rng(0), 8000, 8000
    steps = [random.integers(items, size=users)]
    for _ in range(11):
        popular = (items ** random.random(users)).astype(int) - 1
        steps.append(
            np.where(random.random(users) < 0.6, (steps[-1] + random.integers(1, 4, users)) % items, popular)
        )
    log = {"user": np.tile(np.arange(users), len(steps)), "item": np.concatenate(steps)}
    model = w2v.train(log, kind="events", time="none", context="right", dim=32, threads=1)
    rates = {scorer: row["next_hit_rate"] for scorer, row in model.info["scores"].items()}
    assert rates["recommend"] > max(rate for scorer, rate in rates.items() if scorer != "cooccurrence") - 0.01
    model.save(tmp_path / "model")
    assert w2v.load(tmp_path / "model").cosine_weight == model.info["cosine_weight"] > 0
    continued = w2v.train([("u", 1), ("u", 2)], kind="events", init=model, holdout=0, freeze=True)
    assert continued.cosine_weight == model.cosine_weight
    assert replace(model, info={}).cosine_weight == len(model.words) / 1000


@pytest.mark.parametrize(("users", "scored", "fitted"), [(150, 150, 0), (601, 301, 300), (9000, 5000, 1000)])
def test_the_users_that_fit_the_weight_are_not_scored(users, scored, fitted):
    ids = np.array([[user, 0, -1] for user in range(users)]).ravel()
    benchmark = NextItem.of(list(map(str, range(users))), ids, fitting=True)
    assert (len(benchmark.sequences), len(benchmark.for_fitting)) == (scored, fitted)
    assert len({line[0] for line in benchmark.sequences + benchmark.for_fitting}) == scored + fitted


def test_histories_may_be_many_seen_or_unknown(model):
    history = ["item 30", "item 31", "item 0"]
    one = model.recommend(history, 5)
    assert (
        len(one) == 5 and not set(history) & set(dict(one)) and one == sorted(one, key=lambda pair: -pair[1])
    )
    assert "item 0" in dict(model.recommend(history, keep_seen=True))
    with pytest.warns(match="left out: 'nothing'. Histories with no known item get the most popular ones: 2"):
        many = model.recommend([[*history, "nothing"], ["nothing"], []], 5)
    assert [list(dict(own)) for own in many] == [list(dict(one)), model.words[:5], model.words[:5]]
    with pytest.raises(w2v.W2VError, match="needs output vectors"):
        w2v.Model.from_vectors(model.wv).recommend(history)


def test_the_scores_are_those_of_asking_one_by_one(model):
    random = np.random.default_rng(0)
    lines = [random.choice(40, 8, replace=False) for _ in range(150)] + [np.array([1, 2, 1])]
    found = evaluate(model, [NextItem(model.words, lines)])
    asked = [([model.words[i] for i in line[:-1]], model.words[line[-1]]) for line in lines[:-1]]

    def unseen(keys, history):
        return [key for key in keys if key not in history][:10]

    for scorer, answer in {
        "recommend": lambda history: dict(model.recommend(history)),
        "popularity": lambda history: model.words,
        "mean": lambda history: dict(
            model.vectors("mean").most_similar(
                [(key, 1 / (5 - i)) for i, key in enumerate(history[-5:])], topn=20
            )
        ),
    }.items():
        tops = [(unseen(answer(history), history), last) for history, last in asked]
        gains = np.array([1 / np.log2(2 + top.index(last)) if last in top else 0 for top, last in tops])
        assert found.scores[scorer] == pytest.approx(
            {"next_hit_rate": (gains > 0).mean(), "next_ndcg": gains.mean()}
        )
    assert found.coverage["next_ndcg"] == 150 / 151 and found.intervals["recommend"]["next_ndcg"]


def test_a_run_says_what_is_wrong_with_its_vectors(model):
    popular = [NextItem(model.words, [np.array([100 + i % 90, i % 5]) for i in range(200)])]
    noisy = replace(model, V=np.random.default_rng(0).normal(0, 9, model.V.shape).astype(np.float32))
    assert "This model loses to popularity" in str(findings(noisy, evaluate(noisy, popular), "W"))
    shifted = replace(model, W=model.W + 5)
    assert "collapsed" in findings(shifted, evaluate(shifted, []), "W")[0]
    assert not findings(shifted, evaluate(shifted, [], center=True), "W")
    pairs = list(zip(model.words[:100], model.words[100:], strict=False))
    rated = evaluate(
        noisy, [Similarity("s", pairs, np.array([model.wv.similarity(*pair) for pair in pairs]))]
    )
    assert "uses V, but W clearly beats it" in findings(noisy, rated, "V")[0] and not findings(
        noisy, rated, "W"
    )


@pytest.mark.parametrize("kind", ["events", "graph"])
def test_python_has_the_workflows_defaults(kind):
    config = compose([f"corpus={kind}", "corpus.path=log", "train.workers=1"])
    assert settings_from({"kind": kind}, "log").values() == Settings.from_dict(config).values()


def test_the_recommend_command_with_labels(model, ask, tmp_path):
    (best, chance), *_ = model.recommend(["item 30"])
    (tmp_path / "names.csv").write_text(f'id,title,year\n{best},"Good, \x1b Bad",1966\n')
    said = ask("recommend", "item 30", "nothing", "--labels", tmp_path / "names.csv")
    assert f"{chance:.5f}  {best} (Good, \\x1b Bad)" in said.out and "left out: 'nothing'" in said.err
    (tmp_path / "h.jsonl").write_text(
        '{"user": 1, "items": ["item 30"]}\n{"user": 2, "items": ["item 2", "item 3"]}\n'
    )
    answers = json.loads(ask("recommend", "--histories", tmp_path / "h.jsonl", "--json", "-n", 3).out)
    assert list(map(len, answers)) == [3, 3] and answers[0][0]["word"] == best
    assert "Close spellings" not in ask("similar", "item 2000", status=2).err


def test_evaluate_compares_a_vector_file_on_the_users_sequences(model, ask, tmp_path):
    (tmp_path / "t.jsonl").write_text("".join(f'["item {i}", "item {i + 1}"]\n' for i in range(99)))
    ask("export", tmp_path / "other.parquet", "--strategy", "W")
    arguments = tmp_path / "other.parquet", "--sequences", tmp_path / "t.jsonl"
    ours, other = json.loads(ask("evaluate", *arguments, "--json").out).values()
    assert ours["strategies"]["W"] == other["strategies"]["W"] and list(other["scorers"]) == ["popularity"]
    assert ours["scorers"]["recommend"]["next_hit_rate"] > 0.7
    shown = ask("evaluate", *arguments).out
    assert "popularity" in shown and "wordsim353" not in shown


@given(st.integers(2, 150), st.integers(1, 12), st.sampled_from([1 << 8, 1 << 20]))
def test_neighbours_are_exact(keys, n, cells):
    matrix, n = np.random.default_rng(keys).standard_normal((keys, 5), np.float32), min(n, keys - 1)
    cosines = unit(matrix) @ unit(matrix).T - 9 * np.eye(keys)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbors, "BLOCK_CELLS", cells)
        patch.setattr(neighbors, "GPU_BLOCK_CELLS", cells)
        for blocks in (neighbors.nearest(matrix, n, "cpu"), neighbors.by_torch(unit(matrix), n, "cpu")):
            rows, found = map(np.concatenate, zip(*blocks, strict=True))
            np.testing.assert_allclose(found, -np.sort(-cosines)[:, :n], atol=1e-6)
            np.testing.assert_allclose(np.take_along_axis(cosines, rows, 1), found, atol=1e-6)


@pytest.mark.parametrize("name", ["n.parquet", "n.csv", "n.csv.gz"])
def test_the_neighbors_command(name, tmp_path):
    keys, matrix = ["whole milk", "=1+1", 'a,"b'], np.float32([[1, 0], [1, 1], [0, 1]])
    w2v.Model(keys, np.ones(3, int), matrix, None, Tokenizer("keys")).save(tmp_path / "m")
    assert main(["neighbors", str(tmp_path / "m"), str(tmp_path / name)]) == 0
    table = (pd.read_parquet if "parquet" in name else pd.read_csv)(tmp_path / name)
    assert list(table) == ["key", "rank", "neighbor", "cosine"] and len(table) == 6
    formula = "=1+1" if "parquet" in name else "'=1+1"
    assert table.values[:2].tolist() == [
        ["whole milk", 1, formula, pytest.approx(0.5**0.5)],
        ["whole milk", 2, 'a,"b', 0],
    ]


def test_test_sequences_find_keys_with_spaces(tmp_path):
    (tmp_path / "test.txt").write_text("whole milk sour cream\n")
    baskets = [["whole milk", "sour cream"], ["tea", "jam"]] * 200
    model = w2v.train(baskets, dim=4, k=1, sequences=tmp_path / "test.txt")
    assert model.info["scores"]["recommend"]["next_hit_rate"] == 1
