"""The feed: Ray Data streams the tokens of each worker's rounds to it.

Ray Train's own split would deal rows out as they arrive, and start again from the first after a failure.
Here the plan decides, so a run can be repeated and resumed exactly.
"""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import ray

from w2v.cluster.data import Calls
from w2v.cluster.ray_internals import on_each_step, on_node
from w2v.corpus.encoded import EncodedCorpus
from w2v.io.arrays import READS_AT_ONCE
from w2v.training.engine import Worker
from w2v.training.plan import Plan, Span, gather, gathered_length

THREAD_TOKENS, MOST_TOKENS = 1 << 21, 1 << 23
"""Ray Data's blocks have the first number of tokens for each thread of a worker, and at most the second. Each
block costs about 8 ms of CPU time, but Ray holds a dozen at once, so a slow worker gets small ones."""


def feed(corpus: EncodedCorpus, plan: Plan, worker: Worker, first: int) -> Iterator[np.ndarray]:
    """Yield a worker's tokens for each round from `first` on, as one stream over all epochs."""
    rounds, rank = range(first, len(plan)), worker.rank
    if not rounds:
        return
    block_tokens = (
        min(worker.threads * THREAD_TOKENS, MOST_TOKENS) if worker.device.type == "cpu" else MOST_TOKENS
    )

    def read(rounds: range) -> Iterator[pa.Table]:
        spans = (span for index in rounds for span in plan.spans(index, rank))
        with ThreadPoolExecutor(READS_AT_ONCE, "w2v-read") as pool:
            for block_spans in _grouped(spans, block_tokens):
                yield pa.table({"tokens": gather(block_spans, corpus.read_into, pool.map)})

    # The one task reserves no CPU, so it can never wait for one that a worker holds.
    this_node = on_node(ray.get_runtime_context().get_node_id())
    dataset = Calls("Rounds", read, [rounds]).dataset(num_cpus=0, label_selector=this_node)
    # Ray Data holds rows back until it has this many bytes, so it passes each block on at once.
    dataset.context.target_max_block_size = 4 * block_tokens
    # Left alone, the scheduler reads gigabytes ahead in a long run, and spins on a core once it is held back.
    # That cost the first 60M tokens two thirds more CPU time, so it runs only while tokens are wanted.
    tokens_wanted = threading.Event()
    with on_each_step(dataset, tokens_wanted.wait):
        blocks: Iterable[Any] = dataset.iter_batches(
            batch_size=None, batch_format="pyarrow", prefetch_batches=0
        )
        chunks = (chunk.to_numpy() for block in blocks for chunk in block["tokens"].chunks)
        round_lengths = (gathered_length(plan.spans(index, rank)) for index in rounds)
        yield from _prefetched(recut(chunks, round_lengths), tokens_wanted)


def _grouped(spans: Iterable[Span], min_tokens: int) -> Iterator[list[Span]]:
    """Group consecutive spans. Each group but the last has at least `min_tokens` tokens."""
    group = []
    tokens = 0
    for start, end in spans:
        group.append((start, end))
        tokens += end - start
        if tokens >= min_tokens:
            yield group
            group = []
            tokens = 0
    if group:
        yield group


def recut(chunks: Iterator[np.ndarray], lengths: Iterable[int]) -> Iterator[np.ndarray]:
    """Yield the tokens of the chunks again, in arrays of these lengths."""
    chunk = np.zeros(0, np.int32)
    for length in lengths:
        tokens = np.empty(length, np.int32)
        filled = 0
        while filled < length:
            if not len(chunk):
                chunk = next(chunks)
            taken = min(len(chunk), length - filled)
            tokens[filled : filled + taken] = chunk[:taken]
            chunk = chunk[taken:]
            filled += taken
        yield tokens
    if len(chunk) or any(map(len, chunks)):  # reading to the end also lets Ray Data finish
        raise RuntimeError("The feed has more tokens than the plan")


def _prefetched(rounds: Iterator[np.ndarray], tokens_wanted: threading.Event) -> Iterator[np.ndarray]:
    """Fetch each round while the one before it trains. `tokens_wanted` is set during a fetch."""

    def fetch() -> np.ndarray | None:
        tokens_wanted.set()
        try:
            return next(rounds, None)
        finally:
            tokens_wanted.clear()

    try:
        with ThreadPoolExecutor(1, "w2v-feed") as thread:
            tokens = thread.submit(fetch).result()
            while tokens is not None:
                next_round = thread.submit(fetch)
                yield tokens
                tokens = next_round.result()
    finally:
        tokens_wanted.set()  # or the scheduler could not shut down
