"""Turns texts into vectors: each text is the sum of its words' pooled rows, scaled to length 1."""

import os
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any

import numpy as np

from w2v.vectors.bags import UNKNOWN, BagMaker, Bags, Text, in_batches
from w2v.vectors.keys import Keys
from w2v.vectors.pooling import Pooling
from w2v.vectors.strategies import unit

MOST_THREADS = 4
"""Past this, the threads mostly wait for Python's lock."""
LONGEST_UNSEEN = 100
"""A longer token, such as a pasted address or hash, is not composed from n-grams."""


class Encoder:
    """One pooling of one table, with its tokenizer. A word's row is worked out when it is first needed."""

    def __init__(self, keys: Keys, pooling: Pooling, has_subwords: bool) -> None:
        self._bags = BagMaker(keys)
        self._pooling = pooling
        self._has_subwords = has_subwords
        self._threads = (
            1 if keys.tokenizer.name in ("korean", "huggingface") else min(MOST_THREADS, os.cpu_count() or 1)
        )
        self._table = np.empty((len(keys.words), pooling.dim), np.float32)
        self._is_filled = np.zeros(len(keys.words), bool)

    def encode(self, texts: Iterable[Any]) -> np.ndarray:
        """The vectors of all the texts, [texts, dim]."""
        vectors = bytearray()  # it grows in place, where joining the batches would hold them twice
        for batch in self.batches(texts, stacklevel=5):
            vectors += batch.data
        return np.frombuffer(vectors, np.float32).reshape(-1, self._pooling.dim)

    def batches(self, texts: Iterable[Any], stacklevel: int = 2) -> Iterator[np.ndarray]:
        """The vectors, a batch at a time. At the end, one warning counts the texts that gave zeros."""
        total = zeros = 0
        for vectors in self._in_order(in_batches(texts)):
            total += len(vectors)
            zeros += len(vectors) - int(vectors.any(axis=1).sum())
            yield vectors
        if zeros:
            message = f"{zeros:,} of {total:,} texts have no known word, so their vectors are zero."
            warnings.warn(message, stacklevel=stacklevel)

    def of_bags(self, bags: Bags) -> np.ndarray:
        """The vectors of texts that are already cut."""
        is_known = bags.rows != UNKNOWN
        new_rows = bags.rows[is_known & ~self._is_filled[bags.rows]]
        if len(new_rows):
            self._table[new_rows] = self._pooling.of_known(new_rows)
            self._is_filled[new_rows] = True
        rows = self._table[bags.rows]
        rows[~is_known] = 0
        if self._has_subwords:
            unseen = [
                place for place in np.flatnonzero(~is_known) if len(bags.tokens[place]) <= LONGEST_UNSEEN
            ]
            if unseen:
                rows[unseen] = self._pooling.of_unseen([bags.tokens[place] for place in unseen])
        return unit(bags.counts @ rows)

    def _of_batch(self, batch: list[Text]) -> np.ndarray:
        return self.of_bags(self._bags(batch))

    def _in_order(self, batches: Iterator[list[Text]]) -> Iterator[np.ndarray]:
        """Encode a few batches at once. The stream itself is read only by the caller's thread."""
        first = list(islice(batches, 2))
        if len(first) < 2 or self._threads == 1:
            yield from map(self._of_batch, chain(first, batches))
            return
        self._pooling.of_known(np.zeros(1, np.intp))  # fits the pooling once, and not in each thread
        with ThreadPoolExecutor(self._threads, "w2v-encode") as pool:
            running: deque[Future[np.ndarray]] = deque()
            for batch in chain(first, batches):
                running.append(pool.submit(self._of_batch, batch))
                if len(running) > self._threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
