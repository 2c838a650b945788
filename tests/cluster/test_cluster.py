"""An existing cluster of two nodes, with S3 as its shared storage. All of it is on loopback."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
import requests

import w2v
from tests.cluster.commands import WORKFLOWS, finish, is_worker, start, wait_for
from tests.cluster.leaks import holding, holding_in_bucket
from tests.planted import model_purity

KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_REGION": "us-east-1"}


@pytest.fixture(scope="module")
def ray_folder():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own are too long for Ray's sockets
        yield Path(folder)


@pytest.fixture(scope="module")
def two_nodes(s3, ray_folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, Path(__file__).with_name("two_nodes.py"), str(port)]
    variables = os.environ | KEYS | {"STORAGE": s3.address, "RAY_TMPDIR": str(ray_folder)}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables
    ) as holder:
        address, dashboard, token = holder.stdout.readline().split()
        access = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN_PATH": token,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }

        def change(line):
            print(line, file=holder.stdin, flush=True)
            assert holder.stdout.readline() == "done\n"

        yield address, dashboard, os.environ | KEYS | access | {"RAY_TMPDIR": str(ray_folder)}, change


@pytest.mark.slow
def test_a_killed_run_on_s3_is_resumed_by_a_submitted_job(two_nodes, s3, ray_folder, planted, tmp_path):
    (address, dashboard, environment, _), storage, keys, folder = (
        two_nodes,
        s3.address,
        s3.names,
        tmp_path / "run",
    )
    slow = ["train.workers=2", "train.round_tokens=100", "train.checkpoint_seconds=1e-9"]
    given = [*planted, *slow, f"run.storage={storage}", f"run.dir={folder}", f"ray.address={address}"]
    driver = start("run.py", *given, cwd=tmp_path, env=environment)
    wait_for(lambda: driver.poll() or (folder / "config.yaml").exists())
    wait_for(lambda: driver.poll() or any("checkpoint-" in key for key in keys()), pause=0.5)
    driver.kill()
    assert "2 workers × 1 CPU thread" in driver.communicate()[0]
    assert not (folder / "metrics.json").exists() and not (folder / "state").exists()
    wait_for(lambda: not any(map(is_worker, psutil.Process().children(recursive=True))), 60, pause=0.5)

    job = [
        sys.executable,
        WORKFLOWS / "run.py",
        f"run.dir={folder}",
        "run.resume=true",
        "ray.address=null",
        "run.storage=${oc.env:STORAGE}",  # Ray records a submitted command
        "train.checkpoint_seconds=9",
    ]
    submit = [Path(sys.executable).with_name("ray"), "job", "submit", "--address", dashboard, "--", *job]
    done = subprocess.run(submit, env=environment, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
    assert model_purity(w2v.load(folder)) > 0.95
    token = Path(environment["RAY_AUTH_TOKEN_PATH"]).read_text()

    def from_dashboard(path):
        return requests.get(f"{dashboard}/api/v0/{path}", headers={"Authorization": f"Bearer {token}"})

    actors = from_dashboard("actors?limit=1000").json()["data"]["result"]["result"]
    last_job = max(actor["job_id"] for actor in actors)
    logs = [
        from_dashboard(f"logs/file?actor_id={actor['actor_id']}&suffix=err").text
        for actor in actors
        if actor["class_name"] == "RayTrainWorker" and actor["job_id"] == last_job
    ]
    shown = re.findall(r"(worker \d): epoch [\d.]+/2, loss [\d.]+, [\d,]+ tokens/s", "".join(logs))
    assert set(shown) == {"worker 0", "worker 1"}
    assert json.loads((folder / "metrics.json").read_text())["train"]["bytes_sent"] > 0
    assert any(key.endswith("manifest.json") for key in keys())
    assert not any("checkpoint-" in key for key in keys())
    assert s3.secret not in done.stdout
    assert not holding(s3.secret, folder, ray_folder) and not holding_in_bucket(s3)


@pytest.mark.slow
def test_a_search_on_two_nodes_leaves_its_secrets_in_no_file(
    two_nodes, s3, server, ray_folder, planted, tmp_path
):
    """The trial has two workers, so Ray Data, Tune and Train all need the storage on both nodes."""
    secret = s3.secret
    given = [
        *planted,
        *["loss=negative_sampling", "tune.trials=1", "tune.seeds=1", "train.workers=2"],
        f"ray.address={two_nodes[0]}",
        f"run.storage={s3.address}",
        f"corpus.cache={s3.address.replace('/w2v?', '/other-cache?')}",
        f"tracking.uri={server.uri}",
        f"tracking.name=from https://{secret}@host/a?api_key={secret}&sig={secret}&sslpassword={secret}",
    ]
    driver = start("tune.py", *given, cwd=tmp_path, env=two_nodes[2] | {"TMPDIR": str(tmp_path)})
    output = finish(driver)
    assert "Trial 0 wins" in output and any(key.startswith("other-cache/") for key in s3.names())
    assert any(ray_folder.rglob("*.pkl")), "Tune's pickles are among the files that are searched"
    for sought in (secret, server.password):
        assert sought not in output and not holding(sought, tmp_path, ray_folder, server.folder)
    assert not holding_in_bucket(s3)


@pytest.mark.slow
def test_a_request_past_the_cluster_is_refused(two_nodes, planted, tmp_path):
    given = [f"ray.address={two_nodes[0]}", "train.threads=2", "ray.wait_seconds=1"]
    output = finish(start("run.py", *planted, *given, cwd=tmp_path, env=two_nodes[2]), 2)
    assert "2 cores on 2 nodes" in output and "Gave up after ray.wait_seconds=1" in output


@pytest.mark.slow
def test_a_node_that_is_not_there_yet_or_is_lost_is_waited_for(two_nodes, planted, tmp_path):
    address, _, environment, change = two_nodes

    def await_line(text):
        assert any(text in line for line in driver.stdout), f"no line says {text}"

    change("remove")
    given = [f"ray.address={address}", "train.workers=5", "run.dir=run"]
    driver = start("run.py", *planted, *given, cwd=tmp_path, env=environment)
    await_line("Waiting up to 600 s")
    change("add")
    await_line("Corpus:")
    driver.kill()
    driver.wait()

    slow = ["train.workers=2", "train.round_tokens=60"]
    given = [f"ray.address={address}", *slow, "train.max_failures=1", "run.dir=again"]
    driver = start("run.py", *planted, *given, cwd=tmp_path, env=environment)
    await_line("tokens/s")
    change("remove")
    await_line("A node is lost: the cluster has room for 1 of 2 workers")
    change("add")
    finish(driver)
    assert model_purity(w2v.load(tmp_path / "again")) > 0.95


@pytest.mark.slow
def test_a_run_whose_node_never_returns_says_how_to_resume_on_the_other(
    two_nodes, train, planted, tmp_path, capsys
):
    """The advice is followed on the cluster that other tests share, whose workers start sooner."""
    address, _, environment, change = two_nodes
    slow = ["train.workers=2", "train.round_tokens=40", "train.checkpoint_seconds=1e-9"]
    given = [f"ray.address={address}", *slow, "ray.wait_seconds=3", "run.dir=run"]
    driver = start("run.py", *planted, *given, cwd=tmp_path, env=environment)
    wait_for(lambda: driver.poll() or any(tmp_path.glob("run/state/checkpoint-" + "?" * 12)))
    change("remove")
    try:
        _, *advised = shlex.split(finish(driver, 2).rpartition("To go on, run: ")[2])
    finally:
        change("add")
    assert "train.workers=1" in advised
    model = w2v.load(train(*advised, "train.checkpoint_seconds=0"))
    assert "with train.workers=1 instead of 2" in capsys.readouterr().out and model_purity(model) > 0.95
