"""Shares a corpus's files among tasks: small files are grouped, and a large one is cut into spans."""

import json
import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import IO

import pyarrow.parquet as pq

from w2v.config.groups import CorpusSettings
from w2v.corpus.sources.columns import shard_bytes
from w2v.corpus.sources.delimited import DelimitedTable
from w2v.corpus.sources.files import CorpusFile, reading
from w2v.corpus.sources.json_rows import JsonReader
from w2v.corpus.sources.listing import Listing
from w2v.corpus.sources.parquet import even_runs

CUT_WITHIN = 1 << 20
"""How many bytes past its ideal place a cut of a file may lie."""


@dataclass(frozen=True)
class Share:
    """One task's share of the files: several small ones, a whole one, or a part of a large one."""

    settings: CorpusSettings
    """The corpus's settings. For a part of a file, they also hold what was settled for the whole of it."""
    format: str
    files: tuple[CorpusFile, ...]


def share_out(listing: Listing, settings: CorpusSettings) -> list[Share]:
    """The tasks' shares. They follow from the files alone, so any cluster encodes the same corpus."""
    target = shard_bytes(sum(file.size for file in listing.files))
    # The rows that a text corpus holds out depend on its shares, and earlier rules grouped only plain text.
    may_group = settings.reads_all or listing.format == "text"
    groups: list[list[CorpusFile]] = []
    filled = target
    for file in listing.files:
        if filled >= target or not may_group or _part_count(file, listing.format, settings, target) > 1:
            groups.append([])
            filled = 0
        groups[-1].append(file)
        filled += file.size
    shares = []
    for group in groups:
        with reading(group[0], settings):
            count = _part_count(group[0], listing.format, settings, target)
            shares += _divided(Share(settings, listing.format, tuple(group)), count)
    return shares


def _part_count(file: CorpusFile, format: str, settings: CorpusSettings, target: int) -> int:
    """Into how many parts of about `target` bytes to divide a file."""
    if format == "parquet":
        return math.ceil(file.size / target)
    has_lines = format in ("text", "json") or (format == "csv" and settings.reads_all)
    # Lines can be found from any byte on only where a line break is one byte, which in UTF-16 it is not.
    if not has_lines or file.packed or b"\n\n" not in "\n\n".encode(settings.encoding):
        return 1
    return round(file.size / target)


def _divided(share: Share, count: int) -> list[Share]:
    """Divide a share of one large file into up to `count` shares, as far as its content allows."""
    file, settings = share.files[0], share.settings
    if count < 2:
        return [share]
    if share.format == "parquet":
        with file.open() as stream:
            runs = even_runs(pq.read_metadata(stream).num_row_groups, count)
        return [replace(share, files=(replace(file, groups=run),)) for run in runs]
    # A text that is one long line, as text8 is, is cut between words.
    cuts = _cuts(file, count, b"\n\r " if share.format == "text" else b"\n")
    if share.format == "json":
        with file.open_text(settings) as text:
            if not _is_json_line(text.readline(CUT_WITHIN)):
                return [share]
        if settings.kind == "text":
            settings = settings.model_copy(update={"column": _json_column(file, settings)})
    elif share.format == "csv":
        table = DelimitedTable(file, settings)
        settings = settings.model_copy(update={"quoting": "csv" if table.is_quoted else "none"})
        with file.open() as stream:
            top = sum(len(stream.readline()) for _ in range(table.layout.first_line))
            cuts = [cut for cut in cuts if cut >= top]
            if table.is_quoted:
                cuts = _outside_quotes(stream, cuts, table.layout.dialect.delimiter)
    spans = pairwise(sorted({0, *cuts, file.size}))
    return [Share(settings, share.format, (replace(file, span=span),)) for span in spans]


def _json_column(file: CorpusFile, settings: CorpusSettings) -> str | None:
    """The key of the texts, as the first rows decide it, so that every span reads the same one."""
    reader = JsonReader(settings.column, str(file), reads_all=settings.reads_all)
    with file.open_text(settings) as text:
        next(reader.rows(text, one_a_line=True))
    return reader.column


def _is_json_line(line: str) -> bool:
    """Whether this is a whole line that holds a whole JSON value."""
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return line.endswith("\n")


def _cuts(file: CorpusFile, count: int, separators: bytes) -> list[int]:
    """The offsets that cut a file into up to `count` nearly equal spans, after the best of `separators`."""
    cuts = []
    with file.open() as stream:
        for number in range(1, count):
            ideal = stream.seek(file.size * number // count)
            ahead = stream.read(CUT_WITHIN)
            for separator in separators:
                if separator in ahead:
                    cuts.append(ideal + ahead.index(separator) + 1)
                    break
    return cuts


def _outside_quotes(stream: IO[bytes], cuts: list[int], delimiter: str) -> list[int]:
    """Move each cut on to a line break that is certainly not in a quoted field, or else drop it.

    Within such a field, the next quotation mark is followed by another or by the field's end. So if anything
    else follows it, or if there is no further mark, the line break is outside.
    """
    may_end_field = ('"\r\n \t' + delimiter).encode()
    safe_cuts = []
    cut = 0
    mark: float = -1
    for ideal in cuts:
        cut = max(cut, ideal)
        while cut < ideal + CUT_WITHIN:
            if mark < cut:
                mark = _next_mark(stream, cut)
            if mark == math.inf or _rest_of_line(stream, int(mark))[1:2] not in may_end_field:
                safe_cuts.append(cut)
                break
            cut = stream.tell()
    return safe_cuts


def _rest_of_line(stream: IO[bytes], offset: int) -> bytes:
    stream.seek(offset)
    return stream.readline()


def _next_mark(stream: IO[bytes], offset: int) -> float:
    """The offset of the next quotation mark, or infinity."""
    stream.seek(offset)
    while data := stream.read(1 << 16):
        if b'"' in data:
            return offset + data.index(b'"')
        offset += len(data)
    return math.inf
