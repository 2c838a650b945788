"""Splits delimited text into rows of fields. Every table that is text goes through this one piece of code.

It works on Arrow's string kernels, a block at a time. Arrow's CSV reader would not do: it takes neither rows
of unequal length nor a delimiter such as `::`, and a quotation mark that is never closed swallows the rows
after it without an error.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.config import limits

BLOCK = 1 << 21
"""The number of characters that are split at once, unless one row is longer."""
SPACES = " "
"""The delimiter that stands for any run of spaces and tabs."""


class Rewrite(NamedTuple):
    """A replacement that is made in each line before it is split. One that empties a line drops it."""

    marks: str
    """A block that has none of these characters is not searched."""
    pattern: str
    replacement: str = ""


@dataclass(frozen=True)
class Dialect:
    """How a text is split."""

    delimiter: str
    quoted: bool
    """Whether a `"` at the start of a field encloses it. Within such a field, `""` stands for one mark."""
    padded: bool = False
    """Whether spaces may stand around a quoted field."""
    rewrites: tuple[Rewrite, ...] = ()


class UnclosedQuote(ValueError):
    """A field starts with a quotation mark, and does not end with one."""

    def __init__(self, line: int) -> None:
        super().__init__(f"line {line:,}: a quotation mark opens a field, and does not close it")


class Rows(NamedTuple):
    """Some rows of a table, without blank lines."""

    fields: pa.LargeListArray
    lines: np.ndarray
    """The number of the line on which each row starts."""

    @property
    def widths(self) -> np.ndarray:
        return np.diff(self.fields.offsets.to_numpy())

    def column(self, position: int) -> pa.Array:
        """The field at this position of each row, or null where a row is shorter."""
        is_absent = self.widths <= position
        places = self.fields.offsets.to_numpy()[:-1] + position
        return self.fields.values.take(pa.array(places, mask=is_absent if is_absent.any() else None))

    def filled_past(self, width: int) -> np.ndarray:
        """Whether each row has a field beyond this width that is not empty."""
        if self.widths.max(initial=0) <= width:
            return np.zeros(len(self.lines), bool)
        offsets = self.fields.offsets.to_numpy()
        size_before = np.append(0, np.cumsum(pc.binary_length(self.fields.values).to_numpy()))
        return size_before[offsets[1:]] > size_before[np.minimum(offsets[:-1] + width, offsets[1:])]

    def where(self, keep: np.ndarray) -> "Rows":
        return self if keep.all() else Rows(self.fields.filter(keep), self.lines[keep])


def split_text(text: IO[str], dialect: Dialect, first_line: int = 1) -> Iterator[Rows]:
    """The rows of a stream, a block at a time. The lines above `first_line` are skipped."""
    for _ in range(first_line - 1):
        text.readline()
    line, unfinished = first_line, ""
    while more := text.read(max(BLOCK, len(unfinished))) + text.readline():
        block = unfinished + more
        # An encoding such as utf-16-le keeps the byte-order mark, which would become part of the first field.
        rows, line, unfinished = split_block(block.removeprefix("\ufeff"), dialect, line)
        yield rows
        if len(unfinished) > limits.MAX_ROW_BYTES:
            break
    if unfinished:
        raise UnclosedQuote(line)


def split_block(block: str, dialect: Dialect, first_line: int = 1) -> tuple[Rows, int, str]:
    """Split some whole lines.

    Returns the rows, the number of the line after them, and the text of a last row that is left out because
    its quoted field is still open.
    """
    lines = pc.split_pattern(pa.array([block.removesuffix("\n")], pa.large_string()), "\n").values
    for marks, pattern, replacement in dialect.rewrites:
        if any(mark in block for mark in marks):
            lines = pc.replace_substring_regex(lines, pattern, replacement)
    if dialect.delimiter == SPACES and "\t" in block:
        lines = pc.replace_substring(lines, "\t", SPACES)
    next_line = first_line + len(lines)
    numbers = np.arange(first_line, next_line)
    if not (dialect.quoted and '"' in block):
        return _without_blanks(Rows(_split(lines, dialect), numbers), dialect), next_line, ""

    # The text is first split at every line break and delimiter. What lay within quotes is then joined again.
    pieces = _split(lines, dialect)
    is_open = _is_open_after(pieces.values, dialect)
    line_is_open = is_open[pieces.offsets.to_numpy()[1:] - 1]
    unfinished = ""
    if line_is_open.any():
        records, starts = _joined(lines, line_is_open, "\n")
        unfinished = "".join(line + "\n" for line in lines[starts[-1] :].to_pylist())
        numbers, next_line = numbers[starts[:-1]], first_line + int(starts[-1])
        pieces = _split(records, dialect)
        is_open = _is_open_after(pieces.values, dialect)
    if is_open.any():
        pieces = _regrouped(pieces, ~is_open, _joined(pieces.values, is_open, dialect.delimiter)[0])
    return _unquoted(_without_blanks(Rows(pieces, numbers), dialect), dialect), next_line, unfinished


def _split(lines: pa.Array, dialect: Dialect) -> pa.LargeListArray:
    pieces = pc.split_pattern(lines, dialect.delimiter)
    return pa.LargeListArray.from_arrays(pieces.offsets, pieces.values)


def _is_open_after(pieces: pa.Array, dialect: Dialect) -> np.ndarray:
    """Whether a quoted field is open at the end of each piece.

    A piece with an even number of quotation marks changes nothing. One with an odd number closes any open
    field. If none was open, it opens one only if it starts with a mark, so `5" nail` is plain text.
    """
    is_odd = pc.count_substring(pieces, '"').to_numpy() % 2 == 1
    if not is_odd.any():
        return is_odd
    starts_with_mark = _flags(pc.starts_with(_unpadded(pieces, dialect), '"'))
    switches = np.cumsum(is_odd & starts_with_mark)
    switches_when_last_closed = np.maximum.accumulate(np.where(is_odd & ~starts_with_mark, switches, 0))
    return (switches - switches_when_last_closed) % 2 == 1


def _joined(texts: pa.Array, goes_on: np.ndarray, separator: str) -> tuple[pa.Array, np.ndarray]:
    """Join each text that `goes_on` to the next. A last run that does not end is left out.

    Returns the joined texts, and the place in `texts` at which each starts, followed by where the last ends.
    """
    starts = np.append(0, np.flatnonzero(~goes_on) + 1)
    runs = pa.LargeListArray.from_arrays(starts, texts)
    return pc.binary_join(runs, pa.scalar(separator, pa.large_string())), starts


def _regrouped(rows: pa.LargeListArray, is_kept: np.ndarray, fields: pa.Array) -> pa.LargeListArray:
    """The same rows made of `fields`, which has a field for each of the old ones that `is_kept`."""
    kept_before = np.append(0, np.cumsum(is_kept))
    return pa.LargeListArray.from_arrays(kept_before[rows.offsets.to_numpy()], fields)


def _without_blanks(rows: Rows, dialect: Dialect) -> Rows:
    """The rows without blank lines, and without the empty fields that a run of spaces leaves."""
    if dialect.delimiter == SPACES:
        is_filled = pc.binary_length(rows.fields.values).to_numpy() > 0
        rows = Rows(_regrouped(rows.fields, is_filled, rows.fields.values.filter(is_filled)), rows.lines)
    if rows.widths.min(initial=2) > 1:
        return rows
    starts_blank = _flags(pc.equal(pc.utf8_ltrim_whitespace(rows.column(0)), "").fill_null(True))
    return rows.where((rows.widths > 1) | ~starts_blank)


def _unquoted(rows: Rows, dialect: Dialect) -> Rows:
    """The rows without the marks that enclose a field. Raises UnclosedQuote if one is not enclosed."""
    fields, offsets = _unpadded(rows.fields.values, dialect), rows.fields.offsets
    is_quoted = pc.starts_with(fields, '"')
    quoted = fields.filter(is_quoted)
    inner = pc.binary_slice(quoted.view(pa.large_binary()), 1, -1).view(pa.large_string())
    is_closed = _flags(pc.ends_with(quoted, '"'))
    inner_marks = pc.count_substring(inner, '"').to_numpy()
    if inner_marks.any():
        is_closed = is_closed & (inner_marks == 2 * pc.count_substring(inner, '""').to_numpy())
        inner = pc.replace_substring(inner, '""', '"')
    if not is_closed.all():
        field = np.flatnonzero(_flags(is_quoted))[is_closed.argmin()]
        raise UnclosedQuote(rows.lines[np.searchsorted(offsets, field, "right") - 1])
    fields = pc.replace_with_mask(fields, is_quoted, inner)
    return Rows(pa.LargeListArray.from_arrays(offsets, fields), rows.lines)


def _unpadded(fields: pa.Array, dialect: Dialect) -> pa.Array:
    return pc.ascii_trim_whitespace(fields) if dialect.padded else fields


def _flags(booleans: pa.Array) -> np.ndarray:
    return booleans.to_numpy(zero_copy_only=False)
