import numpy as np
import pytest
import torch

from tests.planted import planted_stream, purity
from w2v.errors import DivergedError, FormatError, SettingsError
from w2v.folder import Folder
from w2v.settings import Settings
from w2v.training.checkpoint import CheckpointWriter, checkpoint_names, load_checkpoint
from w2v.training.engine import Place
from w2v.training.local import Trained, memory_feed, train_in_memory
from w2v.training.loop import Watcher, make_engine, train
from w2v.training.progress import Progress
from w2v.training.sizing import check_vocabulary, make_plan

IDS, COUNTS = planted_stream(800)
SMALL = Settings().changed(
    {"model.dim": 16, "model.sample": 0, "train.epochs": 2, "train.round_tokens": 3000}
)
LOSSES = ["negative_sampling", "softmax", "sampled_softmax", "nce", "hierarchical_softmax"]
MODELS = [
    *({"loss.name": loss, "train.engine": "autograd"} for loss in LOSSES),
    {"loss.name": "softmax", "model.tied": True},
    {"train.engine": "fused"},
    {"train.optimizer": "adagrad"},
    {"train.optimizer": "adam"},
    {"train.optimizer": "adam", "loss.name": "softmax"},
]


def test_untrained_vectors_fail_the_planted_classes():
    assert purity(make_engine(SMALL, COUNTS, Place()).state()["W"].numpy()) < 0.2


@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
@pytest.mark.parametrize("changes", MODELS, ids=lambda changes: "-".join(map(str, changes.values())))
def test_learns_planted_classes(architecture, changes):
    trained = train_in_memory(SMALL.changed(changes | {"model.architecture": architecture}), IDS, COUNTS)
    assert purity(trained.W) > 0.95
    first, second = trained.progress.epoch_losses
    assert second < first


def test_the_seed_decides_the_bits():
    first, again, other = (
        train_in_memory(SMALL.changed({"seed": seed}), IDS, COUNTS).W for seed in (0, 0, 1)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)


class StopAndSave(Watcher):
    def __init__(self, folder, progress, rounds):
        self.writer, self.progress, self.rounds = CheckpointWriter(folder), progress, rounds

    def wants_stop(self):
        return self.progress.rounds + 1 == self.rounds

    def after_round(self, engine, progress, round_, last):
        self.writer.save(progress, {name: value.numpy() for name, value in engine.state().items()})
        self.writer.wait()


@pytest.mark.parametrize(
    ("changes", "rounds"),
    [
        ({"train.epochs": 4, "model.dim": 10}, 6),
        ({"train.engine": "autograd"}, 2),
        ({"loss.name": "nce", "model.tied": True}, 2),
        ({"loss.name": "softmax", "train.optimizer": "adam"}, 4),
    ],
)
def test_stopping_and_resuming_gives_the_same_bits(changes, rounds, tmp_path):
    settings, folder, place = SMALL.changed(changes), Folder.at(tmp_path), Place()
    plan, progress = make_plan(settings, len(IDS), len(COUNTS), 1, False), Progress()
    stopping = StopAndSave(folder, progress, rounds)
    train(
        make_engine(settings, COUNTS, place),
        settings,
        plan,
        place,
        memory_feed(IDS, plan, 0),
        progress,
        stopping,
    )
    assert checkpoint_names(folder) == [f"checkpoint-{rounds:012}"]

    engine, (progress, arrays) = make_engine(settings, COUNTS, place), load_checkpoint(folder)
    engine.restore({name: torch.from_numpy(array) for name, array in arrays.items()})
    train(engine, settings, plan, place, memory_feed(IDS, plan, 0, rounds), progress, Watcher())

    unbroken = train_in_memory(settings, IDS, COUNTS)
    assert np.array_equal(Trained.of(engine, settings, progress).W, unbroken.W)
    assert progress.epoch_losses == unbroken.progress.epoch_losses


def test_a_failed_write_keeps_the_last_checkpoint_and_a_cut_one_is_named(tmp_path):
    folder = Folder.at(tmp_path)
    writer = CheckpointWriter(folder)
    writer.save(Progress(rounds=1), {"W": np.ones((300, 2), np.float32)})
    with pytest.raises(AttributeError):
        writer.save(Progress(rounds=2), {"W": np.zeros(3), "V": None})
    (file,) = tmp_path.iterdir()
    assert load_checkpoint(folder)[1]["W"].sum() == 600
    file.write_bytes(file.read_bytes()[:-8])
    with pytest.raises(FormatError, match=file.name):
        load_checkpoint(folder)


@pytest.mark.parametrize(
    "changes", [{}, {"model.architecture": "cbow"}, {"train.engine": "autograd"}, {"loss.name": "nce"}]
)
def test_divergence_names_the_rate(changes):
    with pytest.raises(DivergedError, match=r"train.lr=1e\+30"):
        train_in_memory(SMALL.changed(changes | {"train.lr": 1e30}), IDS[:500], COUNTS)


def test_full_softmax_refuses_a_vocabulary_it_cannot_hold():
    with pytest.raises(SettingsError, match=r"vocab\.max_size"):
        check_vocabulary(SMALL.changed({"loss.name": "softmax"}), 1_000_000)
