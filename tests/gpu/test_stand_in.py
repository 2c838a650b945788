"""The code that only a GPU reaches, on a stand-in device that refuses mixed devices."""

import numpy as np
import pytest
import torch

from benchmarks.gpu.simulation import SimulatedStep
from tests.planted import planted_stream
from tests.training.shortcuts import fit
from w2v.config.settings import Settings
from w2v.kernels.gpu.tuning import Tuning
from w2v.parallel.change import Change
from w2v.parallel.merge import Merge
from w2v.parallel.passes import Threads
from w2v.parallel.rows import apply_rows, merge_rows, take_rows
from w2v.tables.allocation import zero_table
from w2v.training.corpus import ArrayCorpus
from w2v.training.distributed import ReplicatedEngine
from w2v.training.engine import Worker
from w2v.training.lexicon import Lexicon

IDS, COUNTS = planted_stream(3)
CORPUS = ArrayCorpus(IDS, COUNTS + 1)
SMALL = Settings().changed({"model.dim": 10, "model.sample": 0, "train.epochs": 2})


def test_the_stand_in_refuses_what_a_gpu_would(stand_in):
    on_device = torch.ones(3, device=stand_in)
    with pytest.raises(RuntimeError, match="both standin and cpu"):
        on_device + torch.ones(3)
    with pytest.raises((TypeError, RuntimeError), match="numpy"):
        on_device.numpy()
    assert (on_device * torch.tensor(2)).cpu().numpy().tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"loss.name": "nce", "model.tied": True},
        {"loss.name": "sampled_softmax", "model.architecture": "cbow"},
        {"loss.name": "hierarchical_softmax"},
        {"model.max_n": 3},
    ],
    ids=["negative sampling", "tied NCE", "sampled softmax", "hierarchical softmax", "subwords"],
)
def test_fit_trains_what_the_simulation_does(stand_in, changes):
    settings = SMALL.changed(changes)
    found = fit(settings, CORPUS, Worker(torch.device(stand_in)))
    simulating = Worker(kernel=lambda W, V, spec, _track: SimulatedStep(W, V, spec, Tuning(overlap=1e-9)))
    expected = fit(settings, CORPUS, simulating)
    assert found.state["W"].device == torch.device(stand_in)
    for name, table in expected.tables.items():
        assert table.any()
        np.testing.assert_allclose(found.tables[name], table, atol=1e-6)


@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
def test_full_softmax_learns(stand_in, architecture):
    settings = SMALL.changed({"loss.name": "softmax", "model.architecture": architecture})
    first, second = fit(settings, CORPUS, Worker(torch.device(stand_in))).progress.epoch_losses
    assert second < first <= np.log(len(COUNTS)) + 0.01


@pytest.mark.parametrize("wire", [torch.int8, torch.bfloat16, torch.float32], ids=str)
def test_row_moves_equal_the_cpus(stand_in, wire):
    def moved(device):
        values = torch.randn(2, 30, 21, generator=torch.Generator().manual_seed(0))
        agreed, working = values[0].to(device), zero_table(30, 21, device).copy_(values[1])
        due, updates = (
            torch.tensor([0, 3, 4, 7, 29]).int().to(device),
            (torch.arange(30) != 7).float().to(device),
        )
        taken = take_rows(agreed, working, updates, due, wire, Threads(1))
        merged = merge_rows(Change.joined([taken, taken]), Merge(0.25), 1, Threads(1))
        updates[3:4] += 1
        apply_rows(agreed, working, updates, taken, merged, 1, Threads(1))
        return [tensor.cpu() for tensor in (*taken, *merged, agreed, working, updates)]

    torch.testing.assert_close(moved(torch.device(stand_in)), moved(torch.device("cpu")), rtol=0, atol=0)


def test_a_workers_changes_are_taken_and_merged(stand_in):
    worker = Worker(torch.device(stand_in), workers=2)
    engine = ReplicatedEngine(SMALL, Lexicon.of(SMALL, CORPUS), worker, rounds=1)
    engine.step(IDS, (0.1, 0.1), 0)
    _, of_V = engine.replica.take([turns.due(0) for turns in engine.turns])
    merged = merge_rows(of_V, engine.merger()[1], 1, Threads(1))
    rows = merged.rows.long()
    trained = engine.tables[1].cpu()
    assert rows.tolist() == trained.any(1).nonzero()[:, 0].tolist() != []
    # V starts at zero, and the merge leaves a row that only one worker changed as it is.
    torch.testing.assert_close(-merged.gradient().cpu(), trained[rows.cpu()], rtol=0.02, atol=1e-3)
