"""What the releases stored: models, and what an unfinished run or search leaves. Never edit these samples."""

import json
import struct
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pytest

import w2v
from tests.planted import model_purity
from w2v.config.dotted import flatten, nested
from w2v.io.folder import Folder
from w2v.orchestration.migrate import migrate
from w2v.search.ledger import Ledger
from w2v.training.checkpoint import load_checkpoint
from w2v.training.job import Job

STORED, STORED_2 = Path(__file__).with_name("format_1"), Path(__file__).with_name("format_2")
PROGRESS = {
    "rounds": 7, "done": 0.4, "seconds": 2.5, "exchange_seconds": 0.5, "rows_sent": 10, "bytes_sent": 80,
    "epoch_totals": [[9.0, 3.0]], "points": [[0.4, 2.5, 3.0]], "scores": [0.25], "strategy": "W",
}  # fmt: skip
PLAN = {"length": 100000, "epochs": 3, "workers": 2, "round_tokens": 9000, "seed": 7, "longest_round": 36000}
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


def stored_run(folder, **changes):
    """A stored record, with other values under some dotted keys of its config."""
    stored = json.loads((folder / "run.json").read_text())
    return stored | {"config": nested(flatten(stored["config"]) | changes)}


def test_a_run_resumes_at_the_same_place_rate_and_seed():
    plan = Job.from_json(migrate(stored_run(STORED / "run") | {"plan": PLAN}).job).plan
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


@pytest.mark.parametrize(
    ("folder", "changes", "expected"),
    [
        (STORED, {}, ("fused", "sgd", 0.025)),
        (STORED, {"model.tied": True}, ("autograd", "sgd", 0.025)),
        (STORED, {"loss.name": "nce"}, ("autograd", "adagrad", 0.2)),
        (STORED_2, {"model.architecture": "cbow", "model.cbow_gradient": "exact"}, ("fused", "sgd", 0.15)),
        (STORED_2, {"model.max_n": 5}, ("fused", "sgd", 0.035)),
        (STORED_2, {"loss.name": "softmax"}, ("fused", "adagrad", 0.3)),
        (STORED_2, {"loss.name": "nce", "train.lr": 0.1}, ("fused", "sgd", 0.1)),
        (STORED_2, {"loss.name": "nce", "train.lr": 0.2}, ("autograd", "adagrad", 0.2)),
        (STORED_2, {"loss.name": "nce", "train.batch": 64}, ("autograd", "adagrad", 0.2)),
        (STORED_2, {"loss.name": "nce", "train.optimizer": "sgd"}, ("autograd", "sgd", 0.025)),
        (STORED_2, {"loss.name": "nce", "train.version": 1}, ("autograd", "adagrad", 0.2)),
    ],
)
def test_a_migrated_job_has_the_engine_optimizer_and_rate_that_its_release_chose(folder, changes, expected):
    train = Job.from_json(migrate(stored_run(folder / "run", **changes)).job).settings.train
    assert (train.engine, train.optimizer, train.lr) == expected


def test_a_migrated_job_has_what_its_release_took_from_an_earlier_model_and_no_more():
    stored = stored_run(STORED_2 / "run", **{"train.init": str(STORED_2 / "subwords"), "model.dim": 128})
    model = Job.from_json(migrate(stored).job).settings.model
    assert (model.dim, model.max_n, model.buckets) == (8, 4, 1000)


def test_a_model_of_version_2_opens_whole_and_so_does_its_mlflow_model():
    model = w2v.load(STORED_2 / "subwords")
    assert (model.W.shape, model.V.shape, model.subwords.ngrams.max_n) == ((83, 8), (83, 8), 4)
    assert "New York" in model.wv and model.wv["w17x"].any()
    logged = mlflow.pyfunc.load_model(str(STORED_2 / "mlflow_model")).predict(["w17x", "new york"])
    np.testing.assert_allclose(logged, [model.wv["w17x"], model.wv["new_york"]], atol=1e-6)
