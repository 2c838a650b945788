"""Text, JSON Lines, CSV and Parquet files on a disk, read as streaming HuggingFace datasets."""

from __future__ import annotations

import codecs
import csv
import glob
import itertools
import lzma
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import xxhash

from w2v.config.settings import CorpusSettings
from w2v.corpus.sources.columns import check_type, choose_column, datasets_library, stream_column
from w2v.corpus.sources.files import ending, find_files, open_text
from w2v.errors import CorpusError

SHARD_BYTES = 1 << 20, 1 << 26
"""The least and the most that one task is given, where files and row groups allow."""


@dataclass(frozen=True)
class FileShard:
    settings: CorpusSettings
    format: str
    files: tuple[Path, ...]
    piece: tuple[int, int] = (0, 1)
    """Of a Parquet file: which, of how many runs of row groups."""

    def rows(self) -> Iterator[pa.Array]:
        try:
            yield from self._read()
        except Exception as error:
            if len(self.files) == 1:
                raise _unreadable(self.files[0], self.settings, error) from error
            for file in self.files:  # read alone, the bad one names itself
                for _ in replace(self, files=(file,)).rows():
                    pass
            raise

    def _read(self) -> Iterator[pa.Array]:
        datasets, options = datasets_library(), reader_options(self.files[0], self.format, self.settings)
        if self.format == "csv":  # read as text, so that `007` and `null` stay what they are
            names = options["column_names"]
            options["features"] = datasets.Features({name: datasets.Value("string") for name in names})
        paths = [glob.escape(str(file)) for file in self.files]
        dataset = datasets.load_dataset(
            self.format, data_files=paths, split="train", streaming=True, **options
        )
        if self.piece[1] > 1:
            dataset = dataset.reshard().shard(self.piece[1], self.piece[0])
        column = None if self.format == "text" else self.settings.column
        return stream_column(dataset, column, str(self.files[0]))


class LocalSource:
    def __init__(self, settings: CorpusSettings) -> None:
        self.settings = settings
        self.name = "State of the Union addresses" if settings.source == "demo" else str(settings.path)
        self.format, self.files = find_files(settings)
        for file in self.files:
            try:
                reader_options(file, self.format, settings)
            except (OSError, ValueError, EOFError, csv.Error, zlib.error, lzma.LZMAError) as error:
                raise _unreadable(file, settings, error) from error

    @cached_property
    def fingerprint(self) -> str:
        digest = xxhash.xxh3_128(self.format.encode())
        for file in self.files:
            digest.update(f"/{file.stat().st_size}/".encode())
            with file.open("rb") as stream:
                while data := stream.read(1 << 20):
                    digest.update(data)
        return digest.hexdigest()

    def shards(self) -> list[FileShard]:
        """They follow from the files alone, so that the encoded corpus is the same on any cluster."""
        sizes = [file.stat().st_size for file in self.files]
        target = min(max(sum(sizes) // 8, SHARD_BYTES[0]), SHARD_BYTES[1])
        if self.format == "parquet":
            import pyarrow.parquet as pq

            shards = []
            for file, size in zip(self.files, sizes, strict=True):
                groups = pq.read_metadata(file).num_row_groups
                pieces = min(groups, -(-size // target))
                shards += [FileShard(self.settings, "parquet", (file,), (i, pieces)) for i in range(pieces)]
            return shards
        runs: list[list[Path]] = []
        filled = target
        for file, size in zip(self.files, sizes, strict=True):
            # Only text files share a task: others may differ in their columns.
            if filled >= target or self.format != "text":
                runs.append([])
                filled = 0
            runs[-1].append(file)
            filled += size
        return [FileShard(self.settings, self.format, tuple(run)) for run in runs]


def reader_options(file: Path, format: str, settings: CorpusSettings) -> dict[str, Any]:
    """What `datasets` needs to read this file. Looks at its start, and raises what is wrong there."""
    if format == "parquet":
        import pyarrow.parquet as pq

        schema = pq.read_schema(file)
        column = choose_column(settings.column, schema.names, str(file))
        check_type(schema.field(column).type, column, str(file))
        return {"columns": [column]}
    utf8 = codecs.lookup(settings.encoding).name in ("utf-8", "utf-8-sig")
    encoding = "utf-8-sig" if utf8 else settings.encoding
    with open_text(file, encoding) as text:
        start = text.read(1 << 16)
    if start.count("\0") * 20 > len(start):
        raise UnicodeError("it is full of zero bytes, as UTF-16 is")
    if format == "text":
        return {"encoding": encoding, "chunksize": 1 << 22}
    if format == "csv":
        return _csv_options(start, file, settings) | {"encoding": encoding}
    return {"encoding": "utf-8" if utf8 else encoding}


def _csv_options(start: str, file: Path, settings: CorpusSettings) -> dict[str, Any]:
    lines = start.lstrip("\n").splitlines(keepends=True)
    usual = "\t,;" if ending(file) == ".tsv" else ",;\t"  # the first wins where the header is one name
    delimiters = settings.delimiter.replace("\\t", "\t") if settings.delimiter else usual
    headers = {delimiter: next(csv.reader(lines, delimiter=delimiter), []) for delimiter in delimiters}
    delimiter = max(headers, key=lambda delimiter: len(headers[delimiter]))
    names = [name if name.strip() else f"column {i + 1}" for i, name in enumerate(headers[delimiter])]
    # Even a lone column must be named: a first line that is not its header would be lost.
    choose_column(settings.column or "text", names, f"The header of {file}")
    # pandas refuses a later row with too many fields, but would cut the first one short in silence.
    _, first, *_ = [*itertools.islice(filter(None, csv.reader(lines, delimiter=delimiter)), 2), []]
    if any(first[len(names) :]):
        raise csv.Error(f"expected {len(names)} fields in the first row, saw {len(first)}")
    return {"sep": delimiter, "column_names": names, "header": 0, "index_col": False, "na_filter": False}


def _unreadable(file: Path, settings: CorpusSettings, error: BaseException) -> CorpusError:
    if isinstance(error, CorpusError):
        return error
    if isinstance(error, UnicodeError) or "UTF8" in str(error):
        return CorpusError(
            f"{file} is not {settings.encoding} text ({str(error)[:200]}). "
            "Set corpus.encoding, for example to cp949 or utf-16."
        )
    return CorpusError(f"Cannot read {file}: {str(error).strip()[:500]}")
