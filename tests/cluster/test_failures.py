"""Whatever dies in mid-epoch, the run ends with the bits of an unbroken one."""

import contextlib
import json
import os
import signal
import tempfile
from pathlib import Path

import mlflow
import numpy as np
import psutil
import pytest

import w2v
from tests.cluster.commands import finish, is_worker, start, wait_for
from tests.cluster.leaks import holding
from tests.planted import planted_text
from tests.training.checkpoints import negate_checkpoint
from tests.training.group import on_ranks
from tests.training.shortcuts import fit
from w2v.config.settings import Settings
from w2v.corpus.encoding import encode_corpus
from w2v.corpus.mappers import map_here
from w2v.corpus.sources import open_source
from w2v.corpus.tokenizers import load_tokenizer
from w2v.io.addresses import masked
from w2v.io.folder import Folder
from w2v.orchestration.command_line import compose
from w2v.training.engine import Worker

SLOW = ["train.workers=2", "train.threads=1", "train.round_tokens=40", "train.checkpoint_seconds=1e-9"]
ROUNDS = 207 + 104
STARTED = "Started training worker group"


def saved_round(folder):
    return max((int(file.name[-12:]) for file in folder.glob("state/checkpoint-" + "?" * 12)), default=0)


def reported_round(folder):
    return (Folder.at(folder / "state").read_json("progress.json") or {}).get("progress", {}).get("rounds", 0)


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@pytest.fixture(scope="module")
def unbroken(planted, tmp_path_factory):
    """The same job on two ranks without Ray."""
    settings, cache = (
        Settings.from_dict(compose([*planted, *SLOW])),
        Folder.at(tmp_path_factory.mktemp("cache")),
    )
    corpus = encode_corpus(
        open_source(settings.corpus), load_tokenizer("words", None), settings, cache, map_here
    )
    return on_ranks(2, lambda rank: fit(settings, corpus, Worker(rank=rank, workers=2)))[0]


def assert_negated(folder, unbroken):
    model, train = w2v.load(folder), json.loads((folder / "metrics.json").read_text())["train"]
    assert np.array_equal([model.W, model.V], [-unbroken.W, -unbroken.V])
    assert (train["loss"], train["rounds"]) == (unbroken.progress.epoch_losses, ROUNDS)


@pytest.mark.slow
def test_a_run_bound_to_one_core_has_one_thread_and_the_bits_of_w2v_train(planted, tmp_path):
    one = {min(os.sched_getaffinity(0))}
    driver = start(
        "run.py",
        *planted,
        "ray.dashboard=false",
        "ray.fork_server=false",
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


def test_a_run_outlives_its_driver_two_signals_and_a_worker_and_shows_no_password(
    planted, unbroken, server, tmp_path
):
    folder, resume, password = tmp_path / "run", ["run.dir=run", "run.resume=true"], server.password
    uri = server.uri
    with tempfile.TemporaryDirectory() as logs:
        options = {"cwd": tmp_path, "env": os.environ | {"RAY_TMPDIR": logs}, "start_new_session": True}
        given = [*planted, *SLOW, "ray.dashboard=false", "run.dir=run", f"tracking.uri={uri}"]
        driver = start("run.py", *given, "tracking.copies=false", **options)
        wait_for(lambda: saved_round(folder) > 20 and json.loads((folder / "run.json").read_text())["job"])
        children = psutil.Process(driver.pid).children(recursive=True)
        assert len(list(filter(is_worker, children))) == 2
        driver.kill()
        wait_for(lambda: not any(map(is_alive, children)), 30)  # Ray's agents would stay for a minute
        output = driver.communicate()[0]
        negate_checkpoint(Folder.at(folder / "state"))  # a fresh start at any later point would undo this
        assert not holding(password, folder)
        assert f"'tracking.uri={masked(uri)}'" in finish(start("run.py", *resume, **options), 2)
        resume.append(f"tracking.uri={uri}")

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

        before, starts = saved_round(folder), (folder / "ray.log").read_text().count(STARTED)
        driver = start("run.py", *resume, "train.checkpoint_seconds=1e-9", **options)
        wait_for(lambda: saved_round(folder) > before, pause=0.01)
        worker = next(filter(is_worker, psutil.Process(driver.pid).children(recursive=True)))
        assert worker.nice() == psutil.Process().nice()
        worker.kill()
        output += finish(driver)
        assert starts + 2 == (folder / "ray.log").read_text().count(STARTED)
        assert_negated(folder, unbroken)
        assert client.get_run(run_id).info.status == "FINISHED"
        assert len(client.get_metric_history(run_id, "epoch_loss")) == 2
        assert password not in output and not holding(password, tmp_path, server.folder, Path(logs))
    assert [file.suffix for file in server.folder.rglob(f"{run_id}/**/*.[bs][ia][nf]*")] == [".safetensors"]
