import csv
import json
import shlex

import mlflow
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import w2v
from tests.browser import compared_in_mlflow
from tests.cluster.commands import finish, start, wait_for
from tests.planted import model_purity, planted_lines
from w2v.io.folder import Folder
from w2v.search.ledger import Ledger


def trials_of(folder):
    with (folder / "trials.csv").open() as file:
        return list(csv.DictReader(file))


def test_items_are_tuned_by_the_next_item_over_every_loss(search, train, store, tmp_path, capsys):
    pq.write_table(pa.table({"basket": (planted_lines() + 800).tolist()}), tmp_path / "baskets.parquet")
    given = [
        "+experiment=item2vec",
        "corpus=local",
        f"corpus.path={tmp_path}/baskets.parquet",
        "model.dim=16",
    ]
    folder = search(
        *given,
        "model.sample=0",
        "train.epochs=2",
        f"tracking.uri={store}",
        "tune.trials=7",
        "tune.seeds=2",
        f"run.dir={tmp_path}/s",
    )

    trials, best = trials_of(folder), yaml.safe_load((folder / "best.yaml").read_text())
    finished = {trial["loss"] for trial in trials if trial["status"] == "finished"}
    assert len(finished) == 5 and {(trial["sample"], trial["epochs"]) for trial in trials} == {("0.0", "2")}
    losses, output = best["losses"], capsys.readouterr().out
    assert losses.keys() == finished and {result["seeds"] for result in losses.values()} == {2}
    assert (
        losses["nce"]["scores"].keys() >= {"W", "concat centred", "mean", "recommend", "untrained"}
        and losses["nce"]["scores"]["recommend"]["value"] > 0.7
    )
    assert [loss for loss, result in losses.items() if not result["verdict"]] == ["negative_sampling"]
    assert all(
        "says nothing of the losses" in text for text in (output, (folder / "report.html").read_text())
    )
    assert {repeat["changes"]["seed"] for repeat in json.loads((folder / "repeats.json").read_text())} == {1}
    # An epoch of this corpus is one round, which passes two of the four milestones.
    assert list(Ledger(Folder.at(folder)).trials[0].curve) == pytest.approx([0.5, 1])
    assert best["objective"] == ["next_hit_rate", "next_ndcg"]
    assert best["search_score"] == float(trials[0]["score"]) > 0.7
    assert set(best["reporting_half"]) == {"winner", "defaults"}
    assert best["reporting_half"]["winner"]["hit_rate"] > 0.9
    model = w2v.load(folder)
    assert model_purity(model) > 0.9 and model.counts.sum() == planted_lines().size
    with pytest.raises(KeyError):
        model.vectors("W")[1]

    client, parent = mlflow.MlflowClient(store), json.loads((folder / "run.json").read_text())["mlflow_run"]
    children = client.search_runs(
        [client.get_run(parent).info.experiment_id], f"tags.mlflow.parentRunId = '{parent}'"
    )
    numbers = [int(child.data.tags["trial"]) for child in children if "trial" in child.data.tags]
    assert sorted(numbers) == list(range(7))
    repeated = [child.data.tags for child in children if "repeats" in child.data.tags]
    contenders = {int(trials[0]["trial"]), 0, *(result["trial"] for result in losses.values())}
    assert sorted((int(tags["repeats"]), tags["seed"]) for tags in repeated) == [
        (n, "1") for n in sorted(contenders)
    ]
    winner, of_losses = int(trials[0]["trial"]), {result["trial"] for result in losses.values()}
    rivals = contenders - (of_losses if winner in of_losses else {winner})  # finalists have met already
    assert {lead["trial"] for lead in best["leads"]} == rivals
    assert ("the winner against" in output) == bool(rivals)
    assert all("score" in child.data.metrics and child.info.status != "RUNNING" for child in children)
    finalists = {child.data.tags["finalist"]: child for child in children if "finalist" in child.data.tags}
    assert finalists.keys() == finished
    shown = compared_in_mlflow(output)
    in_browser = dict(zip(shown["loss.name"], shown["concat"], strict=True))
    assert in_browser.keys() == finished
    assert float(in_browser["nce"]) == pytest.approx(losses["nce"]["scores"]["concat"]["value"], abs=1e-3)
    assert finalists["nce"].data.metrics["concat"] == losses["nce"]["scores"]["concat"]["value"]

    again = train(*shlex.split(best["command"])[1:], "train.threads=1", f"run.dir={tmp_path}/again")
    assert np.array_equal(w2v.load(again).vectors("W").matrix, model.vectors("W").matrix)


@pytest.mark.slow
def test_trials_have_several_workers_and_one_that_diverges_fails_alone(search, planted, tmp_path):
    space = [
        "loss=negative_sampling",
        "tune.per_loss.negative_sampling.train.lr=null",
        "+tune.space.train.lr=[1e30]",
    ]
    defaults, diverged = trials_of(
        search(*planted, *space, "train.workers=2", "tune.trials=2", "tune.seeds=1", f"run.dir={tmp_path}")
    )
    assert defaults["status"] == "finished" and float(defaults["score"]) > 0.9
    assert (
        diverged["status"] == "failed" and diverged["score"] == "" and "train.lr=1e+30" in diverged["error"]
    )
    assert json.loads((tmp_path / "metrics.json").read_text())["train"]["bytes_sent"] > 0


@pytest.mark.slow
def test_a_killed_search_resumes(planted, tmp_path):
    def ended():
        ledger = tmp_path / "s/trials.json"
        return (
            [t for t in json.loads(ledger.read_text()) if t["status"] != "running"] if ledger.exists() else []
        )

    kernels = ["tune.space.loss.name=[negative_sampling,softmax]", "loss.negatives=5", "tune.seeds=1"]
    driver = start(
        "tune.py", *planted, *kernels, "tune.trials=9", "ray.dashboard=false", "run.dir=s", cwd=tmp_path
    )
    wait_for(lambda: len(ended()) >= 2)
    driver.kill()
    driver.communicate()
    before = ended()
    assert len(before) < 9
    other = start("tune.py", "run.dir=s", "run.resume=true", "evaluation.k=3", cwd=tmp_path)
    assert "evaluation.k was 10" in finish(other, 2)
    assert "w2v-train corpus=local" in finish(start("tune.py", "run.dir=s", "run.resume=true", cwd=tmp_path))
    assert len(ended()) == len(trials_of(tmp_path / "s")) == 9
    assert all(trial in ended() for trial in before)
