"""A run and a search that release aa5e42b stopped, with its cache, finish here. Never edit those files."""

import json
import shutil
from pathlib import Path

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


@pytest.mark.parametrize("cache", ["kept", "deleted"])
def test_a_stopped_run_ends_where_the_release_ended(cache, train, resuming, tmp_path):
    if cache == "deleted":
        shutil.rmtree("cache")
    negate_checkpoint(Folder.at("run/state"))
    folder = train(*resuming("run"))
    ours, theirs = w2v.load(folder), w2v.load(STORED / "finished")
    assert ours.words == theirs.words and ours.tokenizer == theirs.tokenizer
    # Not the same bits: a CPU with other vector units sums in another order.
    np.testing.assert_allclose([ours.W, ours.V], [-theirs.W, -theirs.V], atol=0.01)
    assert cache == "deleted" or cached(tmp_path) == cached(STORED)


def test_a_stopped_search_keeps_its_trials_and_finishes(search, resuming, tmp_path):
    ended = json.loads((STORED / "search/trials.json").read_text())[:2]
    folder = search(*resuming("search"))
    trials = json.loads((folder / "trials.json").read_text())
    assert len(trials) == 4 and all(trial["status"] != "running" for trial in trials)
    assert all(old.items() <= trial.items() for old, trial in zip(ended, trials, strict=False))
    assert model_purity(w2v.load(folder)) > 0.9 and cached(tmp_path) == cached(STORED)
