"""Many workers in one process, one after another, through the real plan, kernel and merge."""

from __future__ import annotations

import numpy as np
import torch

from w2v.settings import Settings
from w2v.training.engine import Place
from w2v.training.exchange import owned, sparse_rows
from w2v.training.fused import FusedEngine, Replica
from w2v.training.local import Trained, round_from_memory
from w2v.training.merge import Merger
from w2v.training.progress import Progress
from w2v.training.sizing import make_plan


@torch.no_grad()
def simulate_workers(
    settings: Settings, ids: np.ndarray, counts: np.ndarray, workers: int, threads: int = 1
) -> Trained:
    """With one thread this gives the tables that real workers would, without their memory or network."""
    torch.set_num_threads(threads)
    place = Place(threads=threads, workers=workers)
    plan = make_plan(settings, len(ids), len(counts), workers, on_gpu=False)
    engine = FusedEngine(settings, counts, place)
    replica = Replica(engine.tables, engine.step.touched, settings.train.wire)
    merger = Merger(settings.train.merge, engine.spec, counts, workers, place.device)
    agreed = list(replica.parameters())
    totals = torch.zeros(2, *agreed[0].shape)
    for index in range(len(plan)):
        round_ = plan[index]
        rates, share = round_.rates(settings.lr), (round_.end - round_.start) / workers
        touched, merges = torch.zeros_like(engine.step.touched), []
        for rank in range(workers):
            engine.step(round_from_memory(ids, plan, index, rank), rates, plan.round_seed(index, rank))
            merges.append(merger(engine.tables, sum(rates) / 2, share))
            touched |= engine.step.touched
            for table, change in enumerate(replica.changes()):
                rows = change.indices()[0]
                totals[table].index_add_(0, rows, change.values().float())
                engine.tables[table].index_copy_(0, rows, agreed[table].index_select(0, rows))
        for table, parameter in enumerate(agreed):
            union = touched[table].nonzero()[:, 0]
            shares = union.split(max(1, owned(len(union), workers)))
            merged = [
                own[table](rows, totals[table][rows]) for own, rows in zip(merges, shares, strict=False)
            ]
            parameter.grad = sparse_rows(union, torch.cat(merged).to(replica.wire), parameter.shape)
        totals.zero_()
        replica.descend()
    return Trained.of(engine, settings, Progress(rounds=len(plan), done=1.0))
