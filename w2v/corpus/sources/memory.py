"""A corpus that Python already holds, or makes as it is read: texts or token lists, alone or in a table."""

import itertools
import math
import numbers
import os
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from w2v.corpus.sources.columns import BATCH_ROWS, batched, check_type, is_arrow_dataset, stream_column
from w2v.corpus.sources.frames import flattened, frame_of
from w2v.corpus.sources.kinds import choose_column
from w2v.corpus.sources.listing import Listing
from w2v.corpus.sources.values import as_arrow, as_row, is_missing
from w2v.errors import CorpusError

NAME = "the corpus in memory"
SHARDS = 8
"""The most shards into which a list or an array is divided. Any other iterable is one shard."""
LEAST_SHARD_ROWS = 512


@dataclass(frozen=True)
class _MemoryShard:
    batches: Iterable[pa.Array]

    def rows(self) -> Iterator[pa.Array]:
        return iter(self.batches)


class MemorySource:
    """An iterable, a table or a HuggingFace dataset that a caller gave."""

    name = NAME
    listing = Listing()

    def __init__(self, corpus: Any, column: str | None = None, read_twice: bool = False) -> None:
        """Only with `read_twice` are the rows kept, so that `shards` can be called again."""
        self._read_twice = read_twice
        self.fingerprint = uuid.uuid4().hex  # reading the content to hash it would use up a generator
        self._column = column
        if isinstance(corpus, Mapping):
            raise CorpusError(f"The corpus is a mapping. Pass one of its values: {list(corpus)[:10]}")
        if is_arrow_dataset(corpus):
            self._shard_batches = [stream_column(corpus, column, NAME)]
            return
        self._is_nested = "." in str(column)
        # A HuggingFace dataset with a transform is read row by row, as the dicts that it gives.
        frame = None if hasattr(corpus, "with_format") else frame_of(corpus, self._is_nested)
        if frame is not None:
            corpus = self._chosen(frame)
        if hasattr(corpus, "iloc"):  # a pandas Series
            corpus = corpus.to_numpy(object, na_value=None)
        if not isinstance(corpus, Iterable) or isinstance(corpus, bytes):
            raise CorpusError(
                f"A corpus is a path, or an iterable of texts or of token lists, not {type(corpus).__name__}."
            )
        if isinstance(corpus, list | tuple | np.ndarray | pa.Array | pa.ChunkedArray):
            size = max(LEAST_SHARD_ROWS, math.ceil(len(corpus) / SHARDS))
            starts = range(0, len(corpus), size)
            self._shard_batches = [self._batches(corpus[start : start + size], start) for start in starts]
        else:
            self._shard_batches = [self._batches(corpus)]

    def shards(self) -> list[_MemoryShard]:
        if not self._read_twice:
            return list(map(_MemoryShard, self._shard_batches))
        kept = list(map(list, self._shard_batches))
        self._shard_batches = list(map(iter, kept))
        return list(map(_MemoryShard, kept))

    def first_rows(self) -> list[Any]:
        """The rows of the first batch, without missing ones. A later call of `shards` still gives them."""
        if not self._shard_batches:
            return []
        batches = self._shard_batches[0]
        first = next(batches, None)
        if first is None:
            return []
        self._shard_batches[0] = itertools.chain([first], batches)
        return first.drop_null().to_pylist()

    def _chosen(self, columns: Collection[tuple[Any, Any]]) -> Any:
        """The chosen one of a table's named columns, or of a row's fields. Names need not be strings."""
        titles = [str(name) for name, _ in columns]
        return list(columns)[titles.index(choose_column(self._column, titles, NAME))][1]

    def _batches(self, corpus: Any, before: int = 0) -> Iterator[pa.Array]:
        """The rows as Arrow arrays. `before` counts the rows of earlier shards, for error messages."""
        if isinstance(corpus, pa.Array | pa.ChunkedArray):
            check_type(corpus.type, self._column or "text", NAME)
            yield from batched(corpus.chunks if isinstance(corpus, pa.ChunkedArray) else [corpus])
            return
        rows = map(self._row, corpus)
        while batch := list(itertools.islice(rows, BATCH_ROWS)):
            # Among texts, a number is a text such as 1984. But numbers alone are one list that lacks a row.
            if not before and not any(isinstance(row, str | list) for row in batch) and any(batch):
                raise _no_row(next(filter(None, batch)))
            yield as_arrow([row if isinstance(row, str) else as_row(row) for row in batch], NAME, before)
            before += len(batch)

    def _row(self, row: Any) -> Any:
        """A text, a number, or a copy of the tokens, since a generator may change the list that it gave."""
        if isinstance(row, str):
            return row
        if isinstance(row, list):
            return list(row)
        if isinstance(row, Mapping):
            return self._row(self._chosen((flattened(row) if self._is_nested else row).items()))
        if is_missing(row):
            return None
        if isinstance(row, os.PathLike):
            return os.fspath(row)
        if isinstance(row, numbers.Real):
            return row
        if not isinstance(row, Iterable) or isinstance(row, bytes):
            raise _no_row(row)
        return row.tolist() if isinstance(row, np.ndarray) else list(row)


def _no_row(value: Any) -> CorpusError:
    return CorpusError(
        f"Each row of a corpus is a text or a list of tokens, and one is {value!r:.60}. "
        "Put the items of each sentence, basket or walk in a list of their own."
    )
