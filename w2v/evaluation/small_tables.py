"""Reads a small table, such as a benchmark or a file of labels, with the reader that corpora have."""

import io
import re
from dataclasses import dataclass, replace
from pathlib import Path

from w2v.corpus.sources.cells import are_whole_numbers
from w2v.corpus.sources.header import Declared, Layout, Row, find_layout, read_start
from w2v.corpus.sources.quoting import find_quoting
from w2v.corpus.sources.roles import Head, Role, TableKind
from w2v.corpus.sources.splitting import Rewrite, UnclosedQuote, split_text
from w2v.errors import FormatError, SettingsError
from w2v.io.packing import unpacked
from w2v.io.text import decoded

MAX_FILE_BYTES = 1 << 26
COMMENTS = (Rewrite("#", r'^"?#([#\s].*)?$'),)
"""`# text` is a comment. So is `#text`, unless the line fits as a row that starts with a hashtag."""
KEY = Role("key", ("(node|vertex|item|product|movie|word|key)(id)?|sku", "id"))


@dataclass(frozen=True)
class SmallTable:
    head: Head
    rows_above: list[Row]
    """The header, and any titles."""
    rows: list[Row]
    """The rows below. Their fields lack surrounding spaces, and they lack empty fields at their ends."""

    def cells(self, position: int) -> list[str]:
        return [row.fields[position] if position < len(row.fields) else "" for row in self.rows]

    def keys(self, position: int) -> list[str]:
        """A column of ids, spelled as those of a log or an edge list are."""
        cells = self.cells(position)
        return [cell.partition(".")[0] or cell for cell in cells] if are_whole_numbers(cells) else cells


def read_table(file: Path, kind: TableKind, encoding: str, has_header: bool = True) -> SmallTable:
    """Read a whole table. Without `has_header`, none is looked for."""
    text = _text(file, encoding)
    declared = Declared(header="auto" if has_header else False, usual_delimiter="\t")
    layout = find_layout(read_start(io.StringIO(text)), kind, declared, str(file))
    dialect = replace(layout.dialect, quoted=_is_quoted(text, layout))
    rows: list[Row] = []
    try:
        for block in split_text(io.StringIO(text), dialect, layout.first_line):
            rows += map(_tidy, block.lines.tolist(), block.fields.to_pylist())
    except UnclosedQuote as error:
        raise FormatError(f"{file}, {error}.") from None

    def is_row(row: Row) -> bool:
        return bool(row.fields) and (not row.fields[0].startswith("#") or kind.fits(row.fields))

    rows_above = list(filter(is_row, (_tidy(*row) for row in layout.rows_above)))
    header = _tidy(0, layout.head.titles or []).fields  # files that were joined repeat theirs
    rows = [row for row in rows if is_row(row) and row.fields != header]
    if not rows and not rows_above:
        raise FormatError(f"{file} is empty.")
    return SmallTable(layout.head, rows_above, rows)


def key_and_values(head: Head, value: Role) -> tuple[int, list[int]]:
    """The column of a table's keys, and those whose titles say that they hold `value`, which may be none.

    The keys are the first column, unless that numbers the rows, as pandas' index does, or holds the values.
    """
    values = value.titled(head.titles or [])
    others = [position for position in head.usable(2) if position not in values]
    if (
        len(others) > 1
        and others[1] < min(values, default=len(head.columns) - 1)
        and _numbers_rows(head, others)
    ):
        others = others[1:]
    if values and not (others and others[0] < values[0]):
        titled_keys = [position for position in KEY.titled(head.titles or []) if position not in values]
        index = [position for position in range(values[0]) if any(head.columns[position])]
        others = titled_keys or index
    if others:
        return others[0], values
    return next(iter(head.usable(2)), 0), []


def _numbers_rows(head: Head, columns: list[int]) -> bool:
    """Whether the first of these columns numbers the rows, and the second holds the keys."""
    first, second = (head.columns[position] for position in columns[:2])
    if head.titles:
        is_key = bool(KEY.titled([head.title(columns[1])]))
        return head.title(columns[0]).lower() == "index" or (is_key and _counts_up(first))
    # Without titles, a column that never repeats could be no class. It could be a name, so those stay.
    return (
        _counts_up(first)
        and len(set(second)) == len(second)
        and all(re.fullmatch(r"\S*\d", cell) for cell in second)
    )


def _counts_up(cells: list[str]) -> bool:
    return len(cells) > 2 and any(
        cells == list(map(str, range(start, start + len(cells)))) for start in (0, 1)
    )


def _is_quoted(text: str, layout: Layout) -> bool:
    """Whether quotation marks enclose fields. They are plain text wherever that reading fits too."""
    try:
        quoted, doubt = find_quoting(lambda: io.StringIO(text), layout)
        return quoted and not doubt
    except UnclosedQuote:
        return False


def _tidy(line: int, fields: list[str]) -> Row:
    fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return Row(line, fields)


def _text(file: Path, encoding: str) -> str:
    with unpacked(file) as (stream, _):
        content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise FormatError(f"{file} is larger than {MAX_FILE_BYTES >> 20} MiB, the limit for a benchmark.")
    try:
        text = decoded(io.BytesIO(content), encoding).read()
        if "\0" in text:  # UTF-16 without a byte-order mark can be valid UTF-8
            raise UnicodeError("it holds zero bytes")
    except UnicodeError as error:
        raise FormatError(
            f"{file} is not {encoding} text. Save it as CSV or text in UTF-8, or name its encoding: "
            "evaluation.encoding in a run, and --benchmark-encoding in a command."
        ) from error
    except LookupError as error:
        raise SettingsError(f"Cannot decode {file}: {error}.") from error
    return text
