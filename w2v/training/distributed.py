"""The fused engine on several workers. A worker's change to the tables is its sparse gradient for DDP.

A round begins by sending off the rows whose turn it is. They are exchanged in the background, and their
merged values take effect halfway through the round. With a whole round's delay the frequent rows, which each
round corrects in full, would be corrected twice.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import nn

from w2v.config.settings import Settings
from w2v.kernels.step import Tables
from w2v.nn.subwords import Composer
from w2v.parallel.background import Background, finish_queued_work
from w2v.parallel.change import Change
from w2v.parallel.exchange import Exchange, exchange_hook, from_gradient
from w2v.parallel.merge import Merge, Merger
from w2v.parallel.passes import Threads
from w2v.parallel.replica import Replica
from w2v.parallel.turns import Turns, turn_periods
from w2v.training.defaults import is_short_run
from w2v.training.engine import Worker
from w2v.training.fused import FusedEngine, step_spec
from w2v.training.lexicon import Lexicon
from w2v.training.plan import Round


def make_merger(
    settings: Settings, lexicon: Lexicon, tables: Tables, workers: int, threads: Threads
) -> Merger:
    """The merger for the changes of this many `workers`, one of which trains these `tables`."""
    spec, look_up = step_spec(settings, lexicon), None
    if composition := lexicon.composition:  # the curvature is that of the composed words
        W, V = tables
        composer = Composer(composition, np.ones(len(W), np.float32)).to(W.device)
        tables, look_up = (W[: len(lexicon.counts)], V), partial(composer.means, W)
    return Merger(settings.train.merge, spec, lexicon.counts, tables, workers, threads, look_up)


def table_periods(settings: Settings, lexicon: Lexicon, rounds: int, rows: Sequence[int]) -> list[np.ndarray]:
    """The rounds between each row's turns, for tables with these numbers of `rows`, in a run of `rounds`."""
    counts = lexicon.counts
    input_counts = lexicon.composition.totals(counts) if lexicon.composition else counts
    output_counts = lexicon.tree.totals(counts) if lexicon.tree else counts
    # While V's rows wait, the n-grams shift all words to make up for them. A short run never recovers.
    V_may_wait = not (lexicon.composition and is_short_run(settings, lexicon.corpus_counts))
    periods = []
    for size, row_counts, may_wait in zip(
        rows, (input_counts, output_counts), (True, V_may_wait), strict=False
    ):
        occurrences = np.pad(row_counts * int(settings.train.epochs), (0, size - len(row_counts)))
        periods.append(turn_periods(occurrences, rounds) if may_wait else np.ones(size, np.uint8))
    return periods


class ReplicatedEngine(FusedEngine):
    """The part of a worker that needs no network: its replica of the tables, and its rows' turns.

    `state` has the tables as all workers last agreed on them. `worker_state` has the tables that this worker
    trains, and each row's updates since its last exchange.
    """

    counts_updates = True
    calls_a_round = 2

    def __init__(self, settings: Settings, lexicon: Lexicon, worker: Worker, rounds: int) -> None:
        super().__init__(settings, lexicon, worker, rounds)
        threads = Threads(worker.threads if worker.device.type == "cpu" else 1)
        self.merger = make_merger(settings, lexicon, self.tables, worker.workers, threads)
        updates = self.step.updates[: len(self.tables)]
        self.replica = Replica(self.tables, updates, settings.train.wire, worker.workers, threads)
        periods = table_periods(settings, lexicon, rounds, [len(table) for table in self.tables])
        self.turns = [Turns(of_table, worker.workers, worker.device) for of_table in periods]

    def train_half(
        self, half: int, tokens: np.ndarray, lr_range: tuple[float, float], seed: int
    ) -> torch.Tensor:
        """Train on the first (0) or the second (1) half of a round. Returns what `train_round` does."""
        lrs = lr_range[0], sum(lr_range) / 2, lr_range[1]
        return self.step(np.array_split(tokens, 2)[half], (lrs[half], lrs[half + 1]), seed + half)

    def state(self) -> dict[str, torch.Tensor]:
        return {name: table.detach() for name, table in zip("WV", self.replica.parameters(), strict=False)}

    def worker_state(self) -> dict[str, torch.Tensor]:
        return super().state() | dict(zip(("W.updates", "V.updates"), self.replica.updates, strict=False))

    def restore(self, state: dict[str, torch.Tensor]) -> None:
        super().restore(state)
        for working, agreed in zip(self.tables, self.state().values(), strict=True):
            working.copy_(agreed)


class DistributedFusedEngine(ReplicatedEngine):
    """The fused engine of one of several workers, which exchanges its changes through DDP."""

    def __init__(self, settings: Settings, lexicon: Lexicon, worker: Worker, rounds: int) -> None:
        super().__init__(settings, lexicon, worker, rounds)
        self.exchange = Exchange({}, self.traffic, self.replica.threads)
        self._device, self._background = worker.device, Background(worker.device)
        # DDP runs its hook on the stream that it was built on. On the training stream it would have to queue.
        self.ddp = self._background.submit(lambda: nn.parallel.DistributedDataParallel(self.replica)).result()
        self.ddp.register_comm_hook(self.exchange, exchange_hook)
        self.restore(self.state())  # DDP has copied in the first worker's tables
        # An empty exchange compiles the row moves, and lets DDP settle its buckets, before the clock starts.
        self.send(next(self.replica.slices()), self.merger())()

    def train_round(
        self, tokens: np.ndarray, round_: Round, lr_range: tuple[float, float], seed: int
    ) -> torch.Tensor:
        receive = self.send([turns.due(round_.index) for turns in self.turns], self.merger())
        totals = self.train_half(0, tokens, lr_range, seed)
        receive()
        totals += self.train_half(1, tokens, lr_range, seed)
        if round_.done[1] == 1:  # after the last round, every row is merged
            merges = self.merger()
            for due in self.replica.slices():
                self.send(due, merges)()
        return totals

    def send(self, due: Sequence[torch.Tensor], merges: Sequence[Merge]) -> Callable[[], None]:
        """Start an exchange. Returns a function that waits for the merged rows, and applies them.

        For each table, `due` has the rows to send, and `merges` has the rule that combines them.
        """
        started = self._clock()
        seconds_before = self.traffic.seconds
        changes = self.replica.take(due)
        sending_seconds = self._clock() - started
        merged = self._background.submit(lambda: self._exchanged(changes, merges))

        def receive() -> None:
            started = self._clock()
            self.replica.descend(changes, merged.result())
            # Only the time that training waited counts, and not what the background thread added.
            self.traffic.seconds = seconds_before + sending_seconds + self._clock() - started

        return receive

    def _exchanged(self, changes: Sequence[Change], merges: Sequence[Merge]) -> list[Change]:
        tables = list(self.replica.parameters())
        for table, change, merge in zip(tables, changes, merges, strict=True):
            self.exchange.merges[id(table)] = merge
            self.exchange.labels[id(table)] = change.labels
        self.ddp(changes).backward()
        merged = []
        for table in tables:
            assert table.grad is not None
            merged.append(from_gradient(table.grad, self.exchange.labels.pop(id(table))))
        self.replica.zero_grad()
        return merged

    def _clock(self) -> float:
        """The time once this thread's GPU stream is idle. That also orders the two streams' use of memory."""
        finish_queued_work(self._device)
        return time.perf_counter()
