"""A corpus in files on a disk: how the files are shared among tasks, and which reader each one gets."""

import json
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from w2v.config.groups import CorpusSettings
from w2v.corpus.sources.columns import checked_column, shard_bytes
from w2v.corpus.sources.delimited import find_table
from w2v.corpus.sources.files import CorpusFile, reading
from w2v.corpus.sources.json_rows import JsonReader
from w2v.corpus.sources.listing import find_files
from w2v.corpus.sources.parquet import even_runs, parquet_rows
from w2v.corpus.sources.values import Row

CUT_WITHIN = 1 << 20
"""How many bytes past its ideal place a cut of a file may lie."""


@dataclass(frozen=True)
class FileShard:
    """One task's share of the files: several small ones, a whole one, or a stretch of a large one."""

    settings: CorpusSettings
    format: str
    files: tuple[CorpusFile, ...]
    groups: range | None = None
    """The row groups to read, if the file is Parquet."""

    def rows(self) -> Iterator[pa.Array]:
        for file in self.files:
            with reading(file, self.settings):
                yield from self._read(file)

    def _read(self, file: CorpusFile) -> Iterator[pa.Array]:
        column = self.settings.column
        if self.format == "csv":
            yield from find_table(file, self.settings).rows()
        elif self.format == "parquet":
            with file.open() as stream:
                yield from parquet_rows(stream, self.groups, column, str(file))
        elif self.format == "arrow":
            with file.open() as stream, pa.ipc.open_stream(stream) as batches:
                name = checked_column(column, batches.schema, str(file))
                yield from (batch[name] for batch in batches)
        elif self.format == "json":
            reader = JsonReader(column, str(file), bool(file.span and column), self.settings.reads_all)
            one_a_line = bool(file.span) or file.ending in (".jsonl", ".ndjson")
            with file.open_text(self.settings.encoding) as text:
                yield from reader.rows(text, one_a_line)
        else:
            with file.open_text(self.settings.encoding) as text:
                while block := text.read(1 << 22) + text.readline():
                    lines = pa.array([block.removesuffix("\n")], pa.large_string())
                    yield pc.split_pattern(lines, "\n").values


class LocalSource:
    """Texts or lists of tokens in files, or the demo corpus."""

    def __init__(self, settings: CorpusSettings) -> None:
        self.settings = settings
        self.name = "State of the Union addresses" if settings.source == "demo" else str(settings.path)
        self.listing = find_files(settings)
        self.format, self.files = self.listing.format, self.listing.files
        for file in self.files:
            with reading(file, settings):
                self._check_start(file)

    @cached_property
    def fingerprint(self) -> str:
        return self.listing.fingerprint()

    def shards(self) -> list[FileShard]:
        """The tasks' shares. They follow from the files alone, so any cluster encodes the same corpus."""
        target = shard_bytes(sum(file.size for file in self.files))
        # Small text files are grouped until they reach the target. Any other file starts a group.
        groups: list[list[CorpusFile]] = []
        filled = target
        for file in self.files:
            if filled >= target or self.format != "text" or self._span_count(file, target) > 1:
                groups.append([])
                filled = 0
            groups[-1].append(file)
            filled += file.size
        undivided = [FileShard(self.settings, self.format, tuple(group)) for group in groups]
        return [shard for whole in undivided for shard in self._divided(whole, target)]

    def _check_start(self, file: CorpusFile) -> None:
        """Refuse a wrong column or encoding at once, as far as the start of the file shows it."""
        if self.format == "parquet":
            with file.open() as stream:
                checked_column(self.settings.column, pq.read_schema(stream), str(file))
        elif self.format != "arrow":
            with file.open_text(self.settings.encoding) as text:
                start = text.read(1 << 16)
            # UTF-16 without a byte-order mark can be valid UTF-8, and would train on single letters.
            if start.count("\0") * 20 > len(start):
                raise UnicodeError("it is full of zero bytes, as UTF-16 is")
            if self.format == "csv":
                find_table(file, self.settings)

    def _span_count(self, file: CorpusFile, target: int) -> int:
        """Into how many spans of about `target` bytes to cut a file."""
        if self.format not in ("text", "json") or file.packed:
            return 1
        # Lines can be found from any byte on only where a line break is one byte, which in UTF-16 it is not.
        if b"\n\n" not in "\n\n".encode(self.settings.encoding):
            return 1
        return round(file.size / target)

    def _divided(self, shard: FileShard, target: int) -> list[FileShard]:
        """Divide a shard of one large file into shards of about `target` bytes, if its format allows."""
        file = shard.files[0]
        with reading(file, self.settings):
            if self.format == "parquet":
                with file.open() as stream:
                    groups = pq.read_metadata(stream).num_row_groups
                return [
                    replace(shard, groups=run) for run in even_runs(groups, math.ceil(file.size / target))
                ]
            count = self._span_count(file, target)
            if count < 2:
                return [shard]
            if self.format == "json":
                reader = JsonReader(self.settings.column, str(file), reads_all=self.settings.reads_all)
                with file.open_text(self.settings.encoding) as text:
                    if not _is_json_line(text.readline(CUT_WITHIN)):
                        return [shard]
                with file.open_text(self.settings.encoding) as text:
                    # The first rows decide the column, so that every span reads the same one.
                    next(reader.rows(text, one_a_line=True))
                shard = replace(shard, settings=self.settings.model_copy(update={"column": reader.column}))
            # A text that is one long line, as text8 is, is cut between words.
            separators = b"\n\r " if self.format == "text" else b"\n"
            return [
                replace(shard, files=(replace(file, span=span),)) for span in _spans(file, count, separators)
            ]


def read_rows(path: str | os.PathLike[str], encoding: str = "utf-8") -> list[Row]:
    """Read a small corpus into memory. `path` is a file, a folder or a glob, as for `corpus.path`."""
    given = {"source": "local", "path": os.fspath(path), "encoding": encoding}
    shards = LocalSource(CorpusSettings.checked(given, "corpus.")).shards()
    return [row for shard in shards for batch in shard.rows() for row in batch.to_pylist()]


def _is_json_line(line: str) -> bool:
    """Whether this is a whole line that holds a whole JSON value."""
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return line.endswith("\n")


def _spans(file: CorpusFile, count: int, separators: bytes) -> list[tuple[int, int]]:
    """Cut a file into up to `count` nearly equal spans. `separators` lists where to cut, the best first."""
    cuts = {0, file.size}
    with file.open() as stream:
        for number in range(1, count):
            ideal = stream.seek(file.size * number // count)
            ahead = stream.read(CUT_WITHIN)
            for separator in separators:
                if separator in ahead:
                    cuts.add(ideal + ahead.index(separator) + 1)
                    break
    return list(pairwise(sorted(cuts)))
