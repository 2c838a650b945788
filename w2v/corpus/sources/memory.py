"""A corpus that Python already holds, or makes as it is read: texts or token lists, alone or in a table."""

from __future__ import annotations

import itertools
import math
import numbers
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from w2v.corpus.sources.columns import BATCH_ROWS, check_type, choose_column, stream_column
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
        names = getattr(corpus, "column_names", getattr(corpus, "columns", None))
        if names is not None:
            labels = {str(name): name for name in names}
            corpus = corpus[labels[choose_column(column, list(labels), NAME)]]
        if hasattr(corpus, "iloc"):  # pandas
            corpus = corpus.to_numpy(object, na_value=None)
        if not isinstance(corpus, Iterable) or isinstance(corpus, bytes):
            raise CorpusError(
                f"A corpus is a path, or an iterable of texts or of token lists, not {type(corpus).__name__}."
            )
        if isinstance(corpus, list | tuple | np.ndarray | pa.Array | pa.ChunkedArray):
            size = max(LEAST_SHARD_ROWS, -(-len(corpus) // SHARDS))
            self._parts = [self._batches(corpus[at : at + size]) for at in range(0, len(corpus), size)]
        else:
            self._parts = [self._batches(corpus)]

    def shards(self) -> list[_Rows]:
        return list(map(_Rows, self._parts))

    def first_rows(self) -> list[Any]:
        """The first batch, which the shards still give."""
        first = list(itertools.islice(self._parts[0], 1)) if self._parts else []
        self._parts[:1] = [itertools.chain(first, part) for part in self._parts[:1]]
        return first[0].drop_null().to_pylist() if first else []

    def _batches(self, corpus: Any) -> Iterator[pa.Array]:
        if isinstance(corpus, pa.Array | pa.ChunkedArray):
            check_type(corpus.type, self._column or "text", NAME)
            for chunk in corpus.chunks if isinstance(corpus, pa.ChunkedArray) else [corpus]:
                yield from (chunk[at : at + BATCH_ROWS] for at in range(0, len(chunk), BATCH_ROWS))
            return
        rows = map(self._row, corpus)
        while batch := list(itertools.islice(rows, BATCH_ROWS)):
            yield as_arrow(batch)

    def _row(self, row: Any) -> str | list[Any] | None:
        """A text, or a copy of the tokens: a generator may go on to change the list that it gave."""
        if isinstance(row, str):
            return row
        if isinstance(row, list):
            return row.copy()
        if isinstance(row, Mapping):
            return self._row(row[choose_column(self._column, list(row), NAME)])
        if _missing(row):
            return None
        if not isinstance(row, Iterable) or isinstance(row, bytes):
            raise CorpusError(
                f"Each row of a corpus is a text or a list of tokens, and one is {row!r:.60}. "
                "Put the items of each sentence, basket or walk in a list of their own."
            )
        return row.tolist() if isinstance(row, np.ndarray) else list(row)


def as_arrow(rows: Sequence[str | list[Any] | None]) -> pa.Array:
    """Texts, or lists of strings and whole numbers, with None for an empty row."""
    kinds = {isinstance(row, str) for row in rows if row is not None}
    if len(kinds) > 1:
        raise CorpusError("The corpus mixes texts with lists of tokens. Give all its rows in one form.")
    try:
        if True in kinds:
            return pa.array(rows, pa.large_string())
        try:  # as they are, where all the tokens are strings or all are numbers
            array = pa.array(rows)
            check_type(array.type, "", "")
            return array
        except (pa.ArrowException, OverflowError, CorpusError):
            return pa.array([row and list(map(_key, row)) for row in rows], pa.list_(pa.string()))
    except UnicodeError as error:
        raise CorpusError(f"The corpus holds a broken character: {error}") from error


def _key(token: Any) -> str | None:
    if isinstance(token, str | numbers.Integral):
        return str(token)
    if _missing(token):
        return None
    if isinstance(token, float) and token.is_integer():  # one missing id turns a pandas column into floats
        return str(int(token))
    raise CorpusError(f"A token is a string or a whole number, not {type(token).__name__}: {token!r:.60}")


def _missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))
