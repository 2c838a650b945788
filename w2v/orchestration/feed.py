"""Ray Data streams each worker its rounds.

Ray Train's own split would deal rows out as they arrive, and start again from the first after a failure.
Here the plan decides, so a run can be repeated and resumed exactly.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import ray
from ray.data._internal.execution.execution_callback import ExecutionCallback

from w2v.corpus.encoded import EncodedCorpus
from w2v.orchestration.data import Calls
from w2v.training.plan import Plan, gather

BLOCK_TOKENS = 1 << 21
"""Short rounds are packed into blocks of about this size, which spreads the fixed cost of a block."""
BLOCKS_AHEAD = 2

_wanted = threading.Event()


class _OnDemand(ExecutionCallback):
    """Lets Ray Data's scheduler run only while a block is wanted.

    Left alone it reads far ahead, and once held back it spins, which takes a whole core from training.
    """

    def on_execution_step(self, executor: Any) -> None:
        _wanted.wait()


def feed(corpus: EncodedCorpus, plan: Plan, rank: int, first: int) -> Iterator[np.ndarray]:
    """A worker's tokens for each round from `first` on, as one stream over all epochs. One to a process."""

    def read(rounds: range) -> Iterator[pa.Table]:
        step = max(1, BLOCK_TOKENS // min(plan.tokens_a_round(plan.epochs - 1), plan.length))
        for start in range(0, len(rounds), step):
            rows = [gather(plan.spans(i, rank), corpus.read_into) for i in rounds[start : start + step]]
            offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
            tokens = np.concatenate(rows) if len(rows) > 1 else rows[0]
            yield pa.table({"tokens": pa.ListArray.from_arrays(offsets, tokens)})

    if first == len(plan):
        return
    # The one task reserves no CPU, so it can never wait for one that a worker holds.
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    dataset = Calls("Rounds", read, [range(first, len(plan))]).dataset(num_cpus=0, label_selector=here)
    dataset.context.target_max_block_size = 2 * BLOCK_TOKENS  # half a block's bytes, so none waits for more
    dataset.context.custom_execution_callback_classes = [_OnDemand]
    for block in _prefetched(
        iter(dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0))
    ):
        for row in block["tokens"]:
            yield row.values.to_numpy()


def _prefetched(blocks: Iterator[pa.Table]) -> Iterator[pa.Table]:
    def fetch() -> pa.Table | None:
        _wanted.set()
        try:
            return next(blocks, None)
        finally:
            _wanted.clear()

    try:
        with ThreadPoolExecutor(1, "w2v-feed") as thread:
            ahead = deque(thread.submit(fetch) for _ in range(BLOCKS_AHEAD))
            while (block := ahead.popleft().result()) is not None:
                ahead.append(thread.submit(fetch))
                yield block
    finally:
        _wanted.set()  # or the scheduler could not shut down
