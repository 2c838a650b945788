"""Checkpoints of several workers, and going on with another number of them."""

import hashlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.planted import planted_stream, purity
from tests.training.checkpoints import negate_checkpoint
from tests.training.group import on_ranks
from w2v.config.groups import TrainSettings
from w2v.config.settings import Settings
from w2v.errors import FormatError
from w2v.io.folder import Folder
from w2v.training.checkpoint import Checkpointer, load_checkpoint, load_worker_file
from w2v.training.corpus import ArrayCorpus
from w2v.training.differences import changed_rows, packed
from w2v.training.engine import Worker
from w2v.training.fit import Observer, fit
from w2v.training.job import prepare, prepare_once
from w2v.training.layout import Layout
from w2v.training.plan import Plan
from w2v.training.progress import Progress

IDS, COUNTS = planted_stream(600)
CORPUS = ArrayCorpus(IDS, COUNTS)
SMALL = Settings().changed({"model.dim": 10, "model.sample": 0, "train.epochs": 4})


class StopAfter(Observer):
    def __init__(self, rounds):
        self.left = rounds

    def wants_stop(self):
        self.left -= 1
        return self.left == 0


def train(settings, workers, folder, rounds=-1, corpus=CORPUS):
    """Go on for some rounds, or to the end. Returns each worker's result."""
    job = prepare_once(settings, corpus, Worker(workers=workers).layout, folder)

    def work(rank):
        return fit(job, corpus, Worker(rank=rank, workers=workers), StopAfter(rounds), checkpoints=folder)

    return on_ranks(workers, work) if workers > 1 else [work(0)]


@given(
    st.integers(1, 20_000),
    st.lists(
        st.tuples(st.integers(1, 9), st.integers(300, 9000), st.integers(0, 12)), min_size=2, max_size=5
    ),
)
def test_every_token_trains_once_an_epoch_whoever_takes_over(length, stretches):
    ids, seen = np.arange(length, dtype=np.int32), np.zeros((3, length), int)
    plan, rounds, done, last_workers = Plan(length, 3, 1, length, 7), 0, 0.0, 1
    for workers, round_tokens, trained in [*stretches, (2, 5000, 10**6)]:
        plan = plan.continued_by(Plan(length, 3, workers, round_tokens, 0, 2 * round_tokens), rounds)
        assert plan.workers_before(rounds) == last_workers and plan.has_place(rounds, done)
        for index in range(rounds, min(rounds + trained, len(plan))):
            assert plan[index].done[0] == pytest.approx(done)
            for rank in range(workers):
                tokens = plan.tokens(index, rank, ArrayCorpus(ids, None).read_into)
                np.add.at(seen[plan[index].epoch], tokens[tokens >= 0], 1)
            rounds, done, last_workers = index + 1, plan[index].done[1], workers
    assert (seen == 1).all() and done == 1


@given(st.integers(0, 1000), st.integers(1, 5000), st.integers(1, 9))
def test_a_worker_file_restores_any_bits(seed, rows, dim):
    random = np.random.default_rng(seed)
    agreed, other = torch.from_numpy(random.integers(-(2**31), 2**31, (2, rows, dim), np.int32))
    table = torch.where(torch.from_numpy(random.random((rows, 1)) < seed / 1000), other, agreed)
    arrays = {
        name: make() for name, make in packed("W", *torch.stack([table, agreed]).view(torch.float32)).items()
    }
    restored = agreed.clone()
    for numbers, values in changed_rows("W", arrays, agreed.view(torch.float32)):
        restored[numbers] = values.view(torch.int32)
    assert torch.equal(restored, table) and len(arrays["W.rows"]) == (table != agreed).any(1).sum()


def test_a_worker_file_is_a_fraction_of_the_tables(tmp_path):
    shares = 1 / np.arange(10, 50_010)
    ids = np.random.default_rng(0).choice(50_000, 1_000_000, p=shares / shares.sum()).astype(np.int32)
    corpus, folder = ArrayCorpus(ids, np.bincount(ids, minlength=50_000) + 1), Folder.at(tmp_path)
    train(SMALL.changed({"model.dim": 32, "train.round_tokens": 20_000}), 2, folder, 2, corpus)
    *of_workers, tables = sorted(size for name, size in folder.sizes().items() if name.startswith("check"))
    assert len(of_workers) == 2 and max(of_workers) < 0.4 * tables


