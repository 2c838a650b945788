"""Files on a disk: how they are shared among tasks, and which reader each one gets."""

import json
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
from w2v.corpus.sources.files import CorpusFile, find_files, fingerprint, reading
from w2v.corpus.sources.json_rows import JsonReader
from w2v.corpus.sources.parquet import even_runs, parquet_rows

CUT_WITHIN = 1 << 20
"""How far past its ideal place a cut of a file may lie."""


@dataclass(frozen=True)
class FileShard:
    settings: CorpusSettings
    format: str
    files: tuple[CorpusFile, ...]
    groups: range | None = None
    """The row groups to read, of a Parquet file."""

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
            reader = JsonReader(column, str(file), chosen=bool(file.span and column))
            with file.open_text(self.settings.encoding) as text:
                yield from reader.rows(text, bool(file.span) or file.ending in (".jsonl", ".ndjson"))
        else:
            with file.open_text(self.settings.encoding) as text:
                while block := text.read(1 << 22) + text.readline():
                    lines = pa.array([block.removesuffix("\n")], pa.large_string())
                    yield pc.split_pattern(lines, "\n").values


class LocalSource:
    def __init__(self, settings: CorpusSettings) -> None:
        self.settings = settings
        self.name = "State of the Union addresses" if settings.source == "demo" else str(settings.path)
        self.format, self.files = find_files(settings)
        for file in self.files:
            with reading(file, settings):
                self._check_start(file)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.format, self.files)

    def shards(self) -> list[FileShard]:
        """They follow from the files alone, so that the encoded corpus is the same on any cluster."""
        target = shard_bytes(sum(file.size for file in self.files))
        runs: list[list[CorpusFile]] = []
        filled = target
        for file in self.files:
            if filled >= target or self.format != "text" or self._pieces(file, target) > 1:
                runs.append([])
                filled = 0
            runs[-1].append(file)
            filled += file.size
        shards = [FileShard(self.settings, self.format, tuple(run)) for run in runs]
        return [piece for shard in shards for piece in self._divided(shard, target)]

    def _check_start(self, file: CorpusFile) -> None:
        """Raises what a quick look can find."""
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

    def _pieces(self, file: CorpusFile, target: int) -> int:
        """Lines can be found from any byte on, unless the file is packed or its encoding is like UTF-16."""
        wide = b"\n\n" not in "\n\n".encode(self.settings.encoding)
        cuttable = self.format in ("text", "json") and not file.packed and not wide
        return round(file.size / target) if cuttable else 1

    def _divided(self, shard: FileShard, target: int) -> list[FileShard]:
        file = shard.files[0]
        with reading(file, self.settings):
            if self.format == "parquet":
                with file.open() as stream:
                    groups = pq.read_metadata(stream).num_row_groups
                return [replace(shard, groups=run) for run in even_runs(groups, -(-file.size // target))]
            if (pieces := self._pieces(file, target)) < 2:
                return [shard]
            if self.format == "json":
                reader = JsonReader(self.settings.column, str(file))
                with file.open_text(self.settings.encoding) as text:
                    if not _is_json_line(text.readline(CUT_WITHIN)):
                        return [shard]
                    text.seek(0)
                    next(reader.rows(text, True))  # chooses the column for all the pieces
                shard = replace(shard, settings=self.settings.model_copy(update={"column": reader.column}))
            # A text that is one long line, as text8 is, is cut between words.
            spans = _spans(file, pieces, b"\n\r " if self.format == "text" else b"\n")
            return [replace(shard, files=(replace(file, span=span),)) for span in spans]


def read_sequences(path: str | os.PathLike[str], encoding: str = "utf-8") -> list[list[str]]:
    """A list of keys for each row of a small corpus."""
    shards = LocalSource(
        CorpusSettings.checked({"source": "local", "path": os.fspath(path), "encoding": encoding}, "corpus.")
    ).shards()
    rows = (row or [] for shard in shards for batch in shard.rows() for row in batch.to_pylist())
    return [
        row.split() if isinstance(row, str) else [str(key) for key in row if key is not None] for row in rows
    ]


def _is_json_line(line: str) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return False
    return line.endswith("\n")


def _spans(file: CorpusFile, pieces: int, separators: bytes) -> list[tuple[int, int]]:
    """Nearly equal stretches of bytes. Each ends at a separator, and earlier ones are preferred."""
    cuts = {0, file.size}
    with file.open() as stream:
        for piece in range(1, pieces):
            ideal = stream.seek(file.size * piece // pieces)
            ahead = stream.read(CUT_WITHIN)
            cuts.add(next((ideal + ahead.index(byte) + 1 for byte in separators if byte in ahead), 0))
    return list(pairwise(sorted(cuts)))
