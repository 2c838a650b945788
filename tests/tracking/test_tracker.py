import socket
import subprocess
import sys
import traceback
from pathlib import Path

import mlflow
import pytest

from w2v.config.groups import TrackingSettings
from w2v.errors import SettingsError
from w2v.tracking import tracker
from w2v.tracking.tracker import Tracker, tracking_uri

START = """
import sys
import mlflow.store.tracking.sqlalchemy_store
from w2v.tracking.tracker import Tracker
print("ready", flush=True)
sys.stdin.read()
Tracker(sys.argv[1], "w2v").check()
"""


def test_two_runs_open_a_new_store_together(tmp_path):
    command = [sys.executable, "-c", START, f"sqlite:///{tmp_path}/mlflow.db"]
    runs = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(2)]
    assert all(run.stdout.readline() == b"ready\n" for run in runs)
    for run in runs:
        run.stdin.close()
    assert [run.wait(120) for run in runs] == [0, 0]


def test_a_server_that_is_down_shows_no_password(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://ann:hunter2@127.0.0.1:{unserved.getsockname()[1]}")
        with pytest.raises(SettingsError, match=r"ann:\*\*\*@") as caught:
            Tracker(tracking_uri(TrackingSettings()), "w2v")
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_artifacts_on_s3_need_boto3_before_training(monkeypatch, tmp_path):
    uri = f"sqlite:///{tmp_path}/mlflow.db"
    mlflow.MlflowClient(uri).create_experiment("w2v", "s3://bucket/artifacts")
    monkeypatch.setattr(tracker, "find_spec", lambda _: None)
    with pytest.raises(SettingsError, match="boto3"):
        Tracker(uri, "w2v").check()


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """An open tracker of a local store, and a client that reads the store."""
    uri = f"sqlite:///{tmp_path_factory.mktemp('store')}/mlflow.db"
    opened = Tracker(uri, "w2v")
    opened.check()
    return opened, mlflow.MlflowClient(uri)


@pytest.mark.parametrize("name", ["vectors.bin", "model/tables.safetensors", "metrics.json"])
def test_a_local_artifact_is_a_copy_with_the_files_mode(name, local, tmp_path):
    (opened, client), file = local, tmp_path / name
    file.parent.mkdir(exist_ok=True)
    file.write_text("trained")
    file.chmod(0o600)
    run = opened.start_run("run", {}, {})
    opened.log_files(run, list(tmp_path.iterdir()))
    opened.flush()
    file.write_text("saved over, in place")
    artifact = Path(client.get_run(run.result()).info.artifact_uri.removeprefix("file://"), name)
    assert (artifact.read_text(), artifact.stat().st_mode & 0o777) == ("trained", 0o600)


def test_control_characters_in_a_name_are_escaped(local):
    (opened, client), name = local, "a\x1b[2J\x9b\u202e.txt"
    run = opened.start_run(name, {}, {})
    opened.log_dataset(run, name, "key", {}, {}).result()
    logged = client.get_run(run.result())
    assert logged.info.run_name == logged.inputs.dataset_inputs[0].dataset.name == r"a\x1b[2J\x9b\u202e.txt"
