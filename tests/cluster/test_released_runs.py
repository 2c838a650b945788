"""Runs and searches that the releases stopped, with their caches, finish here. Never edit those files."""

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
from w2v.training.checkpoint import load_checkpoint

STORED = Path(__file__).parents[1] / "released/format_1"


STORED_2 = STORED.with_name("format_2")


@pytest.fixture
def resuming(store, tmp_path, monkeypatch):
    """Copies what a release stored into the working folder, and gives the overrides that resume a part."""
    monkeypatch.chdir(tmp_path)

    def overrides(stored):
        shutil.copytree(stored.parent, tmp_path, dirs_exist_ok=True)
        return [
            f"run.dir={stored.name}",
            "run.resume=true",
            f"tracking.uri={store}",
            "train.checkpoint_seconds=600",
        ]

    return overrides


def cached(folder):
    return sorted(file.relative_to(folder) for file in (folder / "cache").rglob("*") if file.is_file())


def test_a_stopped_run_ends_where_the_release_ended(train, resuming, tmp_path):
    """Without its cache, which is encoded again under the same key. The search below keeps its own."""
    overrides = resuming(STORED / "run")
    keys = {folder.name for folder in Path("cache").iterdir()}
    shutil.rmtree("cache")
    negate_checkpoint(Folder.at("run/state"))
    folder = train(*overrides)
    ours, theirs = w2v.load(folder), w2v.load(STORED / "finished")
    assert ours.words == theirs.words and ours.tokenizer == theirs.tokenizer
    # Not the same bits: workers now exchange their rows while they train on. The usual signs would give 2.
    for found, released in ((ours.W, theirs.W), (ours.V, theirs.V)):
        assert np.linalg.norm(found + released) < 0.3 * np.linalg.norm(released)
    assert set() < {folder.name for folder in Path("cache").glob("[!t]*")} < keys  # all but the tokens


def test_a_run_of_nce_goes_on_with_autograd_and_adagrad(train, resuming):
    overrides = resuming(STORED / "autograd")
    negate_checkpoint(Folder.at("autograd/state"))
    ours, theirs = w2v.load(train(*overrides)), w2v.load(STORED / "autograd_finished")
    assert ours.info["settings"]["train"]["engine"] == "autograd"
    # Not the same bits: a CPU with other vector units sums in another order.
    np.testing.assert_allclose([ours.W, ours.V], [-theirs.W, -theirs.V], atol=0.01)


def test_a_stopped_search_keeps_its_trials_and_finishes(search, resuming, store, tmp_path):
    ended = json.loads((STORED / "search/trials.json").read_text())[:2]
    folder = search(*resuming(STORED / "search"))
    trials = json.loads((folder / "trials.json").read_text())
    assert len(trials) == 4 and all(trial["status"] != "running" for trial in trials)
    assert all(old.items() <= trial.items() for old, trial in zip(ended, trials, strict=False))
    rows = csv.DictReader((folder / "trials.csv").read_text().splitlines())
    assert {row["epochs"] for row in rows if row["loss"] == "nce"} == {"4"}
    runs = [mlflow.MlflowClient(store).get_run(trial["mlflow_run"]) for trial in trials[2:]]
    engines = {run.data.params["train.engine"] for run in runs if run.data.params["loss.name"] == "nce"}
    assert engines == {"autograd"} and not (folder / "repeats.json").exists()
    assert model_purity(w2v.load(folder)) > 0.9 and cached(tmp_path) == cached(STORED)


@pytest.mark.parametrize(("name", "engine"), [("run", "fused"), ("events", "autograd")])
def test_two_workers_and_an_event_log_end_where_the_second_release_ended(
    name, engine, train, resuming, tmp_path
):
    overrides = resuming(STORED_2 / name)
    negate_checkpoint(Folder.at(f"{name}/state"))
    ours, theirs = w2v.load(train(*overrides)), w2v.load(STORED_2 / f"{name}_finished")
    assert ours.words == theirs.words and ours.info["settings"]["train"]["engine"] == engine
    # Not the same bits: sums have another order, rows other owners, and changes are rounded otherwise.
    for found, released in ((ours.W, theirs.W), (ours.V, theirs.V)):
        assert np.linalg.norm(found + released) < 0.03 * np.linalg.norm(released)
    assert cached(tmp_path) == cached(STORED_2)


def test_a_search_that_the_second_release_stopped_finishes(search, resuming, tmp_path):
    before = json.loads((STORED_2 / "search/trials.json").read_text())
    folder = search(*resuming(STORED_2 / "search"), "tune.trials=4", "tune.seeds=1")
    trials = json.loads((folder / "trials.json").read_text())
    assert len(trials) == 4 and all(trial["status"] in ("finished", "stopped") for trial in trials)
    assert all(old.items() <= trial.items() for old, trial in zip(before[:2], trials, strict=False))
    assert trials[2]["changes"] == before[2]["changes"] and cached(tmp_path) == cached(STORED_2)
    assert np.array_equal(
        w2v.load(folder).W, load_checkpoint(Folder.at(STORED_2 / "search/state/trial-0000"))[1]["W"]
    )
