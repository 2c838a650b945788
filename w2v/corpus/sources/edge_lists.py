"""Edge lists as text: two nodes and perhaps a weight on each line, under a header or not."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import pyarrow as pa

from w2v.config.groups import CorpusSettings
from w2v.corpus.mappers import advance
from w2v.corpus.sources.columns import Chooser, MissingColumn
from w2v.corpus.sources.files import CorpusFile

ROWS, TITLE_ROWS = 1 << 16, 3
_NUMBER = re.compile(r"\s*[-+]?[\d.]+(e[-+]?\d+)?\s*", re.I)
_COMMENT = re.compile(r"\s*($|[#%](\s|$|[#%])|sep=.$)")
"""Or a blank line. `#tag` may be a node."""
_ATTRIBUTES = re.compile(r"\{(?:.*'weight': ([^,}]+))?.*\}\s*$")
"""As NetworkX writes them."""


def edge_batches(file: CorpusFile, settings: CorpusSettings, choose: Chooser) -> Iterator[list[pa.Array]]:
    """The sources, the targets and, if there are any, the weights."""
    with file.open_text(settings.encoding) as text:
        try:
            records: Iterator[list[str]] = filter(any, _rows(text, settings))
            first = list(islice(records, 100))
            above, columns = _layout(first, settings, choose, str(file)) if first else (0, [])
            records, first = chain(first[above:], records), first[max(0, above - 1) :]
            while batch := list(islice(records, ROWS)):
                advance()
                for row in batch:
                    if len(row) <= max(columns) or any(row[len(first[0]) :]):
                        raise ValueError(
                            f"the row {row!r:.80} does not have the fields of the first, {first[0]!r:.80}"
                        )
                yield [pa.array([row[i] for row in batch], pa.large_string()) for i in columns]
        except csv.Error as error:
            raise ValueError(
                "a quoted field is not closed properly. If it is none, set corpus.quoting=none."
            ) from error


def _rows(text: Iterable[str], settings: CorpusSettings) -> Iterator[list[str]]:
    """The first line shows the delimiter and, with tabs, whether fields are quoted."""
    lines = (
        _ATTRIBUTES.sub(lambda found: found[1] or "1", line) if "{" in line else line
        for line in text
        if not _COMMENT.match(line)
    )
    first = next(lines, "")
    delimiter = (settings.delimiter or next((mark for mark in "\t;," if mark in first), " ")).replace(
        "\\t", "\t"
    )
    if delimiter == " ":
        return map(str.split, chain([first], lines))
    plain = settings.quoting == "none" or (
        settings.quoting == "auto" and delimiter == "\t" and '"' not in first
    )
    return csv.reader(
        chain([first], lines), delimiter=delimiter, quotechar=None if plain else '"', strict=True
    )


def _layout(
    rows: list[list[str]], settings: CorpusSettings, choose: Chooser, where: str
) -> tuple[int, list[int]]:
    """The number of rows up to the end of any header, and the columns to read."""
    for number, row in enumerate(rows[1:TITLE_ROWS], 2):
        with suppress(MissingColumn):
            return number, list(map(row.index, choose(row, where)))
    first = rows[0]
    try:
        return 1, list(map(first.index, choose(first, f"The first row of {where}")))
    except MissingColumn:
        if (
            settings.source
            or settings.target
            or settings.weight not in (None, "none")
            or "weight" in first[:2]
        ):
            raise
    filled = [i for i, field in enumerate(first) if field.strip()]
    if len(filled) < 2:
        raise ValueError(f"its first row, {first!r:.80}, is neither an edge nor a header")
    # Other titles show by standing above numbers.
    numeric = [i for i in filled if all(i < len(row) and _NUMBER.fullmatch(row[i]) for row in rows[1:])]
    has_header = len(rows) > 1 and (filled[0] > 0 or any(not _NUMBER.fullmatch(first[i]) for i in numeric))
    weights = [i for i in filled[2:] if first[i].strip().lower() == "weight" or not has_header]
    return has_header, filled[:2] + weights[: settings.weight != "none"]
