"""Logs, graphs, subwords, phrases and continued training, through the workflow and the search."""

import csv
import json
from pathlib import Path

import mlflow
import numpy as np
import pytest
import yaml

import w2v
from tests.planted import events_csv, model_purity, planted_edges, planted_events, planted_text
from w2v.cli import main
from w2v.errors import SettingsError


@pytest.fixture
def log(tmp_path, store):
    (tmp_path / "log.csv").write_text(events_csv(planted_events()))
    return ["corpus=events", f"corpus.path={tmp_path}/log.csv", f"tracking.uri={store}", "model.dim=16"]


def run_of(folder, store):
    return mlflow.MlflowClient(store).get_run(json.loads((folder / "run.json").read_text())["mlflow_run"])


def test_from_a_log_to_recommendations(train, log, store, tmp_path, capfd):
    (tmp_path / "names.csv").write_text("".join(f"item {i},<Film {i}>\n" for i in range(200)))
    more = ["model.context=right", "evaluation.builtin=true", f"evaluation.labels={tmp_path}/names.csv"]
    (tmp_path / "log.csv").chmod(0o600)
    folder = train(*log, *more, f"run.dir={tmp_path}/run")
    artifacts = Path(run_of(folder, store).info.artifact_uri.removeprefix("file://"))
    assert not (folder.stat().st_mode | artifacts.stat().st_mode) & 0o077
    said, page = capfd.readouterr().out, (folder / "report.html").read_text()
    metrics = run_of(folder, store).data.metrics
    assert metrics["recommend/next_hit_rate"] > max(
        metrics["popularity/next_hit_rate"], metrics["next_hit_rate"]
    )
    assert w2v.load(folder).counts.sum() == len(planted_events())
    for text in (said, page, run_of(folder, store).data.tags["note_on_scores"]):
        assert "The scores belong to a second model" in text
    assert all("Corpus: 1 file, " in text and "First line: item " in text for text in (said, page))
    assert "cooccurrence" in said and "(<Film" in said and "wordsim353" not in said
    assert "cooccurrence" in page and ">&lt;Film" in page and ">wordsim353" not in page
    assert w2v.load_vectors(folder / "vectors.parquet").words == w2v.load(folder).words
    assert (
        main(["recommend", str(folder), "item 30"]) == 0 and "item 31 (<Film 31>)" in capfd.readouterr().out
    )


def test_a_search_on_a_log_ranks_by_recommend(search, log, tmp_path):
    options = [
        "tune.trials=3",
        "tune.seeds=1",
        "loss=negative_sampling",
        "model.architecture=skipgram",
        "loss.negatives=5",
    ]
    folder = search(
        *log, *options, "tune.items.loss.exponent={low:-0.5,high:-0.1}", f"run.dir={tmp_path}/search"
    )
    found = json.loads((folder / "metrics.json").read_text())
    winner = found["search"]["reporting_half"]["winner"]["objective"]
    assert w2v.load(folder).counts.sum() == len(planted_events()) and "note_on_scores" in found
    assert found["search"]["objective"] == ["next_hit_rate", "next_ndcg"]
    assert winner == pytest.approx(np.mean(list(found["scorers"]["recommend"].values())))
    with (folder / "trials.csv").open() as file:
        assert sorted(float(row["exponent"]) < 0 for row in csv.DictReader(file)) == [False, True, True]


def test_from_an_edge_list_to_vectors(train, store, tmp_path):
    np.savetxt(tmp_path / "graph.edgelist", planted_edges(), "%d")
    given = [f"corpus.path={tmp_path}/graph.edgelist", f"tracking.uri={store}", f"run.dir={tmp_path}/run"]
    assert model_purity(w2v.load(train("+experiment=node2vec", "model.dim=16", "corpus.q=2", *given))) > 0.9


def test_a_search_without_a_benchmark_delivers_a_model_of_the_whole_corpus(search, store, tmp_path):
    np.savetxt(tmp_path / "graph.edgelist", planted_edges(), "%d")
    given = [f"corpus.path={tmp_path}/graph.edgelist", f"tracking.uri={store}", f"run.dir={tmp_path}/search"]
    folder = search(
        "corpus=graph", "corpus.length=20", "model.dim=16", "tune.trials=1", "tune.seeds=1", *given
    )
    model, best = w2v.load(folder), yaml.safe_load((folder / "best.yaml").read_text())
    assert model.counts.sum() == len(model.words) * 10 * 20
    assert best["objective"] == ["hit_rate"] and "holdout" not in best["command"]


def test_subwords_and_phrases_are_continued_by_a_run_and_by_a_search(train, search, planted, store, tmp_path):
    (tmp_path / "first.txt").write_text(text := planted_text().replace("w1 ", "new york "))
    first = train(
        "+experiment=fasttext",
        *planted,
        "phrases.passes=1",
        f"corpus.path={tmp_path}/first.txt",
        "phrases.threshold=2",
        f"run.dir={tmp_path}/first",
    )
    old = w2v.load(first)
    logged = mlflow.pyfunc.load_model(f"{run_of(first, store).info.artifact_uri}/vectors")
    assert old.wv["w1x"].any() and np.allclose(logged.predict(["w1x"])[0], old.wv["w1x"])
    assert "New York" in old.wv

    (tmp_path / "more.txt").write_text(text.replace("w8 ", "fresh "))
    more = [*planted, f"corpus.path={tmp_path}/more.txt", f"train.init={first}", "train.freeze=true"]
    second = train(*more, f"run.dir={tmp_path}/second")
    trials = ["tune.trials=1", "tune.seeds=1", "corpus.holdout=0.1", f"run.dir={tmp_path}/search"]
    for folder in (second, search(*more, *trials)):
        new = w2v.load(folder)
        assert new.words == [*old.words, "fresh"] and new.W[:-1].tobytes() == old.W.tobytes()
        assert new.wv.similarity("fresh", "w0") > 0.8
        assert run_of(folder, store).data.tags["continues"] == run_of(first, store).info.run_id
    assert run_of(first, store).data.tags["continued_by"] == run_of(folder, store).info.run_id
    for wrong, message in ((f"run.dir={first}/inside", "never changed"), ("model.dim=8", "model.dim=16")):
        with pytest.raises(SettingsError, match=message):
            train(*more, wrong)
