"""Many workers in one process, one after another, through the real plan, kernel, turns and merge."""

from collections.abc import Callable, Sequence

import torch

from w2v.config.settings import Settings
from w2v.parallel.change import Change
from w2v.parallel.exchange import rows_by_owner
from w2v.parallel.merge import Merge
from w2v.parallel.rows import merge_rows
from w2v.training.corpus import Corpus
from w2v.training.distributed import ReplicatedEngine
from w2v.training.engine import Worker
from w2v.training.fit import Trained
from w2v.training.job import prepare
from w2v.training.lexicon import Lexicon
from w2v.training.progress import Progress


def simulate_workers(settings: Settings, corpus: Corpus, workers: int, threads: int = 1) -> Trained:
    """Train without a network. With one thread, the tables and the traffic are those of real workers."""
    torch.set_num_threads(threads)
    worker = Worker(threads=threads, workers=workers)
    job = prepare(settings, corpus, worker.layout)
    settings, plan = job.settings, job.plan
    lexicon = Lexicon.of(settings, corpus)
    progress = Progress(rounds=len(plan), done=1.0)
    engines = [ReplicatedEngine(settings, lexicon, worker, len(plan)) for _ in range(workers)]
    for index in range(len(plan)):
        due = [turns.due(index) for turns in engines[0].turns]
        receive = _send(engines, due, [engine.merger() for engine in engines], progress)
        for rank, engine in enumerate(engines):
            tokens = plan.tokens(index, rank, corpus.read_into)
            work = tokens, plan.lr_range(index, settings.lr), plan.round_seed(index, rank)
            engine.train_half(0, *work)
            receive(rank)
            engine.train_half(1, *work)
    merges = [engine.merger() for engine in engines]
    for due in engines[0].replica.slices():
        receive = _send(engines, due, merges, progress)
        for rank in range(workers):
            receive(rank)
    return Trained(engines[0].state(), len(lexicon.counts), settings.has_V, progress)


def _send(
    engines: list[ReplicatedEngine],
    due: Sequence[torch.Tensor],
    merges: list[list[Merge]],
    progress: Progress,
) -> Callable[[int], None]:
    """Make one exchange, and count its traffic. Calling the result with a rank applies it on that worker."""
    workers = len(engines)
    taken = [engine.replica.take(due) for engine in engines]
    merged = []
    for table, changes in enumerate(zip(*taken, strict=True)):
        parts = [change.split(rows_by_owner(change, workers)) for change in changes]
        owned = [
            merge_rows(Change.joined(received), merges[owner][table], workers, engines[owner].replica.threads)
            for owner, received in enumerate(zip(*parts, strict=True))
        ]
        merged.append(Change.joined(owned))

        rows_up = sum(
            len(change.labels) - len(parts[rank][rank].labels) for rank, change in enumerate(changes)
        )
        rows_sent = rows_up + len(merged[-1].labels) * (workers - 1)
        progress.rows_sent += rows_sent
        progress.bytes_sent += rows_sent * merged[-1].row_bytes
    return lambda rank: engines[rank].replica.descend(taken[rank], merged)
