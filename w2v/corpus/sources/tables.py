"""The one reader of logs and edge lists. Whatever holds a table, it gives a head and batches of columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import pyarrow as pa

from w2v.config.groups import CorpusSettings
from w2v.corpus.sources.columns import is_arrow_dataset
from w2v.corpus.sources.delimited import DelimitedTable
from w2v.corpus.sources.files import CorpusFile
from w2v.corpus.sources.frames import Frame, as_array, fields_of, first_values, frame_of, with_nested
from w2v.corpus.sources.graph_formats import AdjacencyTable, MatrixMarketTable, networkx_edges
from w2v.corpus.sources.json_rows import json_records
from w2v.corpus.sources.kinds import KINDS, given_columns
from w2v.corpus.sources.memory import NAME
from w2v.corpus.sources.parquet import open_parquet
from w2v.corpus.sources.roles import SAMPLE_ROWS, Head
from w2v.errors import CorpusError

ROWS = 1 << 16
"""The number of rows in a batch, wherever a reader chooses it."""


class Table(Protocol):
    head: Head
    settings: CorpusSettings
    """The settings by which its columns are chosen."""

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        """Batches of rows, each as an array for each of these columns."""


def open_table(file: CorpusFile, format: str, settings: CorpusSettings) -> Table:
    """The table in a file, with any columns that its folders' names give, as in `date=2024-01-31/`."""
    table: Table
    if format == "csv":
        table = DelimitedTable(file, settings)
        table.refuse_doubtful_header()
    elif format == "json":
        table = _JsonTable(file, settings)
    elif format in ("parquet", "arrow"):
        table = _ArrowTable(file, format, settings)
    else:
        table = (MatrixMarketTable if format == "mtx" else AdjacencyTable)(file, settings)
    return _PartitionedTable(table, file.partition) if file.partition and table.head.columns else table


class MemoryTable:
    """A table, a dict of columns, an iterable of rows, or a NetworkX graph."""

    def __init__(self, data: Any, settings: CorpusSettings) -> None:
        self.settings = settings
        lists_nodes = hasattr(data, "is_directed")
        if settings.kind == "graph":
            data = networkx_edges(data, settings.directed)
        if is_arrow_dataset(data):
            data = pa.concat_tables(data.with_format("arrow").iter(ROWS))
        nested = _names_nested_field(settings)
        frame = None
        if isinstance(data, dict):
            frame = with_nested([(str(name), column) for name, column in data.items()], nested)
        elif not hasattr(data, "with_format"):  # a HuggingFace dataset with a transform gives dicts
            frame = frame_of(data, nested)
        if frame is not None:
            self._frame, head = frame, _head_of(frame, NAME)
        elif isinstance(data, Iterable):
            rows = data.tolist() if hasattr(data, "tolist") else list(data)
            self._frame, head = _of_rows(rows, settings, NAME)
        else:
            raise CorpusError(f"A log or an edge list is a path, a table or rows, not {type(data).__name__}.")
        self.head = replace(head, lists_nodes=lists_nodes)

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        columns = [as_array(self._frame[position][1]) for position in positions]
        if len(set(map(len, columns))) > 1:
            raise CorpusError(f"The columns of {NAME} have different lengths: {list(map(len, columns))}.")
        for batch in pa.table(columns, list(map(str, positions))).to_batches(ROWS):
            yield batch.columns


class _ArrowTable:
    """A Parquet file, or a file of a saved HuggingFace dataset."""

    def __init__(self, file: CorpusFile, format: str, settings: CorpusSettings) -> None:
        self._file, self._format, self.settings = file, format, settings
        top = next(self._read(file.whole, None, SAMPLE_ROWS), None)
        self.head = _head_of(
            [] if top is None else frame_of(top, _names_nested_field(settings)) or [], str(file)
        )

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        assert self.head.titles
        titles = [self.head.titles[position] for position in positions]
        for batch in self._read(self._file, titles, ROWS):
            columns = dict(frame_of(batch) or [])
            yield [columns[title] for title in titles]

    def _read(self, file: CorpusFile, titles: list[str] | None, size: int) -> Iterator[pa.RecordBatch]:
        with file.open() as stream:
            if self._format == "arrow":
                yield from pa.ipc.open_stream(stream)
            else:
                yield from open_parquet(stream).iter_batches(size, file.groups, titles, use_threads=False)


