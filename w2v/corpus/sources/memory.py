"""A corpus that Python already holds, or makes as it is read: texts or token lists, alone or in a table."""

import itertools
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from w2v.corpus.sources.columns import BATCH_ROWS, batched, check_type, choose_column, stream_column
from w2v.corpus.sources.values import Row, as_arrow, is_missing
from w2v.errors import CorpusError

NAME = "the corpus in memory"
SHARDS, LEAST_SHARD_ROWS = 8, 512


@dataclass(frozen=True)
class _Rows:
    batches: Iterable[pa.Array]

    def rows(self) -> Iterator[pa.Array]:
        return iter(self.batches)


class MemorySource:
    """Its shards can be read once."""

    name = NAME

    def __init__(self, corpus: Any, column: str | None = None) -> None:
        self.fingerprint = uuid.uuid4().hex  # reading the content to hash it would use up a generator
        self._column = column
        if isinstance(corpus, Mapping):
            raise CorpusError(f"The corpus is a mapping. Pass one of its values: {list(corpus)[:10]}")
        if hasattr(corpus, "with_format"):  # a HuggingFace dataset
            self._parts = [stream_column(corpus, column, NAME)]
            return
        if (names := getattr(corpus, "column_names", getattr(corpus, "columns", None))) is not None:
            corpus = self._chosen(corpus, names)
        if hasattr(corpus, "iloc"):  # pandas
            corpus = corpus.to_numpy(object, na_value=None)
        if not isinstance(corpus, Iterable) or isinstance(corpus, bytes):
            raise CorpusError(
                f"A corpus is a path, or an iterable of texts or of token lists, not {type(corpus).__name__}."
            )
        if isinstance(corpus, list | tuple | np.ndarray | pa.Array | pa.ChunkedArray):
            size = max(LEAST_SHARD_ROWS, -(-len(corpus) // SHARDS))
            self._parts = [self._batches(corpus[at : at + size], at) for at in range(0, len(corpus), size)]
        else:
            self._parts = [self._batches(corpus)]

    def shards(self) -> list[_Rows]:
        return list(map(_Rows, self._parts))

    def first_rows(self) -> list[Any]:
        """The first batch, which the shards still give."""
        first = list(itertools.islice(self._parts[0], 1)) if self._parts else []
        self._parts[:1] = [itertools.chain(first, part) for part in self._parts[:1]]
        return first[0].drop_null().to_pylist() if first else []

    def _chosen(self, table: Any, names: Any) -> Any:
        """The column of a table, or the value of a row. Names need not be strings."""
        labels = list(map(str, names))
        return table[names[labels.index(choose_column(self._column, labels, NAME))]]

    def _batches(self, corpus: Any, before: int = 0) -> Iterator[pa.Array]:
        if isinstance(corpus, pa.Array | pa.ChunkedArray):
            check_type(corpus.type, self._column or "text", NAME)
            yield from batched(corpus.chunks if isinstance(corpus, pa.ChunkedArray) else [corpus])
            return
        rows = map(self._row, corpus)
        while batch := list(itertools.islice(rows, BATCH_ROWS)):
            yield as_arrow(batch, NAME, before)
            before += len(batch)

    def _row(self, row: Any) -> Row:
        """A text, or a copy of the tokens: a generator may go on to change the list that it gave."""
        if isinstance(row, str):
            return row
        if isinstance(row, list):
            return list(row)
        if isinstance(row, Mapping):
            return self._row(self._chosen(row, list(row)))
        if is_missing(row):
            return None
        if not isinstance(row, Iterable) or isinstance(row, bytes):
            raise CorpusError(
                f"Each row of a corpus is a text or a list of tokens, and one is {row!r:.60}. "
                "Put the items of each sentence, basket or walk in a list of their own."
            )
        return row.tolist() if isinstance(row, np.ndarray) else list(row)
