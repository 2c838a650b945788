"""Whatever dies in mid-epoch, the run ends with the bits of an unbroken one."""

import contextlib
import json
import os
import signal
import tempfile
import time
import uuid
from pathlib import Path

import mlflow
import numpy as np
import psutil
import pytest

import w2v
from tests.cluster.commands import finish, is_worker, start, wait_for
from tests.planted import planted_text
from tests.tracking.server import mlflow_server
from tests.training.checkpoints import negate_checkpoint
from w2v.io.folder import Folder

SLOW = ["train.workers=2", "train.threads=1", "train.round_tokens=20", "train.checkpoint_seconds=1e-9"]
ROUNDS = 413 + 207


def saved_round(folder):
    return max((int(file.name[-12:]) for file in folder.glob("state/checkpoint-" + "?" * 12)), default=0)


def reported_round(folder):
    return (Folder.at(folder / "state").read_json("progress.json") or {}).get("progress", {}).get("rounds", 0)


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


def test_a_run_bound_to_one_core_has_one_thread_and_the_bits_of_w2v_train(planted, tmp_path):
    one = {min(os.sched_getaffinity(0))}
    driver = start(
        "run.py",
        *planted,
        "ray.dashboard=false",
        "run.dir=run",
        cwd=tmp_path,
        preexec_fn=lambda: os.sched_setaffinity(0, one),
    )
    assert "1 worker × 1 CPU thread\n" in finish(driver)
    run, model = (
        w2v.load(tmp_path / "run"),
        w2v.train(planted_text().splitlines(), dim=16, sample=0, epochs=2, threads=1),
    )
    assert np.array_equal([run.W, run.V], [model.W, model.V]) and run.words == model.words
    assert json.loads(json.dumps(model.info["settings"])) == run.info["settings"]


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


def holding(password, *folders):
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    return [file.name for file in files if password.encode() in file.read_bytes()]


def test_a_driver_that_is_killed_then_stopped_resumes_and_shows_no_password(planted, unbroken, tmp_path):
    folder, resume, password = tmp_path / "run", ["run.dir=run", "run.resume=true"], uuid.uuid4().hex
    (tmp_path / "server").mkdir()
    with mlflow_server(tmp_path / "server", password) as uri, tempfile.TemporaryDirectory() as logs:
        options = {"cwd": tmp_path, "env": os.environ | {"RAY_TMPDIR": logs}, "start_new_session": True}
        given = [*planted, *SLOW, "ray.dashboard=false", "run.dir=run", f"tracking.uri={uri}"]
        driver = start("run.py", *given, "tracking.copies=false", **options)
        wait_for(lambda: saved_round(folder) > 20 and "plan" in json.loads((folder / "run.json").read_text()))
        children = psutil.Process(driver.pid).children(recursive=True)
        assert len(list(filter(is_worker, children))) == 2
        driver.kill()
        wait_for(lambda: not any(map(is_alive, children)), 30)  # Ray's agents would stay for a minute
        output = driver.communicate()[0]
        assert holding(password, folder) == [".passwords.json"]
        assert (folder / ".passwords.json").stat().st_mode & 0o777 == 0o600

        (tmp_path / "other.txt").write_text("a b c")
        for change, message in [("model.dim=8", "model.dim was 16"), ("corpus.path=other.txt", "the corpus")]:
            assert f"Cannot resume: {message}" in finish(start("run.py", *resume, change, **options), 2)

        client, run_id = mlflow.MlflowClient(uri), json.loads((folder / "run.json").read_text())["mlflow_run"]
        for stop in (signal.SIGINT, signal.SIGTERM):
            before = saved_round(folder)
            driver = start("run.py", *resume, "train.checkpoint_seconds=0", **options)
            wait_for(lambda before=before: reported_round(folder) > before)
            if stop == signal.SIGINT:
                os.killpg(driver.pid, stop)  # as a terminal does
            else:
                for process in [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(True)]:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.send_signal(stop)  # as Slurm does
            output += (stopped := finish(driver, 128 + stop))
            assert (
                "run.resume=true" in stopped
                and before < reported_round(folder) == saved_round(folder) < ROUNDS
            )
            assert client.get_run(run_id).info.status == "KILLED"

        negate_checkpoint(Folder.at(folder / "state"))
        output += finish(start("run.py", *resume, **options))
        assert_same(folder, unbroken, sign=-1)
        assert client.get_run(run_id).info.status == "FINISHED"
        assert len(client.get_metric_history(run_id, "epoch_loss")) == 2
        assert password not in output and not holding(password, tmp_path, Path(logs))
    assert [file.suffix for file in (tmp_path / "server").rglob("*.[bs][ia][nf]*")] == [".safetensors"]
