"""A run and a search that release aa5e42b stopped, with its cache, finish here. Never edit those files."""

import csv
import json
import shutil
from pathlib import Path

import mlflow
import numpy as np
import pytest

import w2v
from tests.planted import model_purity
from tests.training.checkpoints import negate_checkpoint
from w2v.io.folder import Folder

STORED = Path(__file__).parents[1] / "released/format_1"


@pytest.fixture
def resuming(store, tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def overrides(folder):
        saved = json.loads(Path(folder, "run.json").read_text())["overrides"]
        kept = [override for override in saved if "checkpoint_seconds" not in override]
        return [*kept, f"run.dir={folder}", "run.resume=true", f"tracking.uri={store}"]

    return overrides


def cached(folder):
    return sorted(file.relative_to(folder) for file in (folder / "cache").rglob("*"))


def test_a_stopped_run_ends_where_the_release_ended(train, resuming, tmp_path):
    """Without its cache, which is encoded again under the same key. The search below keeps its own."""
    keys = {folder.name for folder in Path("cache").iterdir()}
    shutil.rmtree("cache")
    negate_checkpoint(Folder.at("run/state"))
    folder = train(*resuming("run"))
    ours, theirs = w2v.load(folder), w2v.load(STORED / "finished")
    assert ours.words == theirs.words and ours.tokenizer == theirs.tokenizer
    # Not the same bits: workers now exchange their rows while they train on. The usual signs would give 2.
    for found, released in ((ours.W, theirs.W), (ours.V, theirs.V)):
        assert np.linalg.norm(found + released) < 0.3 * np.linalg.norm(released)
    assert set() < {folder.name for folder in Path("cache").iterdir()} < keys


def test_a_run_of_nce_goes_on_with_autograd_and_adagrad(train, resuming):
    negate_checkpoint(Folder.at("autograd/state"))
    ours, theirs = w2v.load(train(*resuming("autograd"))), w2v.load(STORED / "autograd_finished")
    assert ours.info["settings"]["train"]["engine"] == "autograd"
    # Not the same bits: a CPU with other vector units sums in another order.
    np.testing.assert_allclose([ours.W, ours.V], [-theirs.W, -theirs.V], atol=0.01)


def test_a_stopped_search_keeps_its_trials_and_finishes(search, resuming, store, tmp_path):
    ended = json.loads((STORED / "search/trials.json").read_text())[:2]
    folder = search(*resuming("search"))
    trials = json.loads((folder / "trials.json").read_text())
    assert len(trials) == 4 and all(trial["status"] != "running" for trial in trials)
    assert all(old.items() <= trial.items() for old, trial in zip(ended, trials, strict=False))
    rows = csv.DictReader((folder / "trials.csv").read_text().splitlines())
    assert {row["epochs"] for row in rows if row["loss"] == "nce"} == {"4"}
    runs = [mlflow.MlflowClient(store).get_run(trial["mlflow_run"]) for trial in trials[2:]]
    engines = {run.data.params["train.engine"] for run in runs if run.data.params["loss.name"] == "nce"}
    assert engines == {"autograd"} and not (folder / "repeats.json").exists()
    assert model_purity(w2v.load(folder)) > 0.9 and cached(tmp_path) == cached(STORED)
