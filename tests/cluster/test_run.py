"""The main job on real Ray, with a real MLflow store."""

import errno
import json
import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import mlflow
import numpy as np
import pytest
import requests
import yaml
from gensim.models import KeyedVectors

import w2v
from tests.browser import compared_in_mlflow
from tests.cluster.commands import finish, start, wait_for
from tests.planted import model_purity, planted_text
from w2v.config.losses import LOSSES, LearningRates
from w2v.config.settings import Settings
from w2v.errors import CorpusError, DivergedError, SettingsError, W2VError
from w2v.io.folder import Folder
from w2v.training.checkpoint import load_checkpoint


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Also keeps the workers' logs. The dashboard serves them from a port that other tests may hold."""
    folder = tmp_path_factory.mktemp("demo")
    with tempfile.TemporaryDirectory() as logs:
        driver = start("run.py", "+experiment=sgns", cwd=folder, env=os.environ | {"RAY_TMPDIR": logs})
        output = finish(driver)
        worker_logs = Path(logs).glob("ray/session_latest/logs/worker-*.err")
        (folder / "workers.log").write_text("".join(log.read_text() for log in worker_logs))
    (run_dir,) = (folder / "outputs").iterdir()
    return output, run_dir, f"sqlite:///{folder}/mlflow.db"


def test_the_terminal_tells_the_story_without_rays_noise(demo):
    output, run_dir, store = demo
    assert output.startswith("Ray dashboard: http://127.0.0.1:")
    for expected in (
        "tokens/s",
        "left",
        "concat",
        "→",
        f"Output: {run_dir}",
        f"mlflow ui --backend-store-uri {store}",
    ):
        assert expected in output
    assert "INFO" not in output and "INFO" in (run_dir / "ray.log").read_text()


def test_the_workers_log_shows_the_training(demo):
    log = (demo[1].parents[1] / "workers.log").read_text()
    assert re.search(r"^worker 0: epoch 20\.0/20, loss \d\.\d+, [\d,]+ tokens/s$", log, re.MULTILINE)


def test_the_folder_holds_the_public_files(demo):
    _, run_dir, _ = demo
    metrics, model = json.loads((run_dir / "metrics.json").read_text()), w2v.load(run_dir)
    train = metrics["train"]
    assert metrics["vocab_size"] == len(model.words) and metrics["tokens"] > model.counts.sum() > 1_900_000
    assert train["tokens_per_second"] == pytest.approx(metrics["tokens"] * 20 / train["seconds"])
    assert len(train["loss"]) == 20 and train["loss"][-1] < train["loss"][0] and train["bytes_sent"] == 0
    assert list(metrics["strategies"]) == ["W", "V", "concat", "mean", "sum"]
    assert metrics["strategies"]["W"]["wordsim353"] > 0.3
    assert yaml.safe_load((run_dir / "config.yaml").read_text())["train"]["lr"] == 0.025
    assert (run_dir / "report.html").exists() and not (run_dir / "state").exists()


def test_gensim_finds_the_same_sensible_neighbours(demo):
    ours = [word for word, _ in w2v.load(demo[1]).vectors("W").most_similar("france")]
    theirs = KeyedVectors.load_word2vec_format(demo[1] / "vectors.bin", binary=True).most_similar("france")
    assert ours == [word for word, _ in theirs]
    assert {"britain", "italy", "spain", "netherlands", "belgium", "germany"} & set(ours)


def test_mlflow_has_a_parent_and_comparable_children(demo):
    client = mlflow.MlflowClient(demo[2])
    runs = client.search_runs([client.get_experiment_by_name("w2v").experiment_id])
    children = {run.data.tags["strategy"]: run for run in runs if "strategy" in run.data.tags}
    (parent,) = (run for run in runs if "mlflow.parentRunId" not in run.data.tags)
    assert len(children) == 5 and {run.info.status for run in runs} == {"FINISHED"}
    assert {run.data.tags["mlflow.parentRunId"] for run in children.values()} == {parent.info.run_id}
    assert len({frozenset(run.data.metrics) for run in children.values()}) == 1
    assert next(iter(children["W"].data.metrics)) == "wordsim353"  # on which the Compare view opens
    assert parent.data.params["model.dim"] == "128" and parent.inputs.dataset_inputs
    for curve in ("loss", "tokens_per_second", "epoch_loss"):
        assert len(client.get_metric_history(parent.info.run_id, curve)) == 20
    artifacts = {file.path for file in client.list_artifacts(parent.info.run_id)}
    assert parent.info.run_name == f"State of the Union addresses skipgram-negative_sampling ({demo[1].name})"
    assert artifacts >= {
        "model",
        "vectors",
        "vectors.bin",
        "report.html",
        "comparison.html",
        "metrics.json",
        "config.yaml",
    }


