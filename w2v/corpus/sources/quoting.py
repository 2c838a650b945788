"""Tells whether the quotation marks of a whole table enclose fields, or are plain text."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import IO, NamedTuple

import pyarrow.compute as pc

from w2v.corpus.sources.header import Layout
from w2v.corpus.sources.splitting import BLOCK, UnclosedQuote, split_text

ALWAYS_QUOTED = (",", ";")
"""Tables with these delimiters are written by CSV libraries. With tabs and the rest, most are not."""
OpenText = Callable[[], AbstractContextManager[IO[str]]]


class Quoting(NamedTuple):
    quoted: bool
    doubt: int | None = None
    """The first line from which the other reading gives other rows or fields, if that reading fits too."""


def find_quoting(open_text: OpenText, layout: Layout) -> Quoting:
    """The reading that fits the whole table. Raises UnclosedQuote if neither does."""
    if layout.dialect.delimiter in ALWAYS_QUOTED:
        return Quoting(True)
    with open_text() as text:
        if not any('"' in block for block in iter(lambda: text.read(BLOCK), "")):
            return Quoting(False)
    try:
        line = _first_enclosed_break(open_text, layout)
    except UnclosedQuote:
        if _fits_unquoted(open_text, layout):
            return Quoting(False)
        raise
    return Quoting(True, line if line and _fits_unquoted(open_text, layout) else None)


def _first_enclosed_break(open_text: OpenText, layout: Layout) -> int | None:
    """Split the whole table as quoted. Returns the first line with a delimiter or a line break in a field."""
    line = None
    with open_text() as text:
        for rows in split_text(text, replace(layout.dialect, quoted=True), layout.first_line):
            if line is None:
                marks = (
                    pc.match_substring(rows.fields.values, mark) for mark in ("\n", layout.dialect.delimiter)
                )
                fields = pc.indices_nonzero(pc.or_(*marks))
                if len(fields):
                    line = int(rows.lines[pc.list_parent_indices(rows.fields)[fields[0].as_py()].as_py()])
    return line


def _fits_unquoted(open_text: OpenText, layout: Layout) -> bool:
    """Whether each line, cut at its delimiters, has the first row's fields. Empty ones may follow them."""
    width = len(layout.head.columns)
    with open_text() as text:
        blocks = split_text(text, replace(layout.dialect, quoted=False), layout.first_line)
        return all((rows.widths >= width).all() and not rows.filled_past(width).any() for rows in blocks)
