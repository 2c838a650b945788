"""Settles the layout of a delimited table from its first lines: its delimiter, and where its rows begin."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import IO, Literal, NamedTuple

from w2v.corpus.sources.cells import is_numeric, is_word
from w2v.corpus.sources.roles import SAMPLE_ROWS, Given, Head, TableKind, alike_columns
from w2v.corpus.sources.splitting import SPACES, Dialect, UnclosedQuote, split_block

START = 1 << 16
"""About this many of a file's first characters are looked at."""
TITLE_ROWS = 30
"""The most rows that may stand above a header."""


class Row(NamedTuple):
    line: int
    fields: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.fields))


@dataclass(frozen=True)
class Declared:
    """What the user has said of a table. The rest is found from its content."""

    columns: Given = field(default_factory=dict)
    delimiter: str | None = None
    header: bool | Literal["auto"] = "auto"
    quoted: bool = True
    usual_delimiter: str = ","
    """The delimiter that the file's ending suggests. It is taken where no line shows one."""


@dataclass(frozen=True)
class Layout:
    """How one delimited table is laid out."""

    dialect: Dialect
    head: Head
    first_line: int
    """The line at which the rows of data begin."""
    rows_above: list[Row]
    """The header, and any titles."""


def read_start(text: IO[str], whole_lines: bool = True) -> str:
    """The first characters of a stream, by default up to the end of a line."""
    start = text.read(START)
    # UTF-16 without a byte-order mark can be valid UTF-8, and would be read as single letters.
    if start.count("\0") * 20 > len(start):
        raise UnicodeError("it is full of zero bytes, as UTF-16 is")
    return (start + (text.readline() if whole_lines else "")).removeprefix("\ufeff")


def find_layout(start: str, kind: TableKind, declared: Declared, where: str) -> Layout:
    """The layout of the table that begins with `start`. `where` names it in errors."""
    if excel_hint := re.match(r'"?sep=([^\n]).*', start):
        declared = replace(declared, delimiter=declared.delimiter or excel_hint[1])
        start = start[excel_hint.end() :]
    samples = {}
    for delimiter in _candidates(start, kind, declared):
        dialect = Dialect(delimiter, declared.quoted, kind.padded, kind.rewrites)
        samples[dialect] = _sample(start, dialect)

    if named := declared.header and _named_header(samples, kind, declared):
        dialect, place = named
        has_header: bool | None = True
    else:
        dialect = _best_fit(samples, kind)
        place, has_header = _first_row(samples[dialect], dialect.delimiter, kind, declared)
    rows = samples[dialect]
    if not rows:
        return Layout(dialect, Head(where, None, []), 1, [])

    first, titles, first_line = rows[place], None, rows[place].line
    if has_header:
        place += 1
        first_line += 1 + "".join(first.fields).count("\n")
        if rows[place:] and all(re.fullmatch("-{2,}", cell) for cell in rows[place].fields):  # SQL's rule
            place, first_line = place + 1, rows[place].line + 1
        titles = [""] * _has_row_names(start, dialect, first, rows[place:]) + first.fields
    head = Head(
        where,
        titles,
        _columns(rows[place:], len(titles or first.fields)),
        decimal_comma=dialect.delimiter == ";",
        doubtful_row=first.fields if has_header is None else None,
    )
    return Layout(dialect, head, first_line, rows[:place])


def is_numbering(fields: list[str]) -> bool:
    """Whether these are 0, 1, 2 and so on, as pandas titles columns that have no names."""
    return len(fields) > 1 and all(cell == str(number) for number, cell in enumerate(fields))


def _candidates(start: str, kind: TableKind, declared: Declared) -> list[str]:
    """The delimiters that are worth trying. The first is the one to take if none fits."""
    if declared.delimiter:
        return [declared.delimiter]
    occurs = start.replace("\t", "\t ")
    return [
        declared.usual_delimiter,
        *(each for each in kind.delimiters + kind.last_resorts if each in occurs),
    ]


def _sample(start: str, dialect: Dialect) -> list[Row]:
    """The first rows that are not empty. If a quotation mark is not closed, all are taken as plain text."""
    with suppress(UnclosedQuote):
        rows, _, unfinished = split_block(start, dialect)
        if not unfinished or (len(start) >= START and len(rows.lines)):
            found = zip(rows.lines.tolist(), rows.fields[: 2 * SAMPLE_ROWS].to_pylist(), strict=False)
            stripped = (Row(line, [cell.strip(" \t") for cell in fields]) for line, fields in found)
            return [row for row in stripped if row.filled][:SAMPLE_ROWS]
    return _sample(start, replace(dialect, quoted=False))


def _named_header(
    samples: dict[Dialect, list[Row]], kind: TableKind, declared: Declared
) -> tuple[Dialect, int] | None:
    """The dialect and the place of the earliest row that has a title for every role, if any has."""
    widths: dict[tuple[Dialect, int], int] = {}
    for dialect, rows in samples.items():
        if dialect.delimiter == SPACES and _best_fit(samples, kind) != dialect:
            continue  # a title above the header may well hold the roles' names
        # One title may be a row's text, as in `part,line` above `text,a b`. Two are hardly chance.
        places = {*_places_below_titles(rows), *range(3 if len(kind.roles) > 1 else 0)}
        for place in sorted(places.intersection(range(len(rows)))):
            if _titles_all_roles(rows[place].fields, kind, declared.columns):
                widths[dialect, place] = rows[place].filled

    def earliest_then_widest(header: tuple[Dialect, int]) -> tuple[int, int]:
        dialect, place = header
        return samples[dialect][place].line, -widths[header]

    return min(widths, key=earliest_then_widest, default=None)