def test_the_printed_link_shows_each_strategys_scores_in_a_browser(demo):
    shown, scores = (
        compared_in_mlflow(demo[0]),
        json.loads((demo[1] / "metrics.json").read_text())["strategies"],
    )
    assert shown["Run Name"] == ["W", "V", "concat", "mean", "sum"]
    for name in ("wordsim353", "simlex999", "analogy"):
        expected = [row[name] for row in scores.values()]
        assert list(map(float, shown[name])) == pytest.approx(expected, abs=1e-3)
        assert len(shown[f"{name}/centred"]) == len(shown[f"{name}/untrained"]) == 5


def test_mlflow_has_one_copy_of_the_tables_and_shares_no_file_with_the_run(demo):
    def large_files(folder):
        return {file.stat().st_ino for file in folder.rglob("*") if file.suffix in (".bin", ".safetensors")}

    in_mlflow, in_run = large_files(demo[1].parents[1] / "mlruns"), large_files(demo[1])
    assert len(in_mlflow) == len(in_run) > 0 and not in_mlflow & in_run


def test_the_logged_model_opens_by_its_run(demo, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", demo[2])
    run_id = json.loads((demo[1] / "run.json").read_text())["mlflow_run"]
    mlflow.set_tracking_uri(os.environ["MLFLOW_TRACKING_URI"])  # an earlier `load_model` has fixed another
    vectors = mlflow.pyfunc.load_model(f"runs:/{run_id}/vectors").predict(["France"])
    np.testing.assert_allclose(np.asarray(vectors)[0], w2v.load(demo[1]).vectors("W")["france"])


def test_a_finished_run_is_never_overwritten(demo, tmp_path):
    before = (demo[1] / "vectors.bin").stat().st_mtime_ns
    assert "is not empty" in finish(start("run.py", f"run.dir={demo[1]}", cwd=tmp_path), 2)
    assert "already finished" in finish(
        start("run.py", f"run.dir={demo[1]}", "run.resume=true", cwd=tmp_path)
    )
    other = start("run.py", f"run.dir={demo[1]}", "run.resume=true", "train.epochs=1", cwd=tmp_path)
    assert "train.epochs was 20 and is now 1" in finish(other, 2)
    assert (demo[1] / "vectors.bin").stat().st_mtime_ns == before


def test_four_workers_share_two_cores_and_uncovered_benchmarks_fail_nothing(train, planted, tmp_path):
    folder = train(
        *planted,
        "+experiment=cbow",
        "train.workers=4",
        "train.round_tokens=200",
        "corpus.holdout=0.1",
        f"run.dir={tmp_path}",
    )
    metrics = json.loads((folder / "metrics.json").read_text())
    assert model_purity(w2v.load(folder)) > 0.95
    assert metrics["strategies"]["W"]["analogy"] is None and metrics["strategies"]["W"]["hit_rate"] > 0.9
    assert metrics["train"]["bytes_sent"] > 0 and 0 < metrics["train"]["exchange_share"] < 1


def test_hierarchical_softmax_has_only_W(train, planted, tmp_path):
    model = w2v.load(train(*planted, "loss=hierarchical_softmax", "train.workers=2", f"run.dir={tmp_path}"))
    assert model.strategies == ("W",) and model_purity(model) > 0.95


def test_divergence_names_the_rate_and_exports_nothing(train, planted, store, tmp_path):
    with pytest.raises(DivergedError, match=r"train.lr=1e\+30"):
        train(*planted, "train.lr=1e30", f"run.dir={tmp_path}")
    assert not {"model", "vectors.bin", "metrics.json"} & {file.name for file in tmp_path.iterdir()}
    run_id = json.loads((tmp_path / "run.json").read_text())["mlflow_run"]
    assert mlflow.MlflowClient(store).get_run(run_id).info.status == "FAILED"


def test_a_refused_corpus_leaves_the_folder_usable_and_odd_keys_survive(train, store, tmp_path, capsys):
    file = tmp_path / "places.jsonl"
    file.write_text((json.dumps({"stops": ["new york", "a\nb", "seoul", "=1+1"]}) + "\n") * 9)
    given = ["corpus=local", f"corpus.path={file}", f"tracking.uri={store}", f"run.dir={tmp_path / 'run'}"]
    with pytest.raises(CorpusError, match="no column 'body'"):
        train(*given, "corpus.column=body")
    assert set(w2v.load(train(*given)).words) == {"new york", "a\nb", "seoul", "=1+1"}
    assert "vectors.bin leaves out 2 keys" in capsys.readouterr().out
    assert len(KeyedVectors.load_word2vec_format(tmp_path / "run/vectors.bin", binary=True)) == 2


def test_a_run_whose_keys_all_have_spaces_finishes(train, store, tmp_path, capsys):
    file = tmp_path / "trips.jsonl"
    file.write_text((json.dumps({"stops": ["new york", "san jose", "la paz"]}) + "\n") * 9)
    folder = train(
        "corpus=local", f"corpus.path={file}", f"tracking.uri={store}", f"run.dir={tmp_path / 'run'}"
    )
    assert "there is no vectors.bin" in (output := capsys.readouterr().out) and "refused" not in output
    assert len(w2v.load(folder).words) == 3 and (folder / "metrics.json").exists()


def test_a_run_that_filled_the_disk_resumes_into_another_store(train, planted, tmp_path, monkeypatch):
    given, moved = [*planted, f"run.dir={tmp_path / 'run'}"], f"sqlite:///{tmp_path}/moved.db"
    with (
        monkeypatch.context() as patch,
        pytest.raises(W2VError, match=r"No space.*run/model.*run\.resume=true"),
    ):
        patch.setattr("safetensors.numpy.save_file", mock.Mock(side_effect=OSError(errno.ENOSPC, "full")))
        train(*given)
    with pytest.raises(SettingsError, match=r"run\.storage was None"):
        train(*given, "run.resume=true", f"run.storage={tmp_path}")
    folder = train(*given, "run.resume=true", f"tracking.uri={moved}", "tracking.name=2026, second")
    record = json.loads((folder / "run.json").read_text())
    info = mlflow.MlflowClient(moved).get_run(record["mlflow_run"]).info
    assert (info.status, info.run_name) == ("FINISHED", "2026, second")
    assert f"tracking.uri={moved}" in record["overrides"]


def test_a_stopped_run_resumes_to_the_same_bits_after_its_defaults_have_changed(
    train, planted, tmp_path, monkeypatch
):
    given = [*planted, "train.threads=1", "train.round_tokens=60", "train.checkpoint_seconds=1e-9"]
    unbroken = w2v.train(planted_text().splitlines(), dim=16, sample=0, epochs=2, threads=1, round_tokens=60)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            "w2v.orchestration.training.TrainingStage._log_curves", mock.Mock(side_effect=KeyboardInterrupt)
        )
        train(*given, f"run.dir={tmp_path}")
    assert 0 < load_checkpoint(Folder.at(tmp_path / "state"))[0].done < 1

    retuned = replace(LOSSES["negative_sampling"], learning_rates=LearningRates(0.1, 0.1, 0.1))
    monkeypatch.setitem(LOSSES, "negative_sampling", retuned)
    monkeypatch.setattr("w2v.config.settings.presets", lambda _: {"model.window": 2, "vocab.min_count": 200})
    monkeypatch.setattr("w2v.training.job.HELD_EPOCHS", 0)
    assert (Settings.from_dict({}).lr, Settings.from_dict({}).model.window) == (0.1, 2)
    resumed = w2v.load(train(f"run.dir={tmp_path}", "run.resume=true", "train.checkpoint_seconds=0"))
    assert np.array_equal([resumed.W, resumed.V], [unbroken.W, unbroken.V])