@pytest.mark.parametrize(
    ("changes", "before", "after"),
    [
        ({}, 4, 3),
        ({"model.architecture": "cbow", "train.round_tokens": 500}, 1, 2),
        ({"loss.name": "softmax"}, 2, 1),
        ({"loss.name": "nce", "model.tied": True}, 2, 3),
        ({"train.optimizer": "adam", "train.round_tokens": 1000, "train.batch": 100}, 2, 1),
    ],
    ids=str,
)
def test_a_run_goes_on_with_another_number_of_workers(changes, before, after, tmp_path):
    settings, folder = SMALL.changed(changes), Folder.at(tmp_path)
    stopped = train(settings, before, folder, rounds=5)[0]
    negate_checkpoint(folder)
    results = train(settings, after, folder)
    progress, W = results[0].progress, results[0].W
    assert len({hashlib.sha256(result.W).digest() for result in results}) == 1
    assert 0 < stopped.progress.done < progress.done == 1 and purity(W) > 0.95
    assert (W * stopped.W).sum() < 0, "it went on from the checkpoint"
    predictions = np.array(progress.epoch_totals)[:, 1]
    np.testing.assert_allclose(predictions, predictions.mean(), rtol=0.05)


def test_no_unsent_change_is_lost_when_others_take_over(tmp_path):
    """After one round nothing is exchanged yet. With a learning rate of next to nothing, no more is added."""
    settings, folder = SMALL.changed({"train.merge": "sum"}), Folder.at(tmp_path)
    job = prepare_once(settings, CORPUS, Worker(workers=3).layout, folder)
    train(settings, 3, folder, rounds=1)
    agreed = torch.from_numpy(load_checkpoint(folder)[1]["V"])
    expected = agreed.clone()
    for rank in range(3):
        for rows, values in changed_rows("V", load_worker_file(folder, 1, rank), agreed):
            expected[rows] += values
    job = prepare(settings, CORPUS, Worker().layout, resumed=job, saved_rounds=1)
    job = replace(job, settings=job.settings.changed({"train.lr": 1e-30}))
    assert not agreed.any() and expected.any()
    np.testing.assert_allclose(fit(job, CORPUS, checkpoints=folder).V, expected, atol=1e-7)


def test_a_finished_checkpoint_and_one_that_was_never_replaced_are_taken_over_too(tmp_path):
    folder = Folder.at(tmp_path)
    train(SMALL, 2, folder, rounds=3)
    prepare_once(SMALL, CORPUS, Worker(workers=5).layout, folder)  # these workers never save
    finished = train(SMALL, 2, folder)[0]
    assert purity(finished.W) > 0.95 and np.array_equal(train(SMALL, 1, folder)[0].W, finished.W)


def test_a_run_that_others_took_over_starts_anew_if_its_checkpoint_is_gone():
    first = prepare(SMALL, CORPUS, Worker(workers=4).layout)
    second = prepare(SMALL, CORPUS, Worker(workers=3).layout, resumed=first, saved_rounds=10)
    again = prepare(SMALL, CORPUS, Worker(workers=3).layout, resumed=second, saved_rounds=0)
    assert (
        second.plan.first_round == 10 and again.plan == prepare(SMALL, CORPUS, Worker(workers=3).layout).plan
    )


def test_cpus_take_over_from_a_gpu_with_rounds_of_their_own():
    corpus = ArrayCorpus(np.broadcast_to(np.int32(0), 10**8), COUNTS)
    settings = SMALL.changed({"train.engine": "autograd"})
    on_gpu = prepare(settings, corpus, Layout(1, 1, True, 0))
    on_cpu = prepare(settings, corpus, Worker().layout, resumed=on_gpu, saved_rounds=7)
    assert on_cpu.plan[7].start == on_gpu.plan[6].end and on_cpu.plan.round_tokens < on_gpu.plan.round_tokens
    assert (
        prepare(settings, corpus, Layout(1, 4, True, 0), resumed=on_gpu, saved_rounds=7).plan == on_gpu.plan
    )


def test_a_checkpoint_that_does_not_fit_the_plan_is_refused(tmp_path):
    folder = Folder.at(tmp_path)
    job = prepare_once(SMALL, CORPUS, Worker().layout, folder)
    with Checkpointer(TrainSettings(), folder) as checkpointer:
        checkpointer.save(Progress(rounds=1, done=0.1), {})
    with pytest.raises(FormatError, match="other workers"):
        fit(job, CORPUS, checkpoints=folder)