def _titles_all_roles(fields: list[str], kind: TableKind, given: Given) -> bool:
    required = [role for role in kind.roles if not role.optional]
    return bool(required) and all(
        _has_title(fields, wanted) if (wanted := given.get(role.name)) else role.titled(fields)
        for role in required
    )


def _has_title(fields: list[str], wanted: str) -> bool:
    """Whether a row has the title that the settings give. A number must not be the number of a column."""
    if wanted.isdecimal() and (int(wanted) < len(fields) or not any(map(is_word, fields))):
        return False
    return bool(alike_columns(wanted, fields))


def _places_below_titles(rows: list[Row]) -> Iterator[int]:
    """The places at which a table may begin: each row that fills more cells than those since the last gap."""
    filled_above = 0
    for place, row in enumerate(rows[: TITLE_ROWS + 1]):
        above = rows[place - 1]
        if place and row.line > above.line + 1 + "".join(above.fields).count("\n"):
            filled_above = 0
        if row.filled > filled_above:
            yield place
        filled_above = max(filled_above, row.filled)


def _best_fit(samples: dict[Dialect, list[Row]], kind: TableKind) -> Dialect:
    """The dialect under which the most rows look like those of the kind."""

    def fitting_rows(dialect: Dialect) -> int:
        # A lone quotation mark suggests that a quoted field was cut in two.
        whole = (row for row in samples[dialect] if not any(cell.count('"') % 2 for cell in row.fields))
        return sum(kind.fits(row.fields) for row in whole)

    # MovieLens puts `::` or a bar after an id, and its titles hold commas. Nodes may hold those marks
    # instead.
    for dialect, rows in samples.items():
        after_id = sum(len(row.fields) > 1 and row.fields[0].isdecimal() for row in rows)
        repeated = 0 if kind.has_any_words else sum(len(row.fields) > 2 for row in rows)
        if dialect.delimiter in ("::", "|") and 2 * after_id > len(rows):
            return dialect
        if dialect.delimiter == "::" and 2 * repeated > len(rows):
            return dialect
    usual = next(iter(samples))
    by_delimiter = {dialect.delimiter: dialect for dialect in samples}
    for delimiters in (kind.delimiters, kind.delimiters + kind.last_resorts):
        best = max(filter(None, map(by_delimiter.get, delimiters)), key=fitting_rows, default=usual)
        if 2 * fitting_rows(best) > len(samples[best]):
            return best
    return best if fitting_rows(best) else usual


def _first_row(
    rows: list[Row], delimiter: str, kind: TableKind, declared: Declared
) -> tuple[int, bool | None]:
    """The place of the first row below any titles, and whether it is a header. None means that it may be."""
    if declared.header is False or not rows:
        return 0, False
    top = rows[: TITLE_ROWS + 1]
    is_wide = 2 * sum(row.filled > 1 for row in rows) >= len(rows)
    is_title = [
        (is_wide and row.filled == 1 and not is_numeric("".join(row.fields)))
        or row.fields[0].startswith("# ")
        for row in top
    ]
    first = is_title.index(False) if False in is_title else 0
    for place in [first, *(place for place in _places_below_titles(rows) if place > first)]:
        verdict = _is_header(
            rows[place].fields, rows[place + 1 :], kind, declared.columns, delimiter == SPACES
        )
        if verdict:
            return place, True
        if verdict is False:
            break
    if declared.header is True:
        return first, True
    is_surely_data = place == first and verdict is False
    return first, (False if is_surely_data else None)


def _is_header(
    fields: list[str], below: list[Row], kind: TableKind, given: Given, has_spaces: bool
) -> bool | None:
    """Whether a row is a header, by how it differs from the rows below. None means that nothing shows it.

    `has_spaces` says that spaces are the delimiter. `0 1` is then no header of pandas', but a first edge.
    """
    columns = _columns(below, len(fields))
    are_titles = is_numbering(fields[1:]) or fields[1:] == ["0"] or all(map(is_word, fields[1:]))
    if not fields[0] and are_titles and below and all(columns[0]):
        return True  # pandas gives its index no title
    if is_numbering(fields) and not has_spaces:
        return any(cells and all(map(is_word, cells)) for cells in columns) or None
    if any(wanted and wanted != "none" and _has_title(fields, wanted) for wanted in given.values()):
        return True
    if any(is_numeric(cell) or (cell and cell in cells) for cell, cells in zip(fields, columns, strict=True)):
        return False
    cells_below = {cell for cells in columns for cell in cells}
    for cell, cells in zip(fields, columns, strict=True):
        is_above_numbers = any(map(is_numeric, cells)) and not any(map(is_word, cells))
        if is_word(cell) and is_above_numbers and cell not in cells_below:
            return True
    if not kind.has_any_words and any(role.titled(fields) for role in kind.roles):
        return True
    shapes_below = set(map(_shape, cells_below))
    return False if any(_shape(cell) in shapes_below for cell in fields if cell) else None


def _shape(cell: str) -> str:
    """A cell with 0 for each run of digits, so that ids such as `u1` and `u25` are equal."""
    return re.sub(r"\d+", "0", cell)


def _has_row_names(start: str, dialect: Dialect, header: Row, below: list[Row]) -> bool:
    """Whether the rows begin with a quoted name that has no title, as R's `write.table` saves them."""
    if not below or any(len(row.fields) != len(header.fields) + 1 for row in below):
        return False
    lines = start.split("\n", below[0].line)
    return dialect.quoted and all(lines[row.line - 1].startswith('"') for row in (header, below[0]))


def _columns(rows: list[Row], width: int) -> list[list[str]]:
    return [[row.fields[i] if i < len(row.fields) else "" for row in rows] for i in range(width)]
