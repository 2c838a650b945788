"""The search's intervals over items and seeds, and how its trials share GPUs."""

import numpy as np
import pytest

from w2v.config.tune import TuneSettings
from w2v.orchestration.command_line import compose
from w2v.search.comparison import Reported, as_rows, compare_losses, estimate, loss_verdict
from w2v.search.ledger import Trial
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


def test_a_difference_counts_only_past_the_noise_of_seeds():
    items = np.append(0, np.random.default_rng(0).normal(0, 0.1, 200))
    points = {
        "nce": [0.52, 0.521, 0.519],
        "softmax": [0.42, 0.52, 0.62],
        "negative_sampling": [0.5, 0.501, 0.499],
        "hierarchical_softmax": [0.48, 0.481, 0.479],
    }
    finalists = {loss: Trial(i, {}, {}, strategy="W") for i, loss in enumerate(points)}
    runs = {
        loss: [Reported(9 - p, {"W": list(p + items)}) for p in by_seed] for loss, by_seed in points.items()
    }
    results = compare_losses(finalists, runs)
    assert [result.verdict for result in results] == ["better", "noise", None, "worse"]
    assert results[0].scores["W"].margin > 0.15  # the items' noise cancels only in a difference
    assert as_rows(results)[1][2:] == ["", "", "8.5", "3", "+0.020 ±0.002 better"]
    assert loss_verdict(results).startswith("nce (by 0.020 ±0.002) is clearly better than negative_sampling")
    assert loss_verdict(results[1:]).startswith("No loss is clearly better")


def test_too_few_items_give_no_interval():
    assert estimate(np.array([[0.2], [0.4]])).margin is None


@pytest.mark.parametrize(("given", "expected"), [("auto", 1), (3, 3)])
def test_trials_share_a_gpu_only_if_asked_to(given, expected):
    nodes = [Node(32, 2, 2**36), Node(8, 0, 2**36)]
    per_gpu = TuneSettings.checked(compose([f"tune.trials_per_gpu={given}"], "search")["tune"]).sharing_a_gpu
    resources, at_once = trial_slots(Layout(1, 1, True, 0), nodes, per_gpu)
    assert at_once == 2 * expected and 0.99 < resources["GPU"] * expected <= 1
