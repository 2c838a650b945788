"""Many workers in one process, one after another, through the real plan, kernel, turns and merge."""

from collections.abc import Callable, Sequence

import torch

from w2v.config.settings import Settings
from w2v.parallel.exchange import Merge, merge_owned, merged_gradient
from w2v.parallel.replica import Change
from w2v.training.corpus import Corpus
from w2v.training.distributed import ReplicatedEngine
from w2v.training.engine import Worker
from w2v.training.fit import Trained
from w2v.training.job import prepare
from w2v.training.lexicon import Lexicon
from w2v.training.progress import Progress

LABEL_BYTES = 8
"""What travels beside each row's values: its number, and its updates or its scale."""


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
        parts = [_split_by_owner(change, workers) for change in changes]
        owned = []
        for owner, received in enumerate(zip(*parts, strict=True)):
            rows, values, updates = map(torch.cat, zip(*received, strict=True))
            owned.append(merge_owned(rows, values, updates, merges[owner][table]))
        labels, values = map(torch.cat, zip(*owned, strict=True))
        merged.append(merged_gradient(labels, values, engines[0].tables[table].shape))

        rows_up = sum(int((change.rows % workers != rank).sum()) for rank, change in enumerate(changes))
        rows_down = len(labels) * (workers - 1)
        row_bytes_up = LABEL_BYTES + values.shape[1] * changes[0].values.element_size()
        row_bytes_down = LABEL_BYTES + values.shape[1] * values.element_size()
        progress.rows_sent += rows_up + rows_down
        progress.bytes_sent += rows_up * row_bytes_up + rows_down * row_bytes_down
    return lambda rank: engines[rank].replica.descend(taken[rank], merged)


def _split_by_owner(change: Change, workers: int) -> list[Change]:
    """The part of a worker's change that goes to each owner. Its rows are in the owners' order already."""
    sizes = (change.rows % workers).bincount(minlength=workers).tolist()
    columns = [column.split(sizes) for column in change]
    return [Change(*part) for part in zip(*columns, strict=True)]
