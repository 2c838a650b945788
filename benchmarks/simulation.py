"""Many workers in one process, one after another, through the real plan, kernel and merge."""

from __future__ import annotations

import torch

from w2v.config.settings import Settings
from w2v.parallel.exchange import owned, sparse_rows
from w2v.parallel.merge import Merger
from w2v.training.engine import Worker
from w2v.training.fit import Corpus, Trained
from w2v.training.fused import FusedEngine, Replica
from w2v.training.progress import Progress
from w2v.training.sizing import make_plan


@torch.no_grad()
def simulate_workers(settings: Settings, corpus: Corpus, workers: int, threads: int = 1) -> Trained:
    """With one thread this gives the tables that real workers would, without their memory or network."""
    torch.set_num_threads(threads)
    counts = corpus.counts()
    plan = make_plan(settings, corpus.length, len(counts), workers, on_gpu=False)
    engine = FusedEngine(settings, counts, Worker(threads=threads, workers=workers))
    replica = Replica(engine.tables, engine.step.touched, settings.train.wire)
    merger = Merger(settings.train.merge, engine.spec, counts, engine.tables, workers)
    agreed = list(replica.parameters())
    totals = [torch.zeros_like(table) for table in agreed]
    for index in range(len(plan)):
        rates, share = plan.rates(index, settings.lr), (plan[index].end - plan[index].start) / workers
        touched, merges = [torch.zeros_like(marks) for marks in engine.step.touched], []
        for rank in range(workers):
            engine.step(plan.tokens(index, rank, corpus.read_into), rates, plan.round_seed(index, rank))
            merges.append(merger(sum(rates) / 2, share))
            for table, change in enumerate(replica.changes()):
                rows = change.indices()[0]
                touched[table][rows] = 1
                totals[table].index_add_(0, rows, change.values().float())
                engine.tables[table].index_copy_(0, rows, agreed[table].index_select(0, rows))
        for table, parameter in enumerate(agreed):
            union = touched[table].nonzero()[:, 0]
            shares = union.split(max(1, owned(len(union), workers)))
            merged = [
                own[table](rows, totals[table][rows]) for own, rows in zip(merges, shares, strict=False)
            ]
            parameter.grad = sparse_rows(union, torch.cat(merged).to(replica.wire), parameter.shape)
            totals[table].zero_()
        replica.descend()
    return Trained(engine.state(), len(counts), settings.has_V, Progress(rounds=len(plan), done=1.0))
