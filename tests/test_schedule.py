"""Which trials a search runs, with a formula in place of training."""

import math
from dataclasses import replace

import pytest

from w2v.config import losses
from w2v.config.overrides import override_key, settings_of
from w2v.config.tune import TuneSettings
from w2v.io.folder import Folder
from w2v.orchestration.command_line import compose
from w2v.search.ledger import Ledger
from w2v.search.schedule import add_next_trial
from w2v.search.space import Space

NS = "negative_sampling"


def space_and_base(*overrides, words=1000):
    config = compose(list(overrides), "search")
    base = settings_of(config).changed({"model.sample": 1e-4})
    pinned = {"loss.name" if key == "loss" else key for key in map(override_key, overrides)}
    return Space(TuneSettings.checked(config["tune"]), base, pinned, words=words), base


def searched(folder, trials, *overrides, best_lr=0.08):
    """The ledger of a search in which all losses are equal, and only the learning rate matters."""
    (space, base), ledger = space_and_base(*overrides), Ledger(Folder.at(folder))
    while len(ledger.trials) < trials:
        trial = add_next_trial(space, ledger, base)
        trial.status, trial.scores = "finished", [-abs(math.log(trial.settings(base).lr / best_lr)) / 10]
    return ledger, base


def test_the_default_search_gives_each_loss_the_same_trials_and_noise_words(tmp_path):
    ledger, base = searched(tmp_path, compose([], "search")["tune"]["trials"])
    tuning = ledger.rate_trials(NS)
    assert tuning.keys() == losses.LOSSES.keys() and {len(trials) for trials in tuning.values()} == {4}
    compared = [trial.settings(base) for trials in tuning.values() for trial in trials]
    assert {each.loss.negatives for each in compared if each.loss.kind.draws_noise} == {15}
    assert {each.faster_rare_words for each in compared if each.window_kernel} == {True}
    assert len({(each.model, each.train.epochs) for each in compared}) == 1
    assert "model.window" in ledger.trials[-1].changes


def test_optuna_proposes_from_earlier_results(tmp_path):
    def proposed(best_lr):
        ledgers = [
            searched(tmp_path / f"{best_lr}{seed}", 21, f"seed={seed}", best_lr=best_lr)[0]
            for seed in range(3)
        ]
        last = [
            trials[-1]
            for ledger in ledgers
            for loss, trials in ledger.rate_trials(NS).items()
            if loss != "softmax"
        ]
        return math.exp(sum(math.log(trial.changes["train.lr"]) for trial in last) / len(last))

    assert proposed(0.08) > 2 * proposed(0.012)


@pytest.mark.parametrize("best_lr", [0.012, 0.03, 0.08])
def test_the_last_rate_is_proposed_beside_the_best_one(best_lr, tmp_path):
    for seed in range(3):
        ledger, _ = searched(tmp_path / str(seed), 21, f"seed={seed}", best_lr=best_lr)
        for trials in ledger.rate_trials(NS).values():
            in_order = sorted(trials, key=lambda trial: trial.changes["train.lr"])
            best = max(trials[:-1], key=lambda trial: trial.score)
            assert abs(in_order.index(trials[-1]) - in_order.index(best)) == 1


def test_a_proposal_waits_for_the_results_that_it_needs(tmp_path):
    (space, base), ledger = space_and_base(), Ledger(Folder.at(tmp_path))
    while add_next_trial(space, ledger, base):
        pass
    assert len(ledger.trials) == 1 + 3 * 5


def test_the_finalists_do_not_depend_on_a_default_learning_rate(tmp_path, monkeypatch):
    def finalists(name):
        ledger, _ = searched(tmp_path / name, 24)
        return {loss: trial.changes for loss, trial in ledger.finalists(NS).items()}

    before = finalists("before")
    slower = replace(losses.LOSSES[NS], learning_rates=losses.LearningRates(0.025 / 3, 0.05 / 3, 0.05))
    monkeypatch.setitem(losses.LOSSES, NS, slower)
    assert finalists("after") == before


@pytest.mark.parametrize("trials", [5, 7, 18])
def test_finalists_come_from_equal_budgets_whatever_the_number_of_trials(trials, tmp_path):
    ledger, _ = searched(tmp_path, trials)
    finalists, budget = ledger.finalists(NS), max(1, (trials - 1) // 5)
    assert finalists.keys() == losses.LOSSES.keys()
    assert all(trial.number <= 5 * budget for trial in finalists.values())


def test_a_given_loss_outside_the_space_is_no_finalist(tmp_path):
    ledger, _ = searched(tmp_path, 9, "tune.space.loss.name=[nce,sampled_softmax]")
    assert ledger.finalists(NS).keys() == {"nce", "sampled_softmax"}


@pytest.mark.parametrize(
    "given", [["model.architecture=cbow", "model.cbow_gradient=exact"], ["train.optimizer=adagrad"], []]
)
def test_the_learning_rates_tried_surround_the_default(given, tmp_path):
    ledger, base = searched(tmp_path, 16, *given)
    for trials in ledger.rate_trials(NS).values():
        tried = [trial.changes["train.lr"] for trial in trials]
        assert min(tried) < base.changed(trials[0].changes | {"train.lr": "auto"}).lr < max(tried)


def test_a_given_range_is_kept():
    space, _ = space_and_base("model.architecture=cbow", "tune.per_loss.nce.train.lr.high=0.05")
    assert space.domains("nce")["train.lr"] == {"low": 0.01, "high": 0.05, "log": True}


def test_one_loss_is_searched_over_the_whole_space_at_once(tmp_path):
    ledger, _ = searched(tmp_path, 8, "loss=nce")
    assert all({"model.window", "train.lr"} <= trial.changes.keys() for trial in ledger.trials[1:])


def test_full_softmax_gets_fewer_epochs_or_is_left_out():
    space, _ = space_and_base("train.epochs=10", words=5000)
    assert space.fixed("softmax")["train.epochs"] == 6 and "train.epochs" not in space.fixed("nce")
    space, _ = space_and_base("train.epochs=10", words=300_000)
    assert "softmax" not in space.losses and "is left out" in space.notices[0]
    space, _ = space_and_base("tune.per_loss.softmax.train.epochs=1", words=30_000)
    assert "softmax" in space.losses and not space.notices
