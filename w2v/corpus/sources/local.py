"""A corpus of texts in files on a disk, and the reader that each format gets."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from w2v.config.groups import CorpusSettings
from w2v.corpus.sources.columns import checked_column, column_of
from w2v.corpus.sources.delimited import DelimitedTable
from w2v.corpus.sources.files import CorpusFile, reading
from w2v.corpus.sources.header import read_start
from w2v.corpus.sources.json_rows import JsonReader
from w2v.corpus.sources.kinds import choose
from w2v.corpus.sources.listing import find_files
from w2v.corpus.sources.parquet import parquet_rows
from w2v.corpus.sources.roles import MissingColumn
from w2v.corpus.sources.shares import Share, share_out
from w2v.corpus.sources.values import Row
from w2v.errors import CorpusError

_SEQUENCE_TITLES = (None, "items", "history", "sequence")
"""The columns in which a file of histories or sequences is looked for. None is `text`, or the only one."""
_ARTICLE_TAG = r'^(<doc id="[^"]*".*>|</doc>)\s*$'
"""The lines with which WikiExtractor encloses an article."""


@dataclass(frozen=True)
class FileShard:
    """The texts of one task's share of the files."""

    share: Share

    def rows(self) -> Iterator[pa.Array]:
        for file in self.share.files:
            with reading(file, self.share.settings):
                yield from self._read(file, self.share.format, self.share.settings)

    @staticmethod
    def _read(file: CorpusFile, format: str, settings: CorpusSettings) -> Iterator[pa.Array]:
        column = settings.column
        if format == "csv":
            table, position = _table_of_texts(file, settings)
            yield from (texts for (texts,) in table.batches([position]))
        elif format == "parquet":
            with file.open() as stream:
                yield from parquet_rows(stream, file.groups, column, str(file))
        elif format == "arrow":
            with file.open() as stream, pa.ipc.open_stream(stream) as batches:
                name = checked_column(column, batches.schema, str(file))
                yield from (column_of(batch, name) for batch in batches)
        elif format == "json":
            reader = JsonReader(column, str(file), bool(file.span and column), settings.reads_all)
            with file.open_text(settings) as text:
                yield from reader.rows(
                    text, one_a_line=bool(file.span) or file.ending in (".jsonl", ".ndjson")
                )
        else:
            yield from _lines(file, settings)


class LocalSource:
    """Texts or lists of tokens in files, or the demo corpus."""

    def __init__(self, settings: CorpusSettings) -> None:
        self.settings = settings
        self.name = "State of the Union addresses" if settings.source == "demo" else str(settings.path)
        self.listing = find_files(settings)
        # A stopped run finds its corpus in the cache, however it would be read now.
        if not settings.reads_all:
            return
        if self.listing.format == "text" and settings.column not in (None, "text"):
            raise CorpusError(
                f"{self.name} is read as plain text, which has no corpus.column={settings.column}."
            )
        for file in self.listing.files:
            with reading(file, settings):
                self._check_start(file, is_first=file is self.listing.files[0])

    @cached_property
    def fingerprint(self) -> str:
        return self.listing.fingerprint()

    def shards(self) -> list[FileShard]:
        return list(map(FileShard, share_out(self.listing, self.settings)))

    def _check_start(self, file: CorpusFile, is_first: bool) -> None:
        """Refuse a wrong column or encoding at once, as far as the start of the file shows it."""
        format = self.listing.format
        if format == "parquet":
            with file.open() as stream:
                name = checked_column(self.settings.column, pq.read_schema(stream), str(file))
            self.listing = replace(self.listing, columns=f"text {name[:60]!r}")
        elif format == "csv" and is_first:
            table, position = _table_of_texts(file, self.settings)
            self.listing = replace(self.listing, columns=f"text {table.head.label(position)}")
        elif format != "arrow":
            with file.open_text(self.settings) as text:
                read_start(text, whole_lines=False)


def read_rows(path: str | os.PathLike[str], encoding: str = "utf-8") -> list[Row]:
    """Read a small corpus of sequences into memory. `path` is a file, a folder or a glob."""
    for column in _SEQUENCE_TITLES:
        given = {"source": "local", "path": os.fspath(path), "encoding": encoding, "column": column}
        with suppress(MissingColumn):
            source = LocalSource(CorpusSettings.checked(given, "corpus."))
            return [row for shard in source.shards() for batch in shard.rows() for row in batch.to_pylist()]
    raise CorpusError(
        f"{path} has several columns, and none is titled items, history, sequence or text. Give it one "
        "sequence on each line, or a column of lists with such a title."
    )


def _table_of_texts(file: CorpusFile, settings: CorpusSettings) -> tuple[DelimitedTable, int]:
    """A delimited file, and the position of its column of texts."""
    table = DelimitedTable(file, settings)
    if not table.head.columns:
        return table, 0
    try:
        table.refuse_doubtful_header()
        return table, choose(table.head, settings)["column"]
    except MissingColumn as error:
        if file.format == "csv" or settings.format == "csv":
            raise
        advice = "If it is no table, set corpus.format=text, without corpus.column."
        raise MissingColumn(f"{error} {advice}") from None


def _lines(file: CorpusFile, settings: CorpusSettings) -> Iterator[pa.Array]:
    drops_tags = settings.format == "auto" and settings.reads_all
    with file.open_text(settings) as text:
        while block := text.read(1 << 22) + text.readline():
            lines = pc.split_pattern(pa.array([block.removesuffix("\n")], pa.large_string()), "\n").values
            if drops_tags and "<" in block and ("<doc " in block or "</doc>" in block):
                lines = lines.filter(pc.invert(pc.match_substring_regex(lines, _ARTICLE_TAG)))
            yield lines
