"""The protocols that every source follows, and the rules for choosing a dataset's column."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import pyarrow as pa

from w2v.corpus.mappers import Mapper
from w2v.corpus.sources.listing import Listing
from w2v.corpus.tokens import Tokens
from w2v.errors import CorpusError
from w2v.io.folder import Folder

BATCH_ROWS = 256
"""The number of rows in a batch of texts or token lists, wherever a reader chooses it."""
OTHER_KINDS = "For a log with one event a row, use corpus=events; for an edge list, corpus=graph."
"""The advice that ends an error about a corpus that may not be text at all."""
SHARD_BYTES = 1 << 20, 1 << 26
"""The lower and upper bounds on a shard's target size. A file that cannot be divided may be larger."""

Chooser = Callable[[Sequence[str], str], Sequence[str]]
"""A function that picks the columns to read. It gets their names, and the table's name for its errors."""


class MissingColumn(CorpusError):
    """A table lacks a column that is needed. A reader that looks for the header then tries the next line."""


class Shard(Protocol):
    """The share of a dataset that one task reads."""

    def rows(self) -> Iterator[pa.Array]:
        """Batches of the chosen column, which holds texts or lists of tokens."""


class Source(Protocol):
    """A dataset whose rows are texts or lists of tokens."""

    name: str
    listing: Listing

    @property
    def fingerprint(self) -> str:
        """A text that changes whenever the content does. It is part of the cache key.

        A corpus in memory gets a random one, and so is never found in the cache.
        """

    def shards(self) -> Sequence[Shard]: ...


class Lines(NamedTuple):
    """Some tokenized lines, which are either all trained on or all held out."""

    tokens: Tokens
    heldout: bool = False
    rows: int = 0
    """How many input rows produced these lines."""
    empty_rows: int = 0
    """How many more rows were read, and gave nothing."""


@runtime_checkable
class KeyShard(Protocol):
    """The share of a `MadeSource`'s sessions or walks that one task makes. They need no tokenizer."""

    def lines(self, heldout_share: float) -> Iterator[Lines]: ...


@runtime_checkable
class MadeSource(Protocol):
    """A log or an edge list. Its lines are not read but made: sessions from events, or walks from edges."""

    name: str
    listing: Listing

    @property
    def fingerprint(self) -> str: ...

    def prepare(
        self, scratch: Folder, mapper: Mapper, seed: int, warn: Callable[[str], None]
    ) -> Sequence[KeyShard]:
        """Read the rows into `scratch`, and return the shards that make the lines from there.

        `mapper` runs the tasks that read, `seed` seeds a graph's random walks, and `warn` is called with a
        message about any suspicious input.
        """


def shard_bytes(total: int) -> int:
    """The target size in bytes of each shard of a dataset of `total` bytes."""
    least, most = SHARD_BYTES
    return min(max(total // 8, least), most)


def alike_columns(name: str, present: Iterable[str]) -> list[str]:
    """The columns that have this name, apart from letter case and surrounding spaces."""
    return [column for column in present if column.strip().casefold() == name.strip().casefold()]


def choose_column(wanted: str | None, present: Sequence[str], where: str) -> str:
    """The name of the column to read: the one wanted, or else the only one, or else `text`.

    Letter case and surrounding spaces count only where two names differ in nothing else. Throughout this
    module, `where` names the dataset in error messages.
    """
    if wanted is None and len(present) == 1:
        return present[0]
    name = wanted or "text"
    matches = [column for column in present if column == name] or alike_columns(name, present)
    if len(matches) > 1:
        raise CorpusError(f"{where} has {len(matches)} columns named {name!r}. Rename all but one.")
    if not matches:
        raise MissingColumn(
            f"{where} has no column {name!r}. Set corpus.column to one of: {listed(present)}. {OTHER_KINDS}"
        )
    return matches[0]


def listed(columns: Sequence[str]) -> str:
    """The names of some columns, shortened for a message."""
    return ", ".join(repr(column[:60]) for column in columns[:30])


def checked_column(wanted: str | None, schema: pa.Schema, where: str) -> str:
    """The column name that `choose_column` picks, after checking that it holds texts or token lists."""
    name = choose_column(wanted, schema.names, where)
    check_type(schema.field(name).type, name, where)
    return name


def check_type(kind: pa.DataType, column: str, where: str) -> None:
    """Refuse a column that holds neither texts nor lists of tokens."""
    if not (is_text(kind) or is_token_list(kind) or pa.types.is_null(kind)):
        raise CorpusError(
            f"Column {column!r} of {where} holds {kind}. corpus.column must hold text, "
            f"or lists of strings or whole numbers. {OTHER_KINDS}"
        )


def is_text(kind: pa.DataType) -> bool:
    """Whether this is any of Arrow's types of string."""
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_token_list(kind: pa.DataType) -> bool:
    """Whether this is a type of list whose items are strings or whole numbers."""
    if not (pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)):
        return False
    token = kind.value_type
    return is_text(token) or pa.types.is_integer(token) or pa.types.is_null(token)


def batched(arrays: Iterable[pa.Array]) -> Iterator[pa.Array]:
    """The same rows, cut after every `BATCH_ROWS` of them. Arrays are never joined, so some are shorter."""
    count = 0
    for rows in arrays:
        while len(rows):
            room = BATCH_ROWS - count % BATCH_ROWS
            batch = rows[:room]
            rows = rows[room:]
            count += len(batch)
            yield batch


def stream_column(dataset: Any, column: str | None, where: str) -> Iterator[pa.Array]:
    """Batches of one column of a HuggingFace dataset."""
    for table in dataset.with_format("arrow").iter(BATCH_ROWS):
        yield from table[checked_column(column, table.schema, where)].chunks
