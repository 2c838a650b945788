"""The commands of docs/texts.md, from a CSV file of labelled texts to an exported model."""

import json
import shlex

import mlflow
import numpy as np
import pandas as pd
import pytest
import yaml

import w2v
from tests.planted import planted_texts
from tests.test_manual import ROOT, blocks
from w2v.cli import main
from w2v.vectors.strategies import POOLINGS

TEXTS, LABELS = planted_texts()
TRAINING, *LATER = map(shlex.split, blocks(ROOT / "docs/texts.md", "sh")[0].code.splitlines())


@pytest.fixture
def overrides(store, tmp_path, monkeypatch):
    pd.DataFrame({"text": TEXTS, "label": LABELS}).to_csv(tmp_path / "reviews.csv", index=False)
    monkeypatch.chdir(tmp_path)
    return [*TRAINING[1:], f"tracking.uri={store}"]


def test_the_manuals_commands_give_a_chosen_and_exported_model(overrides, train, store, tmp_path, capsys):
    from model2vec import StaticModel

    folder = train(*overrides)
    assert "For texts, " in capsys.readouterr().out and "Text vectors" in (folder / "report.html").read_text()
    assert [main(command[1:]) for command in LATER] == [0, 0, 0]
    model = w2v.load(folder)
    vectors = model.encode(TEXTS)
    assert model.info["scores"][model.text_scorer]["text_accuracy"] > 0.9
    np.testing.assert_allclose(np.load("reviews.npy"), vectors, atol=1e-5)
    assert (StaticModel.from_pretrained("reviews-small").encode(TEXTS) * vectors).sum(1).min() > 0.999
    assert "| text_accuracy |" in (tmp_path / "reviews-small/README.md").read_text()

    client, run = mlflow.MlflowClient(store), json.loads((folder / "run.json").read_text())["mlflow_run"]
    logged = mlflow.pyfunc.load_model(client.download_artifacts(run, "vectors", str(tmp_path)))
    np.testing.assert_allclose(logged.predict(TEXTS), vectors, atol=1e-5)
    assert {"text_accuracy/whitened", "text_accuracy/TF-IDF"} <= client.get_run(run).data.metrics.keys()


def test_a_search_optimizes_the_score_on_texts(overrides, search):
    folder = search(
        *overrides, "loss=negative_sampling", "model.dim=16", "model.max_n=0", "tune.trials=2", "tune.seeds=1"
    )
    best, model = yaml.safe_load((folder / "best.yaml").read_text()), w2v.load(folder)
    assert best["objective"] == ["text_accuracy"] and best["search_score"] > 0.9
    assert model.info["pooling"] in POOLINGS and f"export.pooling={model.info['pooling']}" in best["command"]
