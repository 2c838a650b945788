"""Edge lists as text: two nodes and perhaps a weight on each line, under a header or not."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import pyarrow as pa

from w2v.config.groups import CorpusSettings
from w2v.corpus.mappers import advance
from w2v.corpus.sources.columns import Chooser, MissingColumn, alike_columns
from w2v.corpus.sources.files import CorpusFile
from w2v.corpus.sources.unused import SAMPLE_ROWS, Sample

ROWS = 1 << 16
"""The number of edges in a batch."""
HEADER_WITHIN = 3
"""The header, if there is one, is among this many first rows."""
_NUMBER = re.compile(r"\s*[-+]?[\d.]+(e[-+]?\d+)?\s*", re.I)
_COMMENT = re.compile(r"\s*($|[#%](\s|$|[#%])|sep=.$)")
"""A comment, a blank line, or Excel's `sep=;`. `#tag` is no comment, since it may be a node."""
_ATTRIBUTES = re.compile(r"\{(?:.*'weight': ([^,}]+))?.*\}\s*$")
"""An edge's attributes as NetworkX writes them, such as `{'weight': 2}`. The group is the weight."""


def edge_batches(file: CorpusFile, settings: CorpusSettings, choose: Chooser) -> Iterator[list[pa.Array]]:
    """Batches of edges, each as arrays of the sources, the targets and, if there are any, the weights."""
    with file.open_text(settings.encoding) as text:
        try:
            records: Iterator[list[str]] = filter(any, _rows(text, settings))
            sample = list(islice(records, SAMPLE_ROWS))
            if not sample:
                return
            header_end, columns = _layout(sample, settings, choose, str(file))
            first = sample[max(0, header_end - 1)]  # the header, or else the first edge
            records = chain(sample[header_end:], records)
            while batch := list(islice(records, ROWS)):
                advance()
                for row in batch:
                    if len(row) <= max(columns) or any(row[len(first) :]):
                        raise ValueError(
                            f"the row {row!r:.80} does not have the fields of the first, {first!r:.80}"
                        )
                yield [pa.array([row[i] for row in batch], pa.large_string()) for i in columns]
        except csv.Error as error:
            raise ValueError(
                "a quoted field is not closed properly. If it is none, set corpus.quoting=none."
            ) from error


def edge_sample(file: CorpusFile, settings: CorpusSettings, choose: Chooser) -> Sample:
    """The first values of all the columns, or of none if there is no header to name them by."""
    with file.open_text(settings.encoding) as text:
        rows = list(islice(filter(any, _rows(text, settings)), SAMPLE_ROWS))
    header_end, columns = _layout(rows, settings, choose, str(file)) if rows else (0, [])
    if not header_end:
        return Sample({}, {})
    header = rows[header_end - 1]
    values = [[row[i] for row in rows[header_end:] if i < len(row)] for i in range(len(header))]
    unused = {name: values[i] for i, name in enumerate(header) if i not in columns}
    return Sample({header[i]: values[i] for i in columns}, unused)


def _rows(text: Iterable[str], settings: CorpusSettings) -> Iterator[list[str]]:
    """The fields of each line. The first line shows the delimiter and, with tabs, whether quotes count."""
    # NetworkX's attributes are replaced by their weight, which is 1 if they have none.
    lines = (
        _ATTRIBUTES.sub(lambda match: match[1] or "1", line) if "{" in line else line
        for line in text
        if not _COMMENT.match(line)
    )
    first = next(lines, "")
    all_lines = chain([first], lines)
    if settings.delimiter:
        delimiter = settings.delimiter.replace("\\t", "\t")
    else:
        delimiter = next((candidate for candidate in "\t;," if candidate in first), " ")
    if delimiter == " ":
        return map(str.split, all_lines)
    quoted = settings.quoting != "none"
    if settings.quoting == "auto" and delimiter == "\t":
        quoted = '"' in first
    return csv.reader(all_lines, delimiter=delimiter, quotechar='"' if quoted else None, strict=True)


def _layout(
    rows: list[list[str]], settings: CorpusSettings, choose: Chooser, where: str
) -> tuple[int, list[int]]:
    """The number of rows up to the end of any header, and the columns to read."""
    for number, row in enumerate(rows[1:HEADER_WITHIN], 2):
        with suppress(MissingColumn):
            return number, [row.index(name) for name in choose(row, where)]
    first = rows[0]
    try:
        return 1, [first.index(name) for name in choose(first, f"The first row of {where}")]
    except MissingColumn:
        weight = settings.weight or "weight"
        lacks_weight = settings.weight not in (None, "none") and not alike_columns(weight, first)
        if settings.source or settings.target or lacks_weight or weight in first[:2]:
            raise
    return _layout_by_position(rows, weight)


def _layout_by_position(rows: list[list[str]], weight: str) -> tuple[int, list[int]]:
    """The layout of a file without the usual titles, whose first two columns are taken as the nodes.

    `weight` is the title of the weights, or `none` to ignore them.
    """
    first = rows[0]
    filled = [i for i, field in enumerate(first) if field.strip()]
    if len(filled) < 2:
        raise ValueError(f"its first row, {first!r:.80}, is neither an edge nor a header")
    # A header shows by words that stand above numbers, or by an empty first cell, as pandas writes it.
    numeric = [i for i in filled if all(i < len(row) and _NUMBER.fullmatch(row[i]) for row in rows[1:])]
    has_header = len(rows) > 1 and (filled[0] > 0 or any(not _NUMBER.fullmatch(first[i]) for i in numeric))
    columns = filled[:2]
    weights = [i for i in filled[2:] if alike_columns(weight, [first[i]]) or not has_header]
    if weight != "none" and weights:
        columns.append(weights[0])
    return int(has_header), columns
