"""Several workers in real process groups."""

import hashlib
import threading
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist

from benchmarks.simulation import simulate_workers
from tests.planted import planted_stream, purity
from tests.training.checkpoints import negate_checkpoint
from tests.training.group import on_ranks
from tests.training.shortcuts import fit, make_engine
from w2v.config.settings import Settings
from w2v.errors import DivergedError, FormatError
from w2v.io.folder import Folder
from w2v.parallel.exchange import Exchange, Traffic, exchange_hook
from w2v.parallel.merge import Merge
from w2v.training.corpus import ArrayCorpus
from w2v.training.distributed import DistributedFusedEngine
from w2v.training.engine import Worker
from w2v.training.fit import Observer
from w2v.training.lexicon import Lexicon
from w2v.training.plan import Plan

IDS, COUNTS = planted_stream(600)
CORPUS = ArrayCorpus(IDS, COUNTS)
SMALL = Settings().changed({"model.dim": 10, "model.sample": 0, "train.epochs": 2})


def hooked_gradient(words, rows, weights):
    table = torch.nn.Embedding(words, 6, sparse=True)
    model, state = (
        torch.nn.parallel.DistributedDataParallel(table),
        Exchange({id(table.weight): Merge()}, Traffic()),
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
    cbow = {"model.architecture": "cbow", "train.wire": "bfloat16"}
    cases = [{}, {}, cbow, {"train.merge": "mean", "train.wire": "float32"}]
    first, *others = train_all(3, cases)
    assert first[0][0] == first[1][0]
    for case, (digests, trained) in enumerate(first):
        assert len(digests) > 10 and all(other[case][0] == digests for other in others)
        simulated = simulate_workers(SMALL.changed(cases[case]), CORPUS, 3)
        assert np.array_equal(trained.W, simulated.W)
        assert trained.progress.bytes_sent == simulated.progress.bytes_sent
        assert purity(trained.W) > 0.95 or "train.merge" in cases[case]
        assert trained.progress.bytes_sent > 0 < trained.progress.exchange_seconds < trained.progress.seconds
    assert first[-1][1].progress.epoch_losses[-1] > first[0][1].progress.epoch_losses[-1]  # the mean lags


class StopAt(Observer):
    def __init__(self, rounds):
        self.stops = iter(index + 1 == rounds for index in range(10**6))

    def wants_stop(self):
        return next(self.stops)


def test_workers_resume_with_their_unmerged_changes_and_never_without_them(tmp_path):
    whole, without_files = Folder.at(tmp_path / "whole"), Folder.at(tmp_path / "without")

    def work(rank):
        worker = Worker(rank=rank, workers=2)
        for folder in (whole, without_files):
            fit(SMALL, CORPUS, worker, StopAt(5) if rank else None, checkpoints=folder)
        if rank == 0:
            negate_checkpoint(whole)
        without_files.remove(f"checkpoint-000000000005.worker-{rank}")
        dist.barrier()
        with pytest.raises(FormatError, match=f"worker-{rank}"):
            fit(SMALL, CORPUS, worker, checkpoints=without_files)
        return [fit(SMALL, CORPUS, worker, checkpoints=folder) for folder in (None, whole)]

    unbroken, resumed = on_ranks(2, work)[0]
    assert np.array_equal([resumed.W, resumed.V], [-unbroken.W, -unbroken.V])
    assert list(whole.sizes()) == [f"checkpoint-{unbroken.progress.rounds:012}"]


def test_a_group_of_one_worker_exchanges_with_itself():
    def work(_rank):
        plan = Plan(len(IDS), 4, 1, len(IDS), 0)
        engine = DistributedFusedEngine(SMALL, Lexicon.of(SMALL, CORPUS), Worker(), len(plan))
        for index in range(len(plan)):
            engine.train_round(IDS, plan[index], (0.025, 0.025), index)
        return engine.state()["W"].numpy()

    assert purity(on_ranks(1, work)[0]) > 0.95


def test_ddp_is_built_in_the_thread_that_exchanges():
    """On a GPU that thread has its own stream, and DDP's hook stays on the stream that built it."""

    def work(_rank):
        threads = []

        class Watched(torch.nn.parallel.DistributedDataParallel):
            def __init__(self, module):
                threads.append(threading.get_ident())
                super().__init__(module)

            def forward(self, changes):
                threads.append(threading.get_ident())
                return super().forward(changes)

        with mock.patch.object(torch.nn.parallel, "DistributedDataParallel", Watched):
            DistributedFusedEngine(SMALL, Lexicon.of(SMALL, CORPUS), Worker(), 1)
        return threading.get_ident(), *threads

    training, building, exchanging = on_ranks(1, work)[0]
    assert building == exchanging != training


def test_training_goes_on_while_rows_are_exchanged():
    """Each exchange is held until its worker has trained. Without the overlap, that would never happen."""

    def work(rank):
        engine = make_engine(SMALL, COUNTS, Worker(rank=rank, workers=2))
        trained, half, exchanged = threading.Event(), engine.train_half, engine._exchanged
        engine.train_half = lambda *given: (half(*given), trained.set())[0]
        engine._exchanged = lambda *given: trained.wait(30) and exchanged(*given)
        for index in range(2):
            trained.clear()
            engine.train_round(IDS, Plan(len(IDS), 3, 2, len(IDS), 0)[index], (0.02, 0.02), rank)
        return engine.traffic.rows

    assert on_ranks(2, work) == [2 * len(COUNTS)] * 2


@pytest.mark.parametrize("spare", [(7, 0), (0, 3)])
def test_the_tables_may_differ_in_their_rows(spare):
    def work(rank):
        worker = Worker(rank=rank, workers=2)
        with mock.patch(
            "w2v.training.fused.table_rows", lambda _, words, __: (words + spare[0], words + spare[1])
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
        {"loss.name": "softmax", "model.tied": True, "train.engine": "autograd"},
        {"model.architecture": "cbow", "train.optimizer": "adam"},
    ]
    first, second = train_all(2, [case | {"train.round_tokens": 1000, "train.batch": 50} for case in cases])
    for (digests, trained), (others, _) in zip(first, second, strict=True):
        assert digests == others
        assert purity(trained.W) > 0.95


def test_every_fused_loss_trains_on_two_workers_as_in_the_simulation():
    cases = [{"loss.name": loss} for loss in ("softmax", "sampled_softmax", "nce", "hierarchical_softmax")]
    cases += [
        cases[0] | {"model.architecture": "cbow"},
        cases[0] | {"model.tied": True},
        cases[2] | {"model.tied": True},
    ]
    cases = [case | {"train.epochs": 4} for case in cases]
    for case, (digests, trained), (others, _) in zip(cases, *train_all(2, cases), strict=True):
        assert digests == others and purity(trained.W) > 0.95, case
        assert np.array_equal(trained.W, simulate_workers(SMALL.changed(case), CORPUS, 2).W)


@pytest.mark.parametrize(
    "changes", [{"loss.name": "softmax"}, {"loss.name": "nce", "model.tied": True}], ids=str
)
def test_workers_resume_with_adagrads_sums_and_with_one_table(changes, tmp_path):
    settings, folder = SMALL.changed(changes), Folder.at(tmp_path)

    def work(rank):
        worker = Worker(rank=rank, workers=2)
        fit(settings, CORPUS, worker, StopAt(5), checkpoints=folder)
        if rank == 0:
            negate_checkpoint(folder)
        dist.barrier()
        return [fit(settings, CORPUS, worker, checkpoints=own).W for own in (folder, None)]

    resumed, unbroken = on_ranks(2, work)[0]
    assert np.array_equal(resumed, -unbroken)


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


def test_the_merge_turns_parallel_rounds_into_rounds_in_a_row_on_a_quadratic():
    generator, workers = torch.Generator().manual_seed(0), 8
    U = torch.linalg.qr(torch.randn(5, 5, generator=generator))[0]
    steepness, rates = torch.tensor([30, 2, 0.3, 0.01, 0]), torch.tensor([1.0, 0.1, 0.001])
    error = torch.randn(3, 5, generator=generator)

    def change(rounds):
        return ((error @ U) * torch.expm1(-rounds * rates[:, None] * steepness)) @ U.T

    merge = Merge(steepness=steepness, directions=U.T)
    merged = merge(workers * change(1), workers * torch.stack([rates, rates**2]))
    torch.testing.assert_close(merged, change(workers), atol=1e-5, rtol=1e-4)
    by_one_worker = merge(change(1), torch.stack([rates, rates**2]))
    torch.testing.assert_close(by_one_worker, change(1))


def test_with_32_workers_curvature_keeps_what_mean_loses():
    def words_known(merge):
        W = simulate_workers(SMALL.changed({"train.merge": merge, "train.round_tokens": 30}), CORPUS, 32).W
        return purity(W)

    assert words_known("curvature") > 0.95 > words_known("mean")
