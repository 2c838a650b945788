"""`w2v evaluate` on several runs: groups of seeds, paired differences, and tables for a paper."""

import csv
import json
from itertools import count

import numpy as np
import pytest

import w2v
from tests.evaluation.studies import trained, write_pairs
from w2v.cli import main
from w2v.cli.arguments import make_parser
from w2v.config.groups import EvaluationSettings
from w2v.evaluation.benchmarks import load_benchmarks
from w2v.evaluation.heldout import HeldOut
from w2v.evaluation.scores import evaluate
from w2v.evaluation.stored import save_outcomes
from w2v.evaluation.study import Run, Study
from w2v.orchestration.sweep import evaluate_options


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Saves three seeds each of `short` and `long`, and runs `w2v evaluate` beside them."""
    monkeypatch.chdir(tmp_path)
    write_pairs(tmp_path / "pairs.csv")
    for seed in range(3):
        trained(seed=seed).save(f"short-{seed}")
        trained(seed=seed, epochs=5).save(f"long-{seed}")

    def run(*arguments):
        assert main(["evaluate", *arguments, "--no-builtin", "--similarity", "pairs.csv"]) == 0
        return capsys.readouterr().out

    return run


RUNS = [f"{name}-{seed}" for seed in range(3) for name in ("short", "long")]


def test_runs_that_differ_only_in_seed_form_a_group(run):
    data = json.loads(run(*RUNS, "--json"))
    group = data["long-1"]["group"]
    assert list(data) == RUNS and (group["label"], group["sources"]) == ("long", RUNS[1::2])
    scores = [data[source]["strategies"]["W"]["pairs"] for source in group["sources"]]
    assert group["scores"]["W"]["pairs"]["value"] == pytest.approx(sum(scores) / 3)
    difference = data["long-0"]["versus_first"]["W"]["pairs"]
    assert difference.keys() == data["long-0"]["versus_W"]["V"]["pairs"].keys()
    assert not difference["noise"] and difference["interval"][0] > 0
    assert "versus_first" not in data["short-0"] and "versus_first" in data["short-1"]
    assert all(text in run(*RUNS) for text in ("3 seeds", "long − short", "untrained"))


def test_a_copy_of_a_run_is_no_further_seed(run):
    trained(seed=0).save("copy")
    assert json.loads(run("short-0", "copy", "--json"))["copy"]["group"]["sources"] == ["copy"]


def test_two_sources_are_scored_on_the_same_items_unless_asked(run):
    trained(max_size=50).wv.save_word2vec_format("few.txt")
    shared, own = (json.loads(run("long-0", "few.txt", "--json", *more)) for more in ([], ["--no-shared"]))
    assert shared["long-0"]["coverage"] == shared["few.txt"]["coverage"] != own["long-0"]["coverage"]
    assert own["few.txt"]["versus_first"] == shared["few.txt"]["versus_first"]
    expected = shared["few.txt"]["strategies"]["W"]["pairs"] - shared["long-0"]["strategies"]["W"]["pairs"]
    assert shared["few.txt"]["versus_first"]["W"]["pairs"]["difference"] == pytest.approx(expected)


def test_saved_heldout_scores_are_shown_centred_too_and_only_beside_their_like(run, tmp_path):
    model = w2v.load("long-0")
    for source, k in (("long-0", 10), ("long-1", 5)):
        heldout = HeldOut(np.arange(400, dtype=np.int32) % 80, model.counts, k)
        save_outcomes(evaluate(model, [heldout]), tmp_path / source)
    raw, centred = (json.loads(run("long-0", "--json", *more))["long-0"] for more in ([], ["--center"]))
    assert centred["strategies"]["W"]["mrr"] == raw["centred"]["W"]["mrr"] != raw["strategies"]["W"]["mrr"]
    assert "hit_rate" not in run("long-0", "long-1")


def test_a_sweep_prints_options_that_score_as_its_runs_did():
    scoring = EvaluationSettings(similarity=("a.csv", "-b.csv"), classes="c.csv", k=3, builtin=False)
    parsed = make_parser().parse_args(["evaluate", "run", *evaluate_options(scoring)])
    assert (parsed.similarity, parsed.classes, parsed.k) == (["a.csv", "-b.csv"], "c.csv", 3)
    assert parsed.no_builtin and not parsed.center


def test_a_table_with_nothing_in_it_is_an_error(run, capsys):
    assert main(["evaluate", "long-0", "--table", "latex"]) == 2
    assert "No benchmark covers" in capsys.readouterr().err


def test_the_three_formats_hold_the_same_figures(run):
    rows = list(csv.DictReader(run(*RUNS, "--table", "csv").splitlines()))
    (difference,) = (row for row in rows if (row["vectors"], row["strategy"]) == ("long − short", "W"))
    value, margin = (f"{float(difference[title]):.3f}" for title in ("pairs", "pairs_margin"))
    assert difference["pairs_verdict"] == "better"
    assert f"| long − short |  |  | W | +{value} ±{margin} ▲ |" in run(*RUNS, "--table", "markdown")
    assert rf"long $-$ short &  &  & W & +{value} $\pm${margin} $\uparrow$ \\" in run(
        *RUNS, "--table", "latex"
    )


def test_a_runs_name_stays_text_in_every_format(run):
    name = "=a_b|c&d%<e>"
    trained(dim=8).save(name)
    assert r"=a_b\|c\&d%\<e\>" in run(name, "long-0", "--table", "markdown")
    assert r"=a\_b\textbar{}c\&d\%" in run(name, "long-0", "--table", "latex")
    assert f"\n'{name}," in run(name, "long-0", "--table", "csv")


def test_seeds_alone_are_seldom_called_different_and_more_epochs_always(tmp_path):
    benchmarks, seeds = load_benchmarks([write_pairs(tmp_path / "pairs.csv")], builtin=False), count()

    def group(name, epochs):
        models = [trained(epochs=epochs, seed=next(seeds)) for _ in range(3)]
        evaluations = [evaluate(model, benchmarks, strategies=(), centred_too=False) for model in models]
        return [Run(f"{name}{seed}", found, name, seed) for seed, found in enumerate(evaluations)]

    def verdict(first, epochs):
        return Study(first + group("b", epochs)).versus_first(1, "W", ["pairs"]).verdict

    firsts = [group("a", 1) for _ in range(20)]
    assert sum(verdict(first, 1) != "noise" for first in firsts) <= 2
    assert all(verdict(first, 5) == "better" for first in firsts[:5])
