"""Reads a small table, such as a benchmark or a file of labels, with the reader that corpora have."""

import io
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from w2v.corpus.sources.cells import are_whole_numbers, in_plain_digits
from w2v.corpus.sources.header import Declared, Layout, Row, find_layout, read_start
from w2v.corpus.sources.quoting import find_quoting
from w2v.corpus.sources.roles import Head, Role, TableKind
from w2v.corpus.sources.splitting import Rewrite, UnclosedQuote, split_text
from w2v.errors import FormatError, SettingsError
from w2v.io.packing import format_suffix, unpacked
from w2v.io.text import decoded

MAX_FILE_BYTES = 1 << 26
COMMENTS = (Rewrite("#", r'^"?#([#\s].*)?$'),)
"""`# text` is a comment. So is `#text`, unless the line fits as a row that starts with a hashtag."""
KEY = Role("key", ("(node|vertex|item|product|movie|word|key)(id)?|sku", "id"))
_SPECIFIC_KEY = Role("key", ("(node|vertex)(id)?|(item|product|movie|book)id",))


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
        return as_keys(self.cells(position))


def as_keys(cells: list[str]) -> list[str]:
    """Some cells with `2` for `2.0`, if all are whole numbers."""
    return (
        in_plain_digits(pa.array(cells, pa.large_string())).to_pylist() if are_whole_numbers(cells) else cells
    )


def read_table(file: Path, kind: TableKind, encoding: str, has_header: bool = True) -> SmallTable:
    """Read a whole table. Without `has_header`, none is looked for."""
    if format_suffix(file) in (".parquet", ".json", ".jsonl", ".xlsx"):
        raise FormatError(f"{file} is not delimited text, as this table must be. Save it as CSV.")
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
    """The column of a table's keys, and those whose titles say that they hold `value`, which may be none."""
    values = value.titled(head.titles or [])
    usable = head.usable(2)
    if len(usable) > 2 and head.title(usable[0]) in ("index", "X"):  # as pandas and R title row numbers
        usable = usable[1:]
    if not usable:
        return 0, []
    first = usable[0]
    if first not in values:
        if head.title(first).lower() == "id" and (others := _SPECIFIC_KEY.titled(head.titles or [])):
            raise FormatError(
                f"{head.where} may have its keys in 'id' or in {head.label(others[0])}. Remove the other."
            )
        return first, values
    # The values come first, so the keys are in a titled column after them, or in pandas' index before them.
    titled = [position for position in KEY.titled(head.titles or []) if position not in values]
    index = [position for position in range(first) if any(head.columns[position])]
    return ((titled or index)[0], values) if titled or index else (first, [])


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