@pytest.mark.parametrize("kind", ["local", "events"])
def test_a_stopped_run_resumes_from_the_cache_after_its_corpus_is_gone(
    kind, train, planted, tmp_path, monkeypatch, capsys
):
    file, cache, run = tmp_path / "corpus.csv", tmp_path / "cache", tmp_path / "run"
    lines = planted_text().splitlines()
    events = [f"{user},{item}" for user, line in enumerate(lines) for item in line.split()]
    file.write_text("\n".join(["text", *lines] if kind == "local" else ["user,item", *events]))
    file.chmod(0o600)
    given = [f"corpus={kind}", f"corpus.path={file}", f"corpus.cache={cache}", f"run.dir={run}"]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            "w2v.orchestration.training.TrainingStage._log_curves", mock.Mock(side_effect=KeyboardInterrupt)
        )
        train(*given, *planted[2:])
    file.unlink()
    resume = [f"run.dir={run}", "run.resume=true"]
    cache.rename(tmp_path / "away")
    with pytest.raises(CorpusError, match=r"corpus\.csv"):
        train(*resume)
    (tmp_path / "away").rename(cache)
    with pytest.raises(CorpusError, match=r"mistyped\.csv"):
        train(*resume, "corpus.path=mistyped.csv")
    model = w2v.load(train(*resume))
    assert model_purity(model) > 0.95 and "corpus.path" in model.info["checksums"]
    assert "its encoded copy in the cache" in capsys.readouterr().out and run.stat().st_mode & 0o77 == 0


