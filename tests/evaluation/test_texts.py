"""Judging text vectors."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import w2v
from tests.planted import planted_texts
from w2v.cli import main
from w2v.config.options import settings_from
from w2v.errors import FormatError
from w2v.evaluation.findings import text_verdict
from w2v.evaluation.run import choose_export
from w2v.evaluation.scores import evaluate
from w2v.evaluation.text_files import read_labelled_texts, read_pairs
from w2v.vectors.strategies import POOLINGS, pooled

TEXTS, LABELS = planted_texts()
QUERIES = [" ".join(text.split()[:7]) + f" q{number}" for number, text in enumerate(TEXTS)]
FRAME = pd.DataFrame({"label": LABELS, "text": TEXTS, "query": QUERIES})
pytestmark = pytest.mark.filterwarnings("ignore:.*(collapsed|no known word)")


@pytest.fixture(scope="module")
def model():
    return w2v.train(TEXTS, dim=16, threads=1)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    FRAME.to_csv(file := tmp_path_factory.mktemp("texts") / "texts.csv")
    return file


def test_pair_scores_are_those_of_encode_and_of_scikit_learns_tfidf(model, file):
    scores = evaluate(model, [read_pairs(file, k=3)]).scores
    tfidf = TfidfVectorizer(sublinear_tf=True).fit_transform(QUERIES + TEXTS).toarray()
    tables = {
        pooled(strategy, pooling): model.encode(QUERIES + TEXTS, pooling, strategy)
        for strategy in ("W", "concat")
        for pooling in POOLINGS
    }
    for scorer, vectors in (tables | {"TF-IDF": tfidf}).items():
        cosines = vectors[: len(TEXTS)] @ vectors[len(TEXTS) :].T
        ranks = (cosines >= cosines.diagonal()[:, None]).sum(1)
        assert scores[scorer] == pytest.approx(
            {"pair_recall": (ranks <= 3).mean(), "pair_mrr": (1 / ranks).mean()}, abs=0.006
        )


def test_a_querys_other_documents_do_not_count_against_it(model, tmp_path):
    rows = [("t0w1", "t0w1 the"), ("t0w1", "t0w1 of"), ("t1w1", "t1w1"), ("zebra", "t2w1")]
    pd.DataFrame(rows, columns=["question", "answer"]).to_parquet(tmp_path / "a.parquet")
    assert evaluate(model, [read_pairs(tmp_path / "a.parquet", k=1)]).scores["W sif"]["pair_recall"] == 0.75


def test_labels_are_predicted_but_not_shuffled_ones_even_with_copies(model, file, tmp_path):
    scores = evaluate(model, [read_labelled_texts(file)]).scores
    assert scores["W whitened"]["text_accuracy"] > 0.95 > 0.7 > scores["untrained"]["text_accuracy"]
    FRAME.assign(label=FRAME["label"] == "topic 0").to_parquet(tmp_path / "flags.parquet")
    assert read_labelled_texts(tmp_path / "flags.parquet").members.shape == (len(TEXTS), 2)
    shuffled = FRAME.assign(label=np.random.default_rng(0).permutation(LABELS))
    pd.concat([shuffled] * 3).to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    scores = evaluate(model, [read_labelled_texts(tmp_path / "a.jsonl")]).scores
    assert max(row["text_accuracy"] for row in scores.values()) < 0.36


def test_other_titles_get_advice_that_works(file, tmp_path):
    FRAME.to_csv(tmp_path / "a.txt", sep="\t", header=False, index=False)
    with pytest.raises(FormatError, match=r"titled text and label.*--columns TEXT LABEL"):
        read_labelled_texts(tmp_path / "a.txt")
    assert (
        read_labelled_texts(tmp_path / "a.txt", ["1", "0"]).texts.texts
        == read_labelled_texts(file).texts.texts
    )
    FRAME.assign(query="é").to_csv(tmp_path / "b.csv", encoding="latin-1")
    with pytest.raises(FormatError, match="--benchmark-encoding"):
        read_labelled_texts(tmp_path / "b.csv")
    assert len(read_labelled_texts(tmp_path / "b.csv", encoding="latin-1").members) == len(TEXTS)
    with pytest.raises(FormatError, match="0 labels that several have"):
        read_labelled_texts(file, ["text", "query"])


def test_best_picks_on_one_half_and_the_verdict_says_when_tfidf_wins(model, file):
    evaluation = evaluate(model, [read_pairs(file)])
    searched = evaluation.half("search")

    def chosen(**options):
        export = choose_export(evaluation, settings_from({"pairs": str(file)} | options))
        return export, searched.objective(pooled(*export))

    assert chosen(strategy="best")[1] == max(map(searched.objective, searched.candidates))
    assert chosen(strategy="best", pooling="sif")[0].pooling == "sif"
    export, objective = chosen(strategy="V", pooling="best")
    assert export.strategy == "V" and objective == max(
        searched.objective(pooled("V", name)) for name in POOLINGS
    )
    reported = evaluation.half("report").objective("TF-IDF")
    assert text_verdict(evaluation).endswith(f"TF-IDF wins, with {reported:.3f}.")


def test_held_out_lines_give_a_passage_score_that_chooses_only_for_texts():
    texts = planted_texts(1500)[0]
    options = {"dim": 16, "holdout": 0.2, "builtin": False, "strategy": "best", "threads": 1}
    for_words, for_texts = w2v.train(texts, **options), w2v.train(texts, pooling="best", **options)
    scores = {scorer: row["passage_recall"] for scorer, row in for_texts.info["scores"].items()}
    assert scores[for_texts.text_scorer] > scores["untrained"] and scores["TF-IDF"] > 0
    assert for_texts.info["pooling"] in POOLINGS and "pooling" not in for_words.info


def test_the_evaluate_command(model, file, tmp_path, capsys):
    model.save(tmp_path / "model")
    model.wv.save_word2vec_format(tmp_path / "v.txt")
    arguments = [
        "evaluate",
        str(tmp_path / "model"),
        "--texts",
        str(file),
        "--pairs",
        str(file),
        "--no-builtin",
    ]
    assert main(arguments) == 0
    shown = capsys.readouterr().out
    assert all(part in shown for part in ("concat whitened", "pair_mrr", "against TF-IDF", "For texts, "))
    assert main([*arguments[:2], str(tmp_path / "v.txt"), *arguments[2:], "--json"]) == 0
    ours, other = json.loads(capsys.readouterr().out).values()
    assert (
        ours["pooled"]["W"]["mean"]
        == ours["strategies"]["W"]
        == pytest.approx(other["strategies"]["W"], abs=0.01)
    )
    assert ours["scorers"]["TF-IDF"]["text_accuracy"] > 0.9 and ours["intervals"]["V sif"]["pair_recall"]
