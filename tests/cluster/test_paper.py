"""The commands of docs/paper.md, from a corpus to a table, on the planted corpus."""

import json
import shlex

import mlflow
import numpy as np
import pytest

import w2v
from tests.browser import compared_in_mlflow
from tests.cluster.commands import finish, start
from tests.evaluation.studies import write_pairs
from tests.planted import planted_text
from tests.test_manual import ROOT, blocks
from w2v.cli import main

WORKFLOWS = {"w2v-train": "run.py", "w2v-tune": "tune.py"}
QUICK = ["model.dim=16", "train.epochs=2", "ray.dashboard=false", "train.threads=1"]


def run_command(line, folder, capsys, status=0):
    """Run one line of the page. The workflows get settings that make them quick."""
    words = shlex.split(line)
    output_file = None
    if ">" in words:
        *words, _, output_file = words
    program, *given = words
    arguments = []
    for word in given:
        arguments += (
            sorted(str(path.relative_to(folder)) for path in folder.glob(word)) if "*" in word else [word]
        )
    if program == "w2v":
        assert main(arguments) == 0
        output = capsys.readouterr().out
    else:
        quick = [] if any(word.startswith("run.repeat") for word in arguments) else QUICK
        output = finish(start(WORKFLOWS[program], *arguments, *quick, cwd=folder), status)
    if output_file:
        (folder / output_file).write_text(output)
    return output


@pytest.mark.slow
def test_the_page_leads_from_a_corpus_to_a_table(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "corpus.txt").write_text(planted_text(600).replace("w1 ", "king ").replace("w2 ", "paris "))
    write_pairs(tmp_path / "pairs.csv")
    lines = [
        line
        for block in blocks(ROOT / "docs/paper.md", "sh")
        for line in block.code.replace("\\\n", " ").splitlines()
    ]
    search, sweep, *others = (run_command(line, tmp_path, capsys) for line in lines)

    assert "With 3 seeds and tuned learning rates" in search
    page = (tmp_path / "search/report.html").read_text()
    assert "Objective against seconds" in page and "Objective against tokens" in page
    assert "3 seeds" in sweep and "loss=nce − loss=negative_sampling" in sweep
    assert sorted(compared_in_mlflow(sweep)["seed"]) == list("001122")
    table = (tmp_path / "table.tex").read_text()
    assert all(
        text in table for text in (r"\begin{tabular}", "pairs", r"hit\_rate", "mean centred", "untrained")
    )
    assert (tmp_path / "map.pdf").stat().st_size

    client = mlflow.MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    experiment = [client.get_experiment_by_name("w2v").experiment_id]
    wanted = "tags.strategy = 'mean' and tags.loss = 'nce' and params.seed = '1' and params.dim = '16'"
    (child,) = client.search_runs(experiment, wanted)
    assert (
        child.data.tags["corpus"] == "corpus.txt"
        and {"pairs/centred", "pairs/untrained"} <= child.data.metrics.keys()
    )
    assert len(client.search_runs(experiment, "tags.repeats != '' and params.loss.name = 'nce'")) == 2

    first = tmp_path / "study/loss=nce,seed=0"
    run_id = json.loads((first / "run.json").read_text())["mlflow_run"]
    assert [point.step for point in client.get_metric_history(run_id, "curve/W/pairs")] == [1, 2]
    assert "Scores during training" in (first / "report.html").read_text()
    assert w2v.load(first).info["versions"]["numpy"] == np.__version__

    # The printed command works from any folder, gives the same vectors, and refuses a changed corpus.
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    printed = others[-1].partition("To repeat it: ")[2].splitlines()[0]
    command = f"w2v-train {shlex.join(shlex.split(printed)[1:])} train.threads=1 ray.dashboard=false"
    run_command(f"{command} run.dir=third", elsewhere, capsys)
    assert np.array_equal(w2v.load(elsewhere / "third").W, w2v.load(first).W)
    (tmp_path / "corpus.txt").write_text(planted_text(500))
    assert "corpus.path has changed" in run_command(command, elsewhere, capsys, status=2)