def test_cores_that_other_jobs_hold_are_waited_for_up_to_a_setting(
    train, planted, tmp_path, monkeypatch, capsys
):
    import ray

    monkeypatch.setattr("w2v.cluster.nodes.HANDOVER_SECONDS", 0)
    held = ray.util.placement_group([{"CPU": 1}])
    try:
        ray.get(held.ready())
        with pytest.raises(SettingsError, match="other jobs leave"):
            train(*planted, "ray.wait_seconds=0.5", f"run.dir={tmp_path}")
        assert "free. Waiting up to 0.5 s" in capsys.readouterr().out
    finally:
        ray.util.remove_placement_group(held)


def test_free_cores_that_lie_on_different_nodes_are_not_waited_for_in_silence(cluster, monkeypatch):
    """This cluster has one node. So a worker too large for it stands in, while Ray's total claims room."""
    from w2v.cluster import nodes
    from w2v.training.layout import Layout

    monkeypatch.setattr(nodes, "HANDOVER_SECONDS", 0)
    monkeypatch.setattr(nodes.ray, "available_resources", lambda: {"CPU": 999})
    settings, said = Settings.from_dict({"ray.wait_seconds": 2}), []
    with pytest.raises(SettingsError, match=r"scattered\. Gave up after ray\.wait_seconds=2"):
        nodes.await_free(Layout(1, 999, gpu=False, cpus=999), settings, said.append)
    assert len(said) == 1


def test_workers_that_wait_are_a_problem_unless_others_of_their_search_are_training(cluster):
    import ray

    from w2v.cluster.nodes import busy_node_problem
    from w2v.training.layout import Layout

    layout = Layout(1, 1, gpu=False, cpus=ray.cluster_resources()["CPU"])
    for first_takes, is_problem in ((layout.resources, False), ({"CPU": 0.5}, True)):
        first = ray.util.placement_group([first_takes])
        assert first.wait(60) and busy_node_problem(layout) is None
        waiting = ray.util.placement_group([layout.resources])
        found = None if waiting.wait(1) else busy_node_problem(layout)
        for group in (waiting, first):
            ray.util.remove_placement_group(group)
        assert bool(found) == is_problem


def test_auto_leaves_out_a_node_that_would_slow_a_small_job_down(
    train, planted, tmp_path, monkeypatch, capsys
):
    from w2v.training.layout import Node

    monkeypatch.setattr("w2v.cluster.nodes._nodes_as_ray_counts_them", lambda: [Node(1, 0, 1 << 33)] * 2)
    train(*planted, f"run.dir={tmp_path}")
    shown = capsys.readouterr().out
    assert "end sooner on 1 worker × 1 CPU thread. To use them all anyway, set train.workers=2" in shown
    assert "fused engine, 1 worker × 1 CPU thread" in shown


def test_a_trainers_figures_are_ray_metrics(cluster):
    import ray

    from w2v.cluster.dashboard import Display
    from w2v.training.fit import Trained
    from w2v.training.progress import Progress

    @ray.remote(num_cpus=0)
    class Trainer:
        def train(self):
            plan = SimpleNamespace(epochs=4, workers=2)
            Display("worker 7", plan, 600).after_round(
                Trained({}, 0, False, Progress(done=0.5, seconds=3), 1.5)
            )

    def exported():
        token = {"Authorization": f"Bearer {(Path.home() / '.ray/auth_token').read_text()}"}
        text = requests.get(
            f"http://127.0.0.1:{ray.nodes()[0]['MetricsExportPort']}/metrics", headers=token
        ).text
        return dict(re.findall(r'ray_w2v_(\w+){.*trainer="worker 7"} (.*)', text))

    trainer = Trainer.remote()
    ray.get(trainer.train.remote())
    assert wait_for(exported, 60, pause=1) == {"epoch": "2.0", "loss": "1.5", "tokens_per_second": "200.0"}


def test_workers_end_when_their_job_never_comes(train, planted, tmp_path, monkeypatch):
    import ray

    def fail(*_):
        wait_for(lambda: not ray.available_resources().get("CPU"))
        raise SettingsError("no store")

    monkeypatch.setattr("w2v.orchestration.session.Session.track", fail)
    with pytest.raises(SettingsError, match="no store"):
        train(*planted, f"run.dir={tmp_path}")
    wait_for(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"], 20)


def test_centred_vectors_are_exported_though_no_benchmark_covers_them(train, planted, tmp_path):
    model = w2v.load(train(*planted, "export.strategy=mean centred", f"run.dir={tmp_path}"))
    assert model.default_scorer == "mean centred"
