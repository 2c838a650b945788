"""Many workers in one process, one after another, through the real plan, kernel, turns and merge."""

from collections.abc import Callable, Sequence

import torch

from w2v.config.settings import Settings
from w2v.parallel.exchange import Merge, merge_owned, merged_gradient
from w2v.training.corpus import Corpus
from w2v.training.distributed import ReplicatedEngine
from w2v.training.engine import Worker
from w2v.training.fit import Trained
from w2v.training.job import prepare
from w2v.training.lexicon import Lexicon
from w2v.training.progress import Progress


def simulate_workers(settings: Settings, corpus: Corpus, workers: int, threads: int = 1) -> Trained:
    """With one thread this gives the tables and the traffic that real workers would, without a network."""
    torch.set_num_threads(threads)
    worker = Worker(threads=threads, workers=workers)
    job = prepare(settings, corpus, worker.layout)
    settings, plan = job.settings, job.plan
    lexicon, progress = Lexicon.of(settings, corpus), Progress(rounds=len(plan), done=1.0)
    engines = [ReplicatedEngine(settings, lexicon, worker, len(plan)) for _ in range(workers)]
    for index in range(len(plan)):
        due = [turns.due(index) for turns in engines[0].turns]
        receive = _send(engines, due, [engine.merger() for engine in engines], progress)
        for rank, engine in enumerate(engines):
            tokens = plan.tokens(index, rank, corpus.read_into)
            work = tokens, plan.rates(index, settings.lr), plan.round_seed(index, rank)
            engine.train_half(0, *work)
            receive(rank)
            engine.train_half(1, *work)
    merges = [engine.merger() for engine in engines]
    for due in engines[0].replica.slices():
        list(map(_send(engines, due, merges, progress), range(workers)))
    return Trained(engines[0].state(), len(lexicon.counts), settings.has_V, progress)


def _send(
    engines: list[ReplicatedEngine],
    due: Sequence[torch.Tensor],
    merges: list[list[Merge]],
    progress: Progress,
) -> Callable[[int], None]:
    """One exchange. The result applies it on a worker."""
    taken, merged, workers = [engine.replica.take(due) for engine in engines], [], len(engines)
    for table, changes in enumerate(zip(*taken, strict=True)):
        sizes = [(change.rows % workers).bincount(minlength=workers).tolist() for change in changes]
        parts = [[column.split(own) for column in change] for change, own in zip(changes, sizes, strict=True)]
        owned = []
        for owner in range(workers):
            rows, values, updates = (
                torch.cat([part[column][owner] for part in parts]) for column in range(3)
            )
            owned.append(merge_owned(rows, values, updates, merges[owner][table]))
        rows, values = map(torch.cat, zip(*owned, strict=True))
        merged.append(merged_gradient(rows, values, engines[0].tables[table].shape))
        up, down = sum(sum(own) - own[rank] for rank, own in enumerate(sizes)), len(rows) * (workers - 1)
        progress.rows_sent += up + down
        progress.bytes_sent += 8 * (up + down) + values.shape[1] * (
            up * changes[0].values.element_size() + down * values.element_size()
        )
    return lambda rank: engines[rank].replica.descend(taken[rank], merged)
