"""What the corpus stages ask of a dataset, wherever it lives."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import pyarrow as pa

from w2v.corpus.mappers import Mapper
from w2v.corpus.tokens import Tokens
from w2v.errors import CorpusError
from w2v.io.folder import Folder

BATCH_ROWS = 256
OTHER_KINDS = "For a log with one event a row, use corpus=events; for an edge list, corpus=graph."
SHARD_BYTES = 1 << 20, 1 << 26
"""The least and the most that one task is given."""


Chooser = Callable[[Sequence[str], str], Sequence[str]]
"""From a table's column names, and where it is, to those to read."""


class MissingColumn(CorpusError):
    pass


class Shard(Protocol):
    """The share of a dataset that one task reads."""

    def rows(self) -> Iterator[pa.Array]:
        """Batches of the chosen column."""


class Source(Protocol):
    name: str

    @property
    def fingerprint(self) -> str:
        """Changes whenever the content does."""

    def shards(self) -> Sequence[Shard]: ...


class Lines(NamedTuple):
    tokens: Tokens
    heldout: bool = False
    rows: int = 0
    """Of the source, that these stand for."""


@runtime_checkable
class KeyShard(Protocol):
    """A share of sequences that are made, not read."""

    def lines(self) -> Iterator[Lines]: ...


@runtime_checkable
class MadeSource(Protocol):
    """Its rows are events or edges, from which a stage of its own makes sequences."""

    name: str

    @property
    def fingerprint(self) -> str: ...

    def prepare(
        self, scratch: Folder, mapper: Mapper, seed: int, warn: Callable[[str], None]
    ) -> Sequence[KeyShard]: ...


def shard_bytes(total: int) -> int:
    """How much of a dataset of `total` bytes one task is given, where its files allow."""
    return min(max(total // 8, SHARD_BYTES[0]), SHARD_BYTES[1])


def choose_splits(wanted: str, present: Sequence[str], where: str) -> list[str]:
    names = [name.strip() for name in wanted.split("+")]
    if not set(names) <= set(present) or len(set(names)) < len(names):
        raise CorpusError(
            f"{where} has the splits {list(present)}, so corpus.split={wanted} cannot be read. Name one, or "
            "join several with +. Slices such as train[:10%] are not read."
        )
    return names


def alike_columns(name: str, present: Iterable[str]) -> list[str]:
    return [column for column in present if column.strip().casefold() == name.strip().casefold()]


def choose_column(wanted: str | None, present: Sequence[str], where: str) -> str:
    """Letter case and surrounding spaces count only where two names differ in nothing else."""
    if wanted is None and len(present) == 1:
        return present[0]
    name = wanted or "text"
    found = [column for column in present if column == name] or alike_columns(name, present)
    if len(found) > 1:
        raise CorpusError(f"{where} has {len(found)} columns named {name!r}. Rename all but one.")
    if not found:
        raise missing_column(name, present, where)
    return found[0]


def missing_column(name: str, present: Sequence[str], where: str) -> CorpusError:
    shown = ", ".join(repr(column[:60]) for column in present[:30])
    return MissingColumn(
        f"{where} has no column {name!r}. Set corpus.column to one of: {shown}. {OTHER_KINDS}"
    )


def checked_column(wanted: str | None, schema: pa.Schema, where: str) -> str:
    name = choose_column(wanted, schema.names, where)
    check_type(schema.field(name).type, name, where)
    return name


def check_type(kind: pa.DataType, column: str, where: str) -> None:
    if not (is_text(kind) or is_token_list(kind) or pa.types.is_null(kind)):
        raise CorpusError(
            f"Column {column!r} of {where} holds {kind}. corpus.column must hold text, "
            f"or lists of strings or whole numbers. {OTHER_KINDS}"
        )


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_token_list(kind: pa.DataType) -> bool:
    if not (pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)):
        return False
    token = kind.value_type
    return is_text(token) or pa.types.is_integer(token) or pa.types.is_null(token)


def batched(arrays: Iterable[pa.Array]) -> Iterator[pa.Array]:
    """The same rows, cut after every `BATCH_ROWS` of them."""
    count = 0
    for rows in arrays:
        while len(rows):
            room = BATCH_ROWS - count % BATCH_ROWS
            batch, rows = rows[:room], rows[room:]
            count += len(batch)
            yield batch


def stream_column(dataset: Any, column: str | None, where: str) -> Iterator[pa.Array]:
    """One column of a streaming dataset."""
    for table in dataset.with_format("arrow").iter(BATCH_ROWS):
        yield from table[checked_column(column, table.schema, where)].chunks
