"""A reader of small text tables, such as benchmarks and labels, that finds their separator."""

import csv
import io
import os
import re
from collections.abc import Callable
from pathlib import Path

from w2v.errors import FormatError, SettingsError
from w2v.io.packing import unpacked
from w2v.io.text import decoded

MAX_FILE_BYTES = 1 << 26

Row = tuple[int, list[str]]
"""A line's number and its fields."""

_SEPARATORS = ("\t", ";", ",", "|", " ")
"""The separators that are tried. Where several fit equally many lines, the first wins."""
_SAMPLED_LINES = 200


def read_rows(file: Path, encoding: str, fits: Callable[[list[str]], bool], spaces: bool = True) -> list[Row]:
    """The lines that are neither empty nor comments, each cut into fields.

    `fits` says whether some fields look like a row of this table, and the separator under which most lines
    fit is used. Without `spaces`, a space is never the separator.
    """
    lines = [
        (number, line)
        for number, line in enumerate(_text(file, encoding).split("\n"), 1)
        if line.strip() and not _is_comment(line, fits) and not (number == 1 and line.startswith("sep="))
    ]

    def fitting_lines(separator: str) -> int:
        return sum(fits(_cut(line, separator)) for _, line in lines[:_SAMPLED_LINES])

    candidates = [separator for separator in _SEPARATORS if spaces or separator != " "]
    try:
        separator = max(candidates, key=fitting_lines)
        rows = [(number, _cut(line, separator)) for number, line in lines]
    except csv.Error as error:
        raise FormatError(f"{file}: {error}.") from None
    if separator != " ":
        _refuse_open_quotes(file, lines, separator)
    rows = [(number, fields) for number, fields in rows if fields]
    if not rows:
        raise FormatError(f"{file} is empty.")
    # A spreadsheet saves the empty columns to the left of a table.
    while all(not fields[0] for _, fields in rows):
        rows = [(number, fields[1:]) for number, fields in rows]
    return rows


def read_labels(path: str | os.PathLike[str], encoding: str = "utf-8") -> dict[str, str]:
    """Read lines of a key and its name. Further columns are ignored, and a header does no harm."""
    file = Path(path).expanduser()
    rows = read_rows(file, encoding, lambda fields: len(fields) > 1, spaces=False)
    labels = {fields[0]: fields[1] for _, fields in rows if len(fields) > 1 and fields[1]}
    if not labels:
        raise FormatError(f"{file} holds no lines of a key and its name, with a comma or a tab between.")
    return labels


def _refuse_open_quotes(file: Path, lines: list[tuple[int, str]], separator: str) -> None:
    """Raise FormatError for a quoted field that spans lines, since each line is cut on its own."""
    for number, line in lines:
        if line.count('"') % 2 and re.search(f'(^|{re.escape(separator)}) *"', line):
            raise FormatError(
                f"{file}, line {number}: a quotation mark is opened and not closed on that line."
            )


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
        raise FormatError(f"{file} is not {encoding} text. Save it as CSV or text in UTF-8.") from error
    except LookupError as error:
        raise SettingsError(f"Cannot decode {file}: {error}.") from error
    # An encoding such as utf-16-le keeps the byte-order mark, which would become part of the first word.
    return text.removeprefix("\ufeff")


def _is_comment(line: str, fits: Callable[[list[str]], bool]) -> bool:
    """`# text` is a comment. So is `#text`, unless the line fits as a row that starts with a hashtag."""
    line = line.removeprefix('"')
    if not line.startswith("#"):
        return False
    readings = (_cut(line.replace('"', ""), separator) for separator in _SEPARATORS)
    return line[1:2] in ("", "#", " ", "\t") or not any(map(fits, readings))


def _cut(line: str, separator: str) -> list[str]:
    """The line's fields, without the spaces around them and without empty ones at the end."""
    if separator == " ":
        # str.split would also cut at a no-break space, which may be part of a key.
        return line.split() if line.isascii() else re.split("[ \t]+", line.strip())
    if '"' in line:
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        fields = line.split(separator)
    fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields
