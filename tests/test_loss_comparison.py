"""The search's intervals over items and seeds, and how its trials share GPUs."""

from itertools import product

import numpy as np
import pytest

from w2v.config.settings import Settings
from w2v.config.tune import TuneSettings
from w2v.evaluation.estimates import estimate
from w2v.io.folder import Folder
from w2v.orchestration.command_line import compose
from w2v.search.comparison import Reported, compare_losses, lead_rows, loss_verdict, pair_rows, winner_leads
from w2v.search.ledger import Ledger
from w2v.search.tuner import trial_slots
from w2v.training.layout import Layout, Node


def seeds(random, item_noise, seed_noise, count=3):
    """Runs of a model whose true score is 0, all on one sample of items."""
    points = random.normal(0, item_noise) + random.normal(0, seed_noise, (count, 1))
    return points + np.append(0, random.normal(0, item_noise, 200))


@pytest.mark.parametrize(("item_noise", "seed_noise"), [(1, 0), (1, 1), (0.01, 1)])
def test_intervals_hold_the_truth_19_times_in_20(item_noise, seed_noise):
    random = np.random.default_rng(0)
    estimates = [estimate(seeds(random, item_noise, seed_noise)) for _ in range(1500)]
    assert np.mean([abs(mean.value) <= mean.margin for mean in estimates]) == pytest.approx(0.95, abs=0.02)


def by_seed(*points):
    """The results of trials 0, 1 and so on, which score these points on their seeds."""
    items = np.append(0, np.random.default_rng(0).normal(0, 0.1, 200))
    return {number: [Reported(9, {"W": list(p + items)}) for p in own] for number, own in enumerate(points)}


def compared(folder, points, rates=(0.03, 0.01, 0.09), **of_last):
    """The results of losses that score these points on their seeds, each at the first of the `rates`."""
    base, ledger = Settings().changed({"train.epochs": 5}), Ledger(Folder.at(folder))
    for lr, loss in product(rates, points):
        changes = {"loss.name": loss, "train.lr": lr} | (of_last if loss == list(points)[-1] else {})
        trial = ledger.add({}, changes, base.changed(changes), "rate")
        trial.status, trial.scores, trial.strategy = "finished", [0.5], "W"
    return compare_losses(ledger, base, by_seed(*points.values()))


POINTS = {
    "nce": [0.52, 0.521, 0.519],
    "softmax": [0.42, 0.52, 0.62],
    "negative_sampling": [0.5, 0.501, 0.499],
    "hierarchical_softmax": [0.48, 0.481, 0.479],
}


def test_a_difference_counts_only_past_the_noise_of_seeds(tmp_path):
    results = compared(tmp_path, POINTS)
    assert [result.verdict() for result in results] == ["better", "noise", None, "worse"]
    assert results[0].scores["W"].margin > 0.15  # the items' noise cancels only in a difference
    assert pair_rows(results)[3] == ["nce", "hierarchical_softmax", "+0.040 ±0.004", "better"]
    assert loss_verdict(results) == (
        "With 3 seeds and tuned learning rates, nce clearly beats negative_sampling and "
        "hierarchical_softmax, but is not reliably above softmax."
    )
    assert "no loss is clearly best" in loss_verdict(results[1:])


def test_more_pairs_widen_each_interval(tmp_path):
    two = compared(tmp_path / "two", {loss: POINTS[loss] for loss in ("nce", "negative_sampling")})
    assert compared(tmp_path / "four", POINTS)[0].difference.margin > 1.5 * two[0].difference.margin


def test_a_reversal_on_the_reporting_half_is_told(tmp_path):
    results = compared(tmp_path, {loss: POINTS[loss] for loss in ("negative_sampling", "nce")})
    assert loss_verdict(results).endswith("but is below nce on the reporting half.")


def test_a_beaten_loss_is_named_with_what_else_held_it_back(tmp_path):
    points = {loss: POINTS[loss] for loss in ("nce", "negative_sampling")}
    results = compared(
        tmp_path, points, (0.09, 0.03, 0.01), **{"train.epochs": 1, "model.architecture": "cbow"}
    )
    assert loss_verdict(results).endswith(
        "(which had fewer epochs, ran as cbow and may do better at a learning rate beyond those tried)."
    )


@pytest.mark.parametrize("rates", [[0.03], [0.03] * 4])
def test_losses_whose_learning_rates_were_not_tuned_get_no_verdict(rates, tmp_path):
    results = compared(tmp_path, POINTS, rates)
    assert results[0].verdict() == "untuned" and "says nothing of the losses" in loss_verdict(results)


def test_the_winner_is_compared_with_the_finalists_and_the_given_settings(tmp_path):
    base, ledger = Settings(), Ledger(Folder.at(tmp_path))
    planned = [
        ("given", "negative_sampling"),
        ("rate", "nce"),
        ("rate", "negative_sampling"),
        ("space", "nce"),
    ]
    for number, (stage, loss) in enumerate(planned):
        trial = ledger.add({}, {"loss.name": loss}, base, stage)
        trial.status, trial.scores, trial.strategy = "finished", [number], "W"
    points = [POINTS[loss] for loss in ("hierarchical_softmax", "softmax", "negative_sampling", "nce")]
    rows = lead_rows(winner_leads(ledger, base, by_seed(*points)), ledger, base)
    assert [(row[0], row[1][:6], row[2]) for row in rows[1:]] == [
        ("trial 2, negative_sampling", "+0.020", "better"),
        ("trial 1, nce", "+0.000", "noise"),
        ("trial 0, negative_sampling", "+0.040", "better"),
    ]
    ledger.trials.pop()  # the winner is now a finalist, whose pairs are tested elsewhere
    assert winner_leads(ledger, base, by_seed(*points)).keys() == {0}


def test_too_few_items_give_no_interval():
    assert estimate(np.array([[0.2], [0.4]])).margin is None


@pytest.mark.parametrize(("given", "expected"), [("auto", 1), (3, 3)])
def test_trials_share_a_gpu_only_if_asked_to(given, expected):
    nodes = [Node(32, 2, 2**36), Node(8, 0, 2**36)]
    per_gpu = TuneSettings.checked(compose([f"tune.trials_per_gpu={given}"], "search")["tune"]).sharing_a_gpu
    resources, at_once = trial_slots(Layout(1, 1, True, 0), nodes, per_gpu)
    assert at_once == 2 * expected and 0.99 < resources["GPU"] * expected <= 1
