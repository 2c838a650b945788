"""Reads the columns of a log or an edge list, from files or from memory.

Each column has a role, such as user or weight. It is found by the name that the settings give for that
role, or else by the role's usual names.
"""

import re
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from w2v.config.groups import CorpusSettings
from w2v.corpus.sources.columns import Chooser, MissingColumn, alike_columns, choose_column, is_text, listed
from w2v.corpus.sources.delimited import find_table
from w2v.corpus.sources.edge_lists import edge_batches, edge_sample
from w2v.corpus.sources.files import CorpusFile, reading
from w2v.corpus.sources.json_rows import JsonReader
from w2v.corpus.sources.listing import Listing, find_files
from w2v.corpus.sources.memory import NAME, column_names
from w2v.corpus.sources.unused import SAMPLE_ROWS, Sample, refuse_unused_columns
from w2v.corpus.sources.values import is_missing
from w2v.errors import CorpusError

ROWS = 1 << 16
"""The number of rows in a batch."""
ROLES = {
    "events": {
        "user": "user(id)?",
        "item": "(item|product|movie)(id)?",
        "time": "(event)?(time|timestamp|date|datetime|ts)",
    },
    "graph": {
        "source": "(source|src|from)(node)?(id)?|(node|id)1",
        "target": "(target|dst|to)(node)?(id)?|(node|id)2",
        "weight": "weight",
    },
}
"""The roles of each kind of corpus, with a pattern for their usual names in lower case, unpunctuated."""
OPTIONAL_ROLES = ("time", "weight")
Columns = list[pa.Array]
"""A batch of rows, as an array for each role that is present, in the order of `ROLES`.

The time may take two: a date and a time of day."""


@dataclass(frozen=True)
class TableShard:
    """One file of a log or an edge list, or a whole one in memory."""

    settings: CorpusSettings
    format: str
    """The file's format, as `find_files` gives it. It is empty for a table in memory."""
    content: CorpusFile | pa.Table

    def __str__(self) -> str:
        return NAME if isinstance(self.content, pa.Table) else str(self.content)

    def batches(self) -> Iterator[Columns]:
        if isinstance(self.content, pa.Table):
            yield from (batch.columns for batch in self.content.to_batches(ROWS))
        else:
            with reading(self.content, self.settings):
                yield from self._read(self.content, self.choose)

    def sample(self) -> Sample:
        """The first values of all the columns of a file."""
        file = self.content
        assert isinstance(file, CorpusFile)
        if self.format == "csv" and self.settings.kind == "graph":
            with reading(file, self.settings):
                return edge_sample(file, self.settings, self.choose)
        used: list[str] = []
        unused: list[str] = []

        def choose_all(names: Sequence[str], where: str) -> list[str]:
            used[:] = self.choose(names, where)
            unused[:] = [name for name in dict.fromkeys(names) if name not in used]
            return used + unused

        try:
            with reading(file, self.settings):
                columns = next(self._read(file, choose_all, SAMPLE_ROWS), [])
        except CorpusError:  # the columns that are used have been read, so the fault lies in another
            return Sample({}, {})
        return _sample_of(dict(zip(used + unused, columns, strict=False)), used)

    def choose(self, names: Sequence[str], where: str) -> list[str]:
        """The name of each role's column, among `names`. `where` names the table in errors."""
        chosen = []
        for role, usual_names in ROLES[self.settings.kind].items():
            given = getattr(self.settings, role)
            if given == "none" and role in OPTIONAL_ROLES:
                continue
            usual = [name for name in names if re.fullmatch(usual_names, re.sub(r"[\W_]", "", name.lower()))]
            if given and alike_columns(given, names):
                chosen.append(choose_column(given, names, where))
            elif role == "time" and given and all(alike_columns(part, names) for part in given.split("+")):
                chosen += [choose_column(part, names, where) for part in given.split("+")]
            elif not given and len(usual) == 1:
                chosen.append(usual[0])
            elif given or usual or role not in OPTIONAL_ROLES:
                problem = f"no column {given!r}" if given else f"no one column that is plainly the {role}"
                hint = ". Join a date and a time of day with +." if role == "time" else ""
                raise MissingColumn(
                    f"{where} has {problem}. Set corpus.{role} to one of: {listed(names)}{hint}"
                )
        if len(set(chosen)) < len(chosen):
            raise CorpusError(f"One column of {where} is given two roles: {chosen}")
        return chosen

    def _read(self, file: CorpusFile, choose: Chooser, rows: int = ROWS) -> Iterator[Columns]:
        if self.format == "json":
            with file.open_text(self.settings.encoding) as text:
                for records in _JsonRecords(self, choose).rows(text, one_a_line=True):
                    if len(records):
                        yield records.flatten()
        elif self.format == "parquet":
            with file.open() as stream:
                source = pq.ParquetFile(stream, pre_buffer=False)
                names = choose(source.schema_arrow.names, str(file))
                for batch in source.iter_batches(rows, columns=names, use_threads=False):
                    yield [batch[name] for name in names]
        elif self.format == "arrow":
            with file.open() as stream, pa.ipc.open_stream(stream) as batches:
                names = choose(batches.schema.names, str(file))
                yield from ([batch[name] for name in names] for batch in batches)
        elif self.settings.kind == "graph":
            yield from edge_batches(file, self.settings, choose)
        else:
            yield from find_table(file, self.settings, choose).batches(rows)


