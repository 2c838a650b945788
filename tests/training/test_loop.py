from unittest import mock

import numpy as np
import pytest

from tests.planted import planted_stream, purity
from tests.training.checkpoints import negate_checkpoint
from tests.training.shortcuts import fit, make_engine, plan_for
from w2v.config.settings import Settings
from w2v.errors import DivergedError, FormatError, SettingsError
from w2v.io.folder import Folder
from w2v.training.checkpoint import Checkpointer, checkpoint_names, load_checkpoint
from w2v.training.corpus import ArrayCorpus
from w2v.training.engine import Worker
from w2v.training.fit import Observer
from w2v.training.progress import Progress

IDS, COUNTS = planted_stream(800)
CORPUS = ArrayCorpus(IDS, COUNTS)
SMALL = Settings().changed(
    {"model.dim": 16, "model.sample": 0, "train.epochs": 2, "train.round_tokens": 3000}
)
LOSSES = ["negative_sampling", "softmax", "sampled_softmax", "nce", "hierarchical_softmax"]
MODELS = [
    *({"loss.name": loss, "train.engine": "autograd"} for loss in LOSSES),
    *({"loss.name": loss} for loss in LOSSES),
    *({"loss.name": loss, "model.tied": True} for loss in ("softmax", "sampled_softmax", "nce")),
    {"loss.name": "softmax", "model.tied": True, "train.engine": "autograd"},
    {"train.optimizer": "adagrad"},
    {"train.optimizer": "adam"},
    {"train.optimizer": "adam", "loss.name": "softmax"},
]


def test_untrained_vectors_fail_the_planted_classes():
    assert purity(make_engine(SMALL, COUNTS, Worker()).state()["W"].numpy()) < 0.2


@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
@pytest.mark.parametrize("changes", MODELS, ids=lambda changes: "-".join(map(str, changes.values())))
def test_learns_planted_classes(architecture, changes):
    trained = fit(SMALL.changed(changes | {"model.architecture": architecture}), CORPUS)
    assert purity(trained.W) > 0.95
    first, second = trained.progress.epoch_losses
    assert second < first


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ("fused", "sgd", 0.035)),
        ({"model.tied": True}, ("fused", "sgd", 0.035)),
        ({"loss.name": "softmax"}, ("fused", "adagrad", 0.3)),
        ({"train.engine": "autograd"}, ("autograd", "adagrad", 0.2)),
        ({"train.optimizer": "adagrad"}, ("autograd", "adagrad", 0.2)),
        ({"train.optimizer": "sgd"}, ("fused", "sgd", 0.035)),
        ({"train.batch": 64}, ("fused", "sgd", 0.035)),
        ({"train.lr": 0.2}, ("fused", "sgd", 0.2)),
    ],
    ids=str,
)
def test_auto_is_the_kernel_unless_that_lacks_the_optimizer(changes, expected):
    train = Settings().changed({"loss.name": "nce"} | changes).resolved().resolved().train
    assert (train.engine, train.optimizer, train.lr) == expected


def test_the_seed_decides_the_bits():
    first, again, other = (fit(SMALL.changed({"seed": seed}), CORPUS).W for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


class StopAfter(Observer):
    def __init__(self, rounds):
        self.left = rounds

    def wants_stop(self):
        self.left -= 1
        return self.left == 0


@pytest.mark.parametrize(
    ("changes", "rounds"),
    [
        ({"train.epochs": 4, "model.dim": 10}, 6),
        ({"train.engine": "autograd"}, 2),
        ({"loss.name": "nce", "model.tied": True}, 2),
        ({"loss.name": "nce", "train.engine": "autograd"}, 2),
        ({"loss.name": "hierarchical_softmax"}, 2),
        ({"loss.name": "softmax"}, 2),
        ({"loss.name": "softmax", "model.architecture": "cbow"}, 2),
        ({"loss.name": "softmax", "train.optimizer": "adam"}, 4),
    ],
)
def test_stopping_and_resuming_gives_the_same_bits(changes, rounds, tmp_path):
    settings, folder = SMALL.changed(changes), Folder.at(tmp_path)
    fit(settings, CORPUS, observer=StopAfter(rounds), checkpoints=folder)
    assert checkpoint_names(folder) == [f"checkpoint-{rounds:012}"]
    negate_checkpoint(folder)
    resumed, unbroken = fit(settings, CORPUS, checkpoints=folder), fit(settings, CORPUS)
    assert np.array_equal(resumed.W, -unbroken.W)
    assert resumed.progress.epoch_losses == unbroken.progress.epoch_losses


@pytest.mark.parametrize(("epochs", "saved"), [(2, [6, 12, 15]), (0, [15]), ("auto", [3, 15])])
def test_checkpoints_follow_their_setting(epochs, saved, tmp_path):
    settings = SMALL.changed({"train.epochs": 5, "train.checkpoint_epochs": epochs})
    with mock.patch.object(Checkpointer, "save", autospec=True) as save:
        rounds = []
        save.side_effect = lambda _, progress, *__, **___: rounds.append(progress.rounds)
        fit(settings, CORPUS, checkpoints=Folder.at(tmp_path))
    assert rounds == saved


def test_a_failed_write_keeps_the_last_checkpoint_and_a_cut_one_is_named(tmp_path):
    folder = Folder.at(tmp_path)
    writer = Checkpointer(SMALL.train, folder)
    writer.save(Progress(rounds=1), {"W": np.ones((300, 2), np.float32)})
    with pytest.raises(AttributeError):
        writer.save(Progress(rounds=2), {"W": np.zeros(3), "V": None})
    (file,) = tmp_path.iterdir()
    assert load_checkpoint(folder)[1]["W"].sum() == 600
    file.write_bytes(file.read_bytes()[:-8])
    with pytest.raises(FormatError, match=file.name):
        load_checkpoint(folder)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"model.architecture": "cbow"},
        {"train.engine": "autograd"},
        *({"loss.name": loss, "train.engine": "fused"} for loss in LOSSES[1:]),
    ],
)
def test_divergence_names_the_rate(changes):
    with pytest.raises(DivergedError, match=r"train.lr=1e\+30"):
        fit(SMALL.changed(changes | {"train.lr": 1e30}), ArrayCorpus(IDS[:500], COUNTS))


def test_full_softmax_refuses_a_vocabulary_it_cannot_hold():
    with pytest.raises(SettingsError, match=r"vocab\.max_size"):
        plan_for(SMALL.changed({"loss.name": "softmax"}), 1000, 1_000_000, Worker())