class _JsonTable:
    """JSON Lines or a JSON array, whose rows are objects or arrays. Its first block gives the columns."""

    def __init__(self, file: CorpusFile, settings: CorpusSettings) -> None:
        self._file, self.settings = file, settings
        _, self.head = _of_rows(next(self._blocks(file.whole), []), settings, str(file.whole))

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        for rows in self._blocks(self._file):
            if self.head.titles and not _names_nested_field(self.settings) and type(rows[0]) is dict:
                frame = fields_of(rows, [self.head.titles[position] for position in positions])
                yield [as_array(column) for _, column in frame]
                continue
            frame, head = _of_rows(rows, self.settings, str(self._file))
            columns = {head.name(position): column for position, (_, column) in enumerate(frame)}
            yield [
                as_array(columns.get(self.head.name(position), [None] * len(rows))) for position in positions
            ]

    def _blocks(self, file: CorpusFile) -> Iterator[list[Any]]:
        with file.open_text(self.settings) as text:
            yield from json_records(text)


class _PartitionedTable:
    """A table with a further column for each of its file's Hive partitions."""

    def __init__(self, table: Table, partition: tuple[tuple[str, str], ...]) -> None:
        self._table, self.settings, head = table, table.settings, table.head
        titles = head.titles or [""] * len(head.columns)
        # The file's own `timestamp` stays the one column that is plainly the time, beside a folder `date=`.
        given = given_columns(self.settings)
        found = [
            role for role in KINDS[self.settings.kind].roles if role.titled(titles) and not given[role.name]
        ]
        self._values = {
            key: value
            for key, value in partition
            if key not in titles and not any(role.titled([key]) for role in found)
        }
        columns = head.columns + [[value] for value in self._values.values()]
        self.head = replace(head, titles=[*titles, *self._values], columns=columns)

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        width, values = len(self._table.head.columns), list(self._values.values())
        stored = [position for position in positions if position < width] or [0]
        for batch in self._table.batches(stored):
            columns = dict(zip(stored, batch, strict=True))
            yield [
                columns[i] if i < width else pa.repeat(values[i - width], len(batch[0])) for i in positions
            ]


def _head_of(frame: Frame, where: str) -> Head:
    return Head(where, [title for title, _ in frame], [first_values(column) for _, column in frame])


def _names_nested_field(settings: CorpusSettings) -> bool:
    return any("." in name for name in given_columns(settings).values() if name)


def _of_rows(rows: list[Any], settings: CorpusSettings, where: str) -> tuple[Frame, Head]:
    """The columns of rows that are all mappings, or all tuples of one length."""
    if all(isinstance(row, Mapping) for row in rows):
        frame = with_nested(fields_of(rows), _names_nested_field(settings))
        return frame, _head_of(frame, where)
    roles = KINDS[settings.kind].roles
    if (
        not all(isinstance(row, Sequence) and not isinstance(row, str) for row in rows)
        or len({*map(len, rows)}) > 1
    ):
        order = ", ".join(role.name for role in roles)
        raise CorpusError(f"Each row of {where} must have named fields, or be ({order}), the last optional.")
    columns = list(map(list, zip(*rows, strict=True)))
    titles = list(getattr(rows[0], "_fields", ()))
    given = set(given_columns(settings).values())
    if given.intersection(titles) or any(role.titled(titles) for role in roles):
        frame = list(zip(titles, columns, strict=True))
        return frame, _head_of(frame, where)
    frame = [("", column) for column in columns]
    return frame, replace(_head_of(frame, where), titles=None, in_order=len(columns) <= len(roles))