class TableSource:
    """What logs and edge lists share: finding their files and columns. A subclass makes the lines."""

    def __init__(self, settings: CorpusSettings, in_memory: Any = None) -> None:
        self.settings = settings
        if in_memory is None:
            self.name = str(settings.path)
            self.listing = find_files(settings)
            self._shards = [TableShard(settings, self.listing.format, file) for file in self.listing.files]
        else:
            self.name = NAME
            self.listing = Listing()
            empty = TableShard(settings, "", pa.table({}))
            self._shards = [replace(empty, content=_as_table(in_memory, empty))]
        if not self._shards:
            raise CorpusError(f"{self.name} is empty.")
        next(self._shards[0].batches(), None)  # a wrong column is refused at once
        if in_memory is None and settings.reads_all:
            refuse_unused_columns(self._shards[0].sample(), settings, self._shards[0])

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the files. Rows in memory get a random one, so they are never found in a cache."""
        return self.listing.fingerprint() if self.listing.files else uuid.uuid4().hex


def as_keys(column: pa.Array, role: str, where: object) -> pa.Array:
    """A column of ids as text without surrounding spaces, and with null for each empty one.

    `role`, such as `user`, and `where` name the column and its table in error messages.
    """
    try:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if pa.types.is_floating(column.type):  # one missing id turns a column of whole numbers into floats
            column = pc.if_else(pc.is_nan(column), None, column).cast(pa.int64())
        keys = column.cast(pa.large_string())
    except pa.ArrowException:
        raise CorpusError(
            f"The {role} column of {where} holds {column.type}, not text or whole numbers."
        ) from None
    if is_text(column.type):
        keys = pc.ascii_trim_whitespace(keys)
        keys = pc.if_else(pc.equal(keys, ""), None, keys)
    return keys


class _JsonRecords(JsonReader):
    """Reads the columns of all the roles from a JSON file, as one array of structs."""

    def __init__(self, shard: TableShard, choose: Chooser) -> None:
        super().__init__(None, str(shard), reads_all=False)
        self._shard = shard
        self._choose = choose
        self._names: Sequence[str] = []

    def _choose_column(self, values: list[Any]) -> None:
        if values and not self._names:
            self._names = self._choose(list(_fields(values, self._shard)), self.where)

    def _converted(self, values: list[Any], before: int) -> pa.Array:
        fields = _fields(values, self._shard, self._names)
        return pa.StructArray.from_arrays(
            [_column(fields.get(name, [])) for name in self._names], self._names
        )


def _fields(rows: list[Any], shard: TableShard, names: Sequence[str] = ()) -> dict[str, list[Any]]:
    """Turn rows into columns by name. A row is a mapping, or a tuple in the order of the roles."""
    if all(isinstance(row, Mapping) for row in rows):
        names = names or list(dict.fromkeys(name for row in rows for name in row))
        return {name: [row.get(name) for row in rows] for name in names}
    roles = list(ROLES[shard.settings.kind])
    if not all(isinstance(row, list | tuple) for row in rows) or {*map(len, rows)} not in ({2}, {3}):
        raise CorpusError(
            f"Each row of {shard} must have named fields, or be ({', '.join(roles)}), the last optional."
        )
    columns = [list(column) for column in zip(*rows, strict=True)]
    return dict(zip(roles, columns, strict=False))


def _column(values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.ChunkedArray):
        return values
    try:
        return pa.array(values, from_pandas=True)
    except (
        pa.ArrowException,
        OverflowError,
    ):  # the column mixes numbers with texts, or a number is too large
        return pa.array([None if is_missing(value) else str(value) for value in values], pa.large_string())


def _as_table(rows: Any, shard: TableShard) -> pa.Table:
    """The columns that `shard` chooses, from a table, a dict of columns, or an iterable of rows."""
    if hasattr(rows, "with_format"):  # a HuggingFace dataset
        rows = pa.concat_tables(rows.with_format("arrow").iter(ROWS))
    names = list(rows) if isinstance(rows, dict) else column_names(rows)
    if names is None:
        if not isinstance(rows, Iterable):
            raise CorpusError(f"A log or an edge list is a path, a table or rows, not {type(rows).__name__}.")
        rows = _fields(rows.tolist() if hasattr(rows, "tolist") else list(rows), shard)
        names = list(rows)
    columns = {str(name): rows[name] for name in names}
    used = shard.choose(list(columns), NAME)
    refuse_unused_columns(_sample_of(columns, used), shard.settings, NAME)
    return pa.table({name: _column(columns[name]) for name in used})


def _sample_of(columns: Mapping[str, Any], used: list[str]) -> Sample:
    """The first values of these columns, of which those named in `used` have a role."""
    texts: dict[str, list[str]] = {name: [] for name in columns}
    for name, column in columns.items():
        if isinstance(column, pa.Array | pa.ChunkedArray):
            with suppress(pa.ArrowException):  # lists and structs hold no times or weights
                texts[name] = column[:SAMPLE_ROWS].drop_null().cast(pa.string()).to_pylist()
        elif isinstance(column, Iterable):
            texts[name] = [str(value) for value in islice(column, SAMPLE_ROWS) if not is_missing(value)]
    return Sample({name: texts.pop(name, []) for name in used}, texts)
