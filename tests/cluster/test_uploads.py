"""A run whose model MLflow did not store has failed, and its advice mends that."""

import json
import shlex
import shutil
from pathlib import Path

import mlflow
import numpy as np
import pytest

import w2v
from tests.cluster.leaks import holding
from w2v.errors import W2VError

ONE_TRIAL = ["loss=negative_sampling", "tune.trials=1", "tune.seeds=1"]


def read(file):
    return json.loads(file.read_text())


def advised(error, server):
    """The program and the overrides in an error's command, with the password filled in."""
    command = str(error).rpartition("run: ")[2].replace("***", server.password)
    program, *overrides = shlex.split(command)
    return Path(program).name, overrides


@pytest.mark.parametrize("program", ["w2v-train", "w2v-tune"])
def test_refused_uploads_fail_and_resuming_sends_the_model_even_from_another_disk(
    program, train, search, planted, server, tmp_path
):
    workflow, more = (search, ONE_TRIAL) if program == "w2v-tune" else (train, [])
    folder, storage = tmp_path / "run", tmp_path / "storage"
    server.refuses_uploads = True
    with pytest.raises(W2VError, match=r"MLflow did not store.*413") as caught:
        workflow(*planted, *more, f"tracking.uri={server.uri}", f"run.dir={folder}", f"run.storage={storage}")
    client, run_id = mlflow.MlflowClient(server.uri), read(folder / "run.json")["mlflow_run"]
    assert client.get_run(run_id).info.status == "FAILED"

    assert not holding(server.password, tmp_path)
    shutil.rmtree(folder)  # as the end of a pod does
    (backup,) = storage.glob("runs/*/output")
    assert str(backup) in str(caught.value) and server.password not in str(caught.value)
    model, seconds = w2v.load(backup), read(backup / "metrics.json")["train"]["seconds"]
    shutil.copytree(backup, folder)
    server.refuses_uploads = False
    advised_program, overrides = advised(caught.value, server)
    assert advised_program == program
    workflow(*overrides)

    assert client.get_run(run_id).info.status == "FINISHED" and not backup.exists()
    (uploaded,) = server.folder.glob(f"artifacts/*/{run_id}/artifacts/model")
    assert np.array_equal(w2v.load(uploaded).W, model.W)
    assert read(folder / "metrics.json")["train"]["seconds"] == seconds


def test_a_deleted_mlflow_run_is_replaced_on_resuming(train, planted, server, tmp_path):
    given = [*planted, f"tracking.uri={server.uri}", f"run.dir={tmp_path}"]
    server.refuses_uploads = True
    with pytest.raises(W2VError, match="MLflow did not store"):
        train(*given)
    client, first_id = mlflow.MlflowClient(server.uri), read(tmp_path / "run.json")["mlflow_run"]
    client.delete_run(first_id)
    server.refuses_uploads = False
    train(*given, "run.resume=true")
    info = client.get_run(read(tmp_path / "run.json")["mlflow_run"]).info
    assert (info.lifecycle_stage, info.status) == ("active", "FINISHED")
