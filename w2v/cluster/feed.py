"""Ray Data streams each worker its rounds.

Ray Train's own split would deal rows out as they arrive, and start again from the first after a failure.
Here the plan decides, so a run can be repeated and resumed exactly.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import ray

from w2v.cluster.data import Calls
from w2v.cluster.ray_internals import on_node, pace, tokens_wanted
from w2v.corpus.encoded import EncodedCorpus
from w2v.training.plan import Plan, Span, gather, gathered_length

BLOCK_TOKENS, GPU_BLOCK_TOKENS = 1 << 20, 1 << 23
"""Whatever a round's length. Each block has a fixed cost, but Ray holds a dozen, and fresh memory is slow."""


def feed(corpus: EncodedCorpus, plan: Plan, rank: int, first: int, on_gpu: bool) -> Iterator[np.ndarray]:
    """A worker's tokens for each round from `first` on, as one stream over all epochs. One to a process."""
    size, rounds = GPU_BLOCK_TOKENS if on_gpu else BLOCK_TOKENS, range(first, len(plan))

    def read(rounds: range) -> Iterator[pa.Table]:
        for spans in _packed((span for index in rounds for span in plan.spans(index, rank)), size):
            yield pa.table({"tokens": gather(spans, corpus.read_into)})

    if not rounds:
        return
    # The one task reserves no CPU, so it can never wait for one that a worker holds.
    here = on_node(ray.get_runtime_context().get_node_id())
    dataset = Calls("Rounds", read, [rounds]).dataset(num_cpus=0, label_selector=here)
    dataset.context.target_max_block_size = 4 * size  # in bytes, so no block waits for more
    # Left alone the scheduler reads far ahead, and once held back it spins, which takes a core from training.
    pace(dataset)
    blocks: Iterable[Any] = dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
    pieces = (chunk.to_numpy() for block in blocks for chunk in block["tokens"].chunks)
    yield from _prefetched(recut(pieces, (gathered_length(plan.spans(index, rank)) for index in rounds)))


def _packed(spans: Iterable[Span], size: int) -> Iterator[list[Span]]:
    """Runs of spans with at least `size` tokens, but for the last."""
    run, length = [], 0
    for start, end in spans:
        run.append((start, end))
        length += end - start
        if length >= size:
            yield run
            run, length = [], 0
    if run:
        yield run


def recut(pieces: Iterator[np.ndarray], lengths: Iterable[int]) -> Iterator[np.ndarray]:
    """The same tokens, in arrays of these lengths."""
    piece = np.zeros(0, np.int32)
    for length in lengths:
        tokens = rest = np.empty(length, np.int32)
        while len(rest):
            piece = piece if len(piece) else next(pieces)
            taken = min(len(piece), len(rest))
            rest[:taken] = piece[:taken]
            piece, rest = piece[taken:], rest[taken:]
        yield tokens
    if len(piece) or any(map(len, pieces)):  # reading to the end also lets Ray Data finish
        raise RuntimeError("The feed has more tokens than the plan")


def _prefetched(rounds: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Fetches a round while the one before it trains."""

    def fetch() -> np.ndarray | None:
        tokens_wanted.set()
        try:
            return next(rounds, None)
        finally:
            tokens_wanted.clear()

    try:
        with ThreadPoolExecutor(1, "w2v-feed") as thread:
            ahead = thread.submit(fetch)
            while (tokens := ahead.result()) is not None:
                ahead = thread.submit(fetch)
                yield tokens
    finally:
        tokens_wanted.set()  # or the scheduler could not shut down
