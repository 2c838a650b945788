"""Whatever dies in mid-epoch, the run ends with the bits of an unbroken one."""

import contextlib
import json
import os
import signal
import time

import mlflow
import numpy as np
import psutil
import pytest

import w2v
from tests.cluster.commands import finish, is_worker, start, wait_for
from tests.training.checkpoints import negate_checkpoint
from w2v.io.folder import Folder

SLOW = ["train.workers=2", "train.threads=1", "train.round_tokens=40", "train.checkpoint_seconds=1e-9"]
ROUNDS = 207 + 104


def saved_round(folder):
    return max((int(file.name[-12:]) for file in folder.glob("state/checkpoint-" + "?" * 12)), default=0)


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@pytest.fixture(scope="module")
def unbroken(planted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    finish(
        start(
            "run.py",
            *planted,
            *SLOW,
            "ray.dashboard=false",
            "ray.fork_server=false",
            "run.dir=run",
            cwd=folder,
        )
    )
    return folder / "run"


def assert_same(folder, unbroken, sign=1):
    for strategy in "WV":
        ours, theirs = (w2v.load(run).vectors(strategy).matrix for run in (folder, unbroken))
        assert np.array_equal(ours, sign * theirs)
    ours, theirs = (json.loads((run / "metrics.json").read_text())["train"] for run in (folder, unbroken))
    assert (ours["loss"], ours["rounds"]) == (theirs["loss"], ROUNDS)


def test_a_killed_worker_is_replaced(planted, unbroken, tmp_path):
    driver = start("run.py", *planted, *SLOW, "ray.dashboard=false", "run.dir=run", cwd=tmp_path)
    wait_for(lambda: saved_round(tmp_path / "run") > 20)
    children = psutil.Process(driver.pid).children(recursive=True)
    worker = next(filter(is_worker, children))
    assert worker.nice() == psutil.Process().nice()
    worker.suspend()  # which holds up the other worker too
    time.sleep(1)  # for the checkpoint that is being written
    assert saved_round(tmp_path / "run") < ROUNDS
    negate_checkpoint(Folder.at(tmp_path / "run/state"))
    worker.kill()
    finish(driver)
    assert (tmp_path / "run/ray.log").read_text().count("Started training worker group") == 2
    assert_same(tmp_path / "run", unbroken, sign=-1)


def test_a_killed_then_interrupted_driver_resumes_the_same_run(planted, unbroken, store, tmp_path):
    folder, resume = tmp_path / "run", ["run.dir=run", "run.resume=true"]
    driver = start("run.py", *planted, *SLOW, "ray.dashboard=false", "run.dir=run", cwd=tmp_path)
    wait_for(lambda: saved_round(folder) > 20 and "plan" in json.loads((folder / "run.json").read_text()))
    children = psutil.Process(driver.pid).children(recursive=True)
    workers = list(filter(is_worker, children))
    assert len(workers) == 2
    driver.kill()
    driver.wait()
    wait_for(lambda: not any(map(is_alive, workers)), 60)
    for child in filter(is_alive, children):  # Ray's own agents can linger
        child.kill()
    killed_at, run_id = saved_round(folder), json.loads((folder / "run.json").read_text())["mlflow_run"]

    (tmp_path / "other.txt").write_text("a b c")
    for change, message in [("model.dim=8", "model.dim was 16"), ("corpus.path=other.txt", "the corpus")]:
        assert f"Cannot resume: {message}" in finish(start("run.py", *resume, change, cwd=tmp_path), 2)

    driver = start("run.py", *resume, "train.checkpoint_seconds=0.01", cwd=tmp_path, start_new_session=True)
    wait_for(lambda: saved_round(folder) > killed_at)
    os.killpg(driver.pid, signal.SIGINT)  # as a terminal does
    assert "run.resume=true" in finish(driver, 130)
    assert killed_at < saved_round(folder) < ROUNDS
    client = mlflow.MlflowClient(store)
    assert client.get_run(run_id).info.status == "KILLED"

    negate_checkpoint(Folder.at(folder / "state"))
    finish(start("run.py", *resume, cwd=tmp_path))
    assert_same(folder, unbroken, sign=-1)
    assert client.get_run(run_id).info.status == "FINISHED"
    assert len(client.get_metric_history(run_id, "epoch_loss")) == 2
