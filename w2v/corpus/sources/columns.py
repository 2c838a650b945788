"""The protocols that every source follows, and the checks on a dataset's column of texts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import pyarrow as pa

from w2v.corpus.mappers import Mapper
from w2v.corpus.sources.cells import is_text, is_token_list
from w2v.corpus.sources.frames import frame_of
from w2v.corpus.sources.kinds import OTHER_KINDS, choose_column
from w2v.corpus.sources.listing import Listing
from w2v.corpus.tokens import Tokens
from w2v.errors import CorpusError
from w2v.io.folder import Folder

BATCH_ROWS = 256
"""The number of rows in a batch of texts or token lists, wherever a reader chooses it."""
SHARD_BYTES = 1 << 20, 1 << 26
"""The lower and upper bounds on a shard's target size. A file that cannot be divided may be larger."""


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


def checked_column(wanted: str | None, schema: pa.Schema, where: str) -> str:
    """The column name that `choose_column` picks, after checking that it holds texts or token lists."""
    frame = frame_of(schema.empty_table()) or []
    name = choose_column(wanted, [title for title, _ in frame], where)
    check_type(dict(frame)[name].type, name, where)
    return name


def column_of(table: pa.Table | pa.RecordBatch, name: str) -> Any:
    """The column that `checked_column` has named, which may be a nested field."""
    return dict(frame_of(table) or [])[name]


def check_type(kind: pa.DataType, column: str, where: str) -> None:
    """Refuse a column that holds neither texts nor lists of tokens."""
    if not (is_text(kind) or is_token_list(kind) or pa.types.is_null(kind)):
        raise CorpusError(
            f"Column {column!r} of {where} holds {kind}. corpus.column must hold text, "
            f"or lists of strings or whole numbers. {OTHER_KINDS}"
        )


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


def is_arrow_dataset(data: Any) -> bool:
    """Whether this is a HuggingFace dataset that gives its rows as they are stored, without a transform."""
    return hasattr(data, "with_format") and getattr(data, "format", {}).get("type") != "custom"


def stream_column(dataset: Any, column: str | None, where: str) -> Iterator[pa.Array]:
    """Batches of one column of a HuggingFace dataset."""
    for table in dataset.with_format("arrow").iter(BATCH_ROWS):
        yield from column_of(table, checked_column(column, table.schema, where)).chunks
