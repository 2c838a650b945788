"""Several workers in real process groups."""

import hashlib
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist

from benchmarks.simulation import simulate_workers
from tests.planted import planted_stream, purity
from tests.training.group import on_ranks
from w2v.config.settings import Settings
from w2v.errors import DivergedError
from w2v.parallel.exchange import Exchange, Traffic, exchange_hook
from w2v.parallel.merge import CurvatureMerge, ScaledSum
from w2v.training.engine import Worker
from w2v.training.fit import ArrayCorpus, Observer, fit

IDS, COUNTS = planted_stream(600)
CORPUS = ArrayCorpus(IDS, COUNTS)
SMALL = Settings().changed({"model.dim": 10, "model.sample": 0, "train.epochs": 2})


def hooked_gradient(words, rows, weights):
    table = torch.nn.Embedding(words, 6, sparse=True)
    model, state = (
        torch.nn.parallel.DistributedDataParallel(table),
        Exchange({id(table.weight): ScaledSum(1)}, Traffic()),
    )
    model.register_comm_hook(state, exchange_hook)
    (model(rows) * weights).sum().backward()
    return table.weight.grad, state.traffic


def test_the_hooks_sum_is_a_dense_all_reduce():
    def compare(rank):
        errors = []
        for sizes in [(40, 7, 0), (1, 0, 0), (0, 0, 0), (300, 300, 300)]:
            generator = torch.Generator().manual_seed(rank)
            rows = torch.randint(50, (sizes[rank],), generator=generator)
            weights = torch.randn((len(rows), 6), generator=generator)
            dense = torch.zeros(50, 6).index_add_(0, rows, weights)
            dist.all_reduce(dense)
            gradient, _ = hooked_gradient(50, rows, weights)
            errors.append(float((gradient.to_dense() - dense).abs().max()) if gradient.is_sparse else np.inf)
        return errors

    assert np.max(on_ranks(3, compare)) < 1e-5


def test_traffic_follows_the_rows_touched_and_not_the_vocabulary():
    def sent(_rank):
        cases = [(1000, 100), (500_000, 100), (1000, 400)]
        return [hooked_gradient(words, torch.arange(rows), 1.0)[1] for words, rows in cases]

    small, large, busy = on_ranks(2, sent)[0]
    assert (small.rows, small.bytes) == (large.rows, large.bytes)
    assert (small.rows, busy.rows) == (100, 400)


class Digests(Observer):
    def __init__(self):
        self.seen = []

    def after_round(self, trained):
        self.seen.append(
            hashlib.sha256(b"".join(t.numpy().tobytes() for t in trained.state.values())).digest()
        )


def train_all(workers, cases, ids=IDS):
    def work(rank):
        results = []
        for changes in cases:
            digests = Digests()
            trained = fit(
                SMALL.changed(changes), ArrayCorpus(ids, COUNTS), Worker(rank=rank, workers=workers), digests
            )
            results.append((digests.seen, trained))
        return results

    return on_ranks(workers, work)


def test_fused_replicas_agree_after_every_round_and_with_the_simulation():
    cases = [{}, {}, {"model.architecture": "cbow"}, {"train.merge": "mean", "train.wire": "float32"}]
    first, *others = train_all(3, cases)
    assert first[0][0] == first[1][0]
    for case, (digests, trained) in enumerate(first):
        assert len(digests) > 10 and all(other[case][0] == digests for other in others)
        assert np.array_equal(trained.W, simulate_workers(SMALL.changed(cases[case]), CORPUS, 3).W)
        assert (purity(trained.W) > 0.95) == ("train.merge" not in cases[case])
        assert trained.progress.bytes_sent > 0 < trained.progress.exchange_seconds < trained.progress.seconds


@pytest.mark.parametrize("spare", [(7, 0), (0, 3)])
def test_the_tables_may_differ_in_their_rows(spare):
    def work(rank):
        worker = Worker(rank=rank, workers=2)
        with mock.patch(
            "w2v.training.fused.table_rows", lambda _, words: (words + spare[0], words + spare[1])
        ):
            longer = fit(SMALL, CORPUS, worker)
        return longer, fit(SMALL, CORPUS, worker)

    longer, usual = on_ranks(2, work)[0]
    assert tuple(len(table) - len(COUNTS) for table in longer.state.values()) == spare
    assert np.array_equal([longer.W, longer.V], [usual.W, usual.V])


def test_every_loss_trains_on_two_workers():
    losses = ["negative_sampling", "softmax", "sampled_softmax", "nce", "hierarchical_softmax"]
    cases = [{"loss.name": loss, "train.engine": "autograd"} for loss in losses]
    cases += [
        {"loss.name": "softmax", "model.tied": True},
        {"model.architecture": "cbow", "train.optimizer": "adam"},
    ]
    first, second = train_all(2, [case | {"train.round_tokens": 1000, "train.batch": 50} for case in cases])
    for (digests, trained), (others, _) in zip(first, second, strict=True):
        assert digests == others
        assert purity(trained.W) > 0.95


def test_fewer_tokens_than_workers_do_not_hang():
    cases = [{"train.round_tokens": 1}, {"train.engine": "autograd"}, {"loss.name": "softmax"}]
    for _, trained in train_all(3, cases, ids=IDS[:2])[0]:
        assert trained.progress.done == 1 and np.isfinite(trained.W).all()


def test_all_workers_stop_when_training_diverges():
    def work(rank):
        with pytest.raises(DivergedError) as caught:
            fit(SMALL.changed({"train.lr": 1e30}), CORPUS, Worker(rank=rank, workers=2))
        return str(caught.value)

    assert all("train.lr=1e+30" in message for message in on_ranks(2, work))


def test_the_merge_turns_parallel_rounds_into_rounds_in_a_row_on_a_quadratic(monkeypatch):
    monkeypatch.setattr("w2v.parallel.merge.NEGLIGIBLE", 0)
    generator, workers = torch.Generator().manual_seed(0), 8
    U = torch.linalg.qr(torch.randn(5, 5, generator=generator))[0]
    steepness, rates = torch.tensor([30, 2, 0.3, 0.01, 0]), torch.tensor([1.0, 0.1, 0.001])
    error = torch.randn(3, 5, generator=generator)

    def change(rounds):
        return ((error @ U) * torch.expm1(-rounds * rates[:, None] * steepness)) @ U.T

    merged = CurvatureMerge(workers, rates, steepness, U)(torch.arange(3), workers * change(1))
    torch.testing.assert_close(merged, change(workers), atol=1e-5, rtol=1e-4)


def test_with_32_workers_curvature_keeps_what_mean_loses():
    def words_known(merge):
        W = simulate_workers(SMALL.changed({"train.merge": merge, "train.round_tokens": 30}), CORPUS, 32).W
        return purity(W)

    assert words_known("curvature") > 0.95 > words_known("mean")
