"""Version 1 of what an unfinished run or search leaves. Users have such files: never edit these samples."""

import json
import struct
from pathlib import Path

import numpy as np

import w2v
from tests.planted import model_purity
from w2v.config.settings import Settings
from w2v.io.folder import Folder
from w2v.runs.folder import open_run_folder, saved_overrides
from w2v.search.ledger import Ledger
from w2v.training.checkpoint import load_checkpoint
from w2v.training.plan import Plan

STORED = Path(__file__).with_name("format_1")
PROGRESS = {
    "rounds": 7, "done": 0.4, "seconds": 2.5, "exchange_seconds": 0.5, "rows_sent": 10, "bytes_sent": 80,
    "epoch_totals": [[9.0, 3.0]], "points": [[0.4, 2.5, 3.0]], "scores": [0.25], "strategy": "W",
}  # fmt: skip
RUN = {
    "version": 1, "kind": "run", "id": "20261201-120000-abcdef", "storage": None, "started": True,
    "overrides": ["train.epochs=3"], "config": {"train": {"epochs": 3}}, "corpus_key": "key", "logged": 5,
    "plan": {"length": 100000, "epochs": 3, "workers": 2, "round_tokens": 9000, "seed": 7,
             "longest_round": 36000},
}  # fmt: skip
TRIAL = {
    "number": 0, "params": {"loss": "nce"}, "changes": {"loss.name": "nce"}, "status": "finished",
    "scores": [0.1, 0.2], "strategy": "V", "seconds": 4.0, "error": None, "mlflow_run": "abc",
}  # fmt: skip


def test_a_checkpoint_opens(tmp_path):
    header = json.dumps({"version": 1, "arrays": ["W", "V"], "progress": PROGRESS})
    shape = b"{'descr': '<f4', 'fortran_order': False, 'shape': (1, 2), }\n"
    npy = b"\x93NUMPY\x02\x00" + struct.pack("<I", len(shape)) + shape
    tables = npy + struct.pack("<2f", 1, 2) + npy + struct.pack("<2f", 3, 4)
    (tmp_path / "checkpoint-000000000007").write_bytes(f"{len(header):012}{header}".encode() + tables)
    progress, arrays = load_checkpoint(Folder.at(tmp_path))
    assert {name: getattr(progress, name) for name in PROGRESS} == PROGRESS
    assert {name: array.tolist() for name, array in arrays.items()} == {"W": [[1, 2]], "V": [[3, 4]]}


def test_a_run_resumes_at_the_same_place_rate_and_seed(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps(RUN))
    assert saved_overrides(tmp_path) == ["train.epochs=3"]
    settings = Settings().changed({"train.epochs": 3, "run.dir": str(tmp_path), "run.resume": True})
    with open_run_folder(settings, settings.to_dict(), [], "key") as folder:
        plan = Plan(**folder.record["plan"])
    assert (len(plan), plan[7].done[1], plan.round_seed(7, 1)) == (12, 0.5, 6720119837880595419)
    assert plan.spans(7, 1) == [(8828, 12288), (12288, 16384), (4096, 8192), (69632, 70480)]


def test_the_trials_of_a_search_open(tmp_path):
    (tmp_path / "trials.json").write_text(json.dumps([TRIAL]))
    best = Ledger(Folder.at(tmp_path)).best()
    assert {name: getattr(best, name) for name in TRIAL} == TRIAL


def test_a_model_opens_whole():
    model = w2v.load(STORED / "finished")
    assert (model.W.shape, model.V.shape, int(model.counts.sum())) == ((80, 8), (80, 8), 3000)
    assert model.info["settings"]["train"]["epochs"] == 4 and model_purity(model) > 0.9
    assert np.array_equal(model.vectors()["W56"], model.W[model.words.index("w56")])


def test_a_stopped_runs_checkpoint_holds_its_place():
    progress, arrays = load_checkpoint(Folder.at(STORED / "run/state"))
    assert progress.rounds == 78 and {name: array.shape for name, array in arrays.items()} == {
        "W": (80, 8),
        "V": (80, 8),
    }
