"""No secret reaches the terminal or a file. test_cluster.py has the run and the search on two nodes."""

import base64
import json
import os
import pickle
import socket
import sys
from unittest import mock

import mlflow
import pytest
from w2v.workflows import run

import w2v
from tests.cluster.leaks import holding, holds
from w2v.errors import SettingsError
from w2v.io import addresses
from w2v.orchestration.command_line import run_command
from w2v.orchestration.request import read_request

SECRET = "open-sesame+0123456789"
KINDS = [
    "http://ann:{secret}@{host}",
    "http://{secret}@{host}",
    "http://{host}/a?api_key={secret}",
    "http://{host}/a?sv=1&sig={secret}",
    "postgresql://{host}/a?sslpassword={secret}",
]


@pytest.fixture
def command(monkeypatch, tmp_path):
    """Calls a `main` with these arguments in this process, whose global state is then put back."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(addresses, "known", {})
    for name in ("signal", "gc", "atexit"):
        monkeypatch.setattr(f"w2v.orchestration.command_line.{name}", mock.Mock())

    def call(main, *arguments):
        with mock.patch.object(sys, "argv", ["w2v-train", *arguments]), mock.patch.dict(os.environ):
            main()

    return call


@pytest.mark.parametrize("padding", ["", "a", "ab"])
@pytest.mark.parametrize("encode", [bytes, base64.b64encode, lambda data: data.hex().encode()])
def test_the_search_for_leaks_sees_into_pickles(encode, padding):
    assert holds(encode(pickle.dumps([padding, SECRET.replace("+", "%2B")])), SECRET)
    assert not holds(encode(pickle.dumps([padding, "another"])), SECRET)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "given",
    [
        "run.storage=",
        "corpus.cache=",
        "tracking.uri=",
        "corpus=local corpus.path=",
        "train.init=",
        "evaluation.labels=",
        "run.misspelt=",
    ],
)
def test_an_address_that_is_refused_shows_no_secret(given, kind, command, capfd, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.socket() as unserved, pytest.raises(SystemExit):
        unserved.bind(("127.0.0.1", 0))
        address = kind.format(secret=SECRET, host=f"127.0.0.1:{unserved.getsockname()[1]}")
        command(run.main, *f"{given}{address}".split())
    output = "".join(capfd.readouterr())
    assert "***" in output and not holds(output.encode(), SECRET) and not holding(SECRET, tmp_path)


@pytest.mark.parametrize(
    ("arguments", "storages"),
    [
        (["run.storage=s3://key:{secret}@${{oc.env:BUCKET}}"], ["s3://key:{secret}@shelf"]),
        (["run.storage=s3://${{oc.env:BUCKET}}:{secret}@a"], ["s3://shelf:{secret}@a"]),
        (["run.storage=s3://key:${{oc.env:SECRET}}@a"], ["s3://key:{secret}@a"]),
        (["-m", "run.storage=s3://key:{secret}@a/b,/c"], ["s3://key:{secret}@a/b", "/c"]),
    ],
)
def test_hydra_writes_no_secret_and_delivers_each(arguments, storages, command, monkeypatch, tmp_path):
    monkeypatch.setenv("BUCKET", "shelf")
    monkeypatch.setenv("SECRET", SECRET)
    delivered = []

    def workflow(config, overrides):
        request = read_request(config, overrides)
        assert SECRET not in repr(request)
        delivered.append(addresses.revealed(request.settings.run.storage))

    arguments = [argument.format(secret=SECRET) for argument in arguments]
    keep_files = ["hydra.output_subdir=hydra", "hydra/launcher=basic"]
    command(lambda: run_command(workflow, "config"), *arguments, *keep_files)
    assert delivered == [storage.format(secret=SECRET) for storage in storages]
    assert any(tmp_path.rglob("overrides.yaml")) and not holding(SECRET, tmp_path)


@pytest.mark.filterwarnings("ignore:Query string argument")
def test_a_resume_asks_for_the_address_unless_the_environment_has_it(train, planted, monkeypatch, tmp_path):
    uri = f"sqlite:///{tmp_path}/mlflow.db?sslpassword={SECRET}"
    resume = [f"run.dir={tmp_path}/run", "run.resume=true"]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("w2v.workflows.run.publish", mock.Mock(side_effect=KeyboardInterrupt))
        train(*planted, f"tracking.uri={uri}", resume[0])
    assert not holding(SECRET, tmp_path)

    monkeypatch.setattr(addresses, "known", {})  # as in a new process
    with pytest.raises(SettingsError, match=r"add this to the command: 'tracking.uri=.*sslpassword=\*\*\*'"):
        train(*resume)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    folder = train(*resume)
    run_id = json.loads((folder / "run.json").read_text())["mlflow_run"]
    assert mlflow.MlflowClient(uri).get_run(run_id).info.status == "FINISHED"
    assert w2v.load(folder).words and not holding(SECRET, tmp_path)
