"""JSON Lines, and JSON arrays. Only the chosen column is converted, so the others may hold anything."""

import json
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from w2v.corpus.sources.cells import is_text
from w2v.corpus.sources.frames import flattened
from w2v.corpus.sources.kinds import choose_column
from w2v.corpus.sources.roles import alike_columns
from w2v.corpus.sources.values import Row, as_arrow, as_row
from w2v.errors import CorpusError

BLOCK = 1 << 20
"""The number of characters that are parsed at once, unless one value is longer."""
LOOK_AHEAD = 1 << 24
"""The column must first appear within this many characters of the start of a file."""
MOST_UNREAD = 0.01
"""The share of a block that may be text in rows without the column, such as a crawler's error messages."""
_GAP = re.compile(r"[\s\ufeff]*")


class _Blocks:
    """The text of a JSON file, in blocks of whole lines. A block that is not accepted comes again, longer."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text
        self._block = ""
        self._lines_before = 0
        self.ended = False

    def __iter__(self) -> Iterator[str]:
        while not self.ended:
            # A block grows fivefold, so that a long value takes few attempts.
            more = self._text.read(max(BLOCK, 4 * len(self._block))) + self._text.readline()
            self._block += more
            self.ended = not more
            yield self._block

    def parsed(self, one_a_line: bool) -> list[Any] | None:
        """The block's rows, or None if a value goes on past it."""
        try:
            return _rows_in(list(_values(self._block)), one_a_line)
        except json.JSONDecodeError as error:
            if error.pos < len(self._block) or self.ended:
                line = self._lines_before + error.lineno
                raise ValueError(f"line {line:,} is not valid JSON ({error.msg})") from error
            return None

    def accept(self) -> None:
        self._lines_before += self._block.count("\n")
        self._block = ""


def json_records(text: IO[str]) -> Iterator[list[Any]]:
    """The rows of a log or an edge list as Python's values, a block at a time."""
    blocks = _Blocks(text)
    for _ in blocks:
        if rows := blocks.parsed(one_a_line=True):
            yield rows
            blocks.accept()


class JsonReader:
    """Reads one column of a JSON file. `where` names the file in errors."""

    def __init__(self, column: str | None, where: str, chosen: bool = False, reads_all: bool = True) -> None:
        """`column` may join several keys with `+`, whose texts are then all read.

        `chosen` says that it is already known to be in the file, under this very name. With `reads_all`, rows
        that have their text under another key are refused.
        """
        self.column = column
        self.where = where
        self.chosen = chosen
        self._reads_all = reads_all
        self._usual_keys: set[str] = set()
        """The keys that most rows fill beside the column, and so do not stand in for it."""

    def rows(self, text: IO[str], one_a_line: bool) -> Iterator[pa.Array]:
        """Batches of the column.

        `one_a_line` says that the file is JSON Lines. Otherwise a file that is one array of strings is a
        list of texts, and not one list of tokens.
        """
        blocks = _Blocks(text)
        rows_before = 0
        last_type = None
        for block in blocks:
            rows = None
            if last_type and self.chosen:
                rows = self._uniform_rows(block, last_type)
            if rows is None:
                values = blocks.parsed(one_a_line or rows_before > 0)
                if values is None:
                    continue
                if "." in str(self.column):
                    values = list(map(flattened, values))
                try:
                    self._choose_column(values)
                except CorpusError:
                    if len(block) > LOOK_AHEAD or blocks.ended:
                        raise
                    continue  # the column may yet appear
                if self._reads_all:
                    self._refuse_renamed_column(values, len(block))
                rows = as_arrow(list(map(self._row, values)), self.where, rows_before)
            yield rows
            blocks.accept()
            rows_before += len(rows)
            last_type = rows.type

    def _choose_column(self, values: list[Any]) -> None:
        if self.chosen:
            return
        names = list(dict.fromkeys(name for row in values if type(row) is dict for name in row))
        if not names:
            return
        if "+" not in str(self.column) or not self._keys_in(names):
            self.column = choose_column(self.column, names, self.where)
        self.chosen = True

    def _keys_in(self, keys: Collection[str]) -> list[str]:
        """The keys under which a row has the column."""
        if self.column in keys:
            return [str(self.column)]
        for names in ([str(self.column)], str(self.column).split("+")):
            if found := [place for name in names for place in alike_columns(name, keys)[:1]]:
                return [list(keys)[place] for place in found]
        return []

    def _refuse_renamed_column(self, values: list[Any], block_size: int) -> None:
        """Refuse rows that have nothing in the column, and text under a key that most other rows lack."""
        filled: list[dict[str, Any]] = []
        lacking: list[dict[str, Any]] = []
        for row in values:
            if type(row) is dict:
                (lacking if self._row(row) in (None, "", []) else filled).append(row)
        if not lacking and self._usual_keys:
            return
        uses = Counter(key for row in filled for key, value in row.items() if value)
        self._usual_keys |= {key for key, count in uses.items() if 2 * count > len(filled)}
        sizes: Counter[str] = Counter()
        for row in lacking:
            for key in row.keys() - self._usual_keys:
                if type(row[key]) in (str, list) or (type(row[key]) is dict and self.column in row[key]):
                    sizes[key] += len(str(row[key])) if row[key] else 0
        if sizes and max(sizes.values()) > MOST_UNREAD * block_size:
            key = sizes.most_common(1)[0][0]
            advice = f"To read both keys, set corpus.column={self.column}+{key[:60]}"
            if any(type(row.get(key)) is dict for row in lacking):
                advice = f"Move it up to {self.column!r}."
            raise CorpusError(
                f"Some rows of {self.where} have no {self.column!r} but {key[:60]!r}, so their text would be "
                f"skipped. {advice}"
            )

    def _uniform_rows(self, block: str, kind: pa.DataType) -> pa.Array | None:
        """Parse a block with Arrow's much faster reader. Returns None unless every row is of type `kind`."""
        from pyarrow import json as arrow

        if not block.startswith("{"):  # Arrow crashes the process on a first line that is `null`
            return None
        data = block.encode()
        parsing = arrow.ParseOptions(pa.schema({self.column: kind}), unexpected_field_behavior="ignore")
        one_block = arrow.ReadOptions(use_threads=False, block_size=len(data) + 1)
        with suppress(pa.ArrowInvalid):
            rows = arrow.read_json(pa.BufferReader(data), one_block, parsing).column(0)
            empty = pc.equal(rows, "").combine_chunks().true_count if is_text(kind) else 0
            # Rows without text are left to Python, which looks whether they have it under another key.
            return None if rows.null_count or empty > MOST_UNREAD * len(rows) else rows.combine_chunks()
        return None

    def _row(self, value: Any) -> Row:
        """The text or the list of tokens in one JSON value."""
        if type(value) is dict:
            parts = [as_row(value[key]) for key in self._keys_in(value)]
            return parts[0] if len(parts) == 1 else _joined([part for part in parts if part])
        return as_row(value)


def _joined(parts: list[Any]) -> Row:
    """The texts or the lists of one row's keys as one. Each text keeps a line of its own."""
    if not parts:
        return None
    if all(type(part) is str for part in parts):
        return "\n".join(parts)
    return [token for part in parts for token in (part if type(part) is list else [part])]


def _values(block: str) -> Iterator[Any]:
    """The JSON values that follow one another in a text."""
    decode = json.JSONDecoder().raw_decode
    end = 0
    while True:
        start = _GAP.match(block, end).end()  # type: ignore[union-attr]
        if start == len(block):
            return
        try:
            value, end = decode(block, start)
        except RecursionError:
            problem = f"it is nested too deeply; the limit is about {sys.getrecursionlimit():,} levels"
            raise json.JSONDecodeError(problem, block, start) from None
        yield value


def _rows_in(values: list[Any], one_a_line: bool) -> list[Any]:
    """The rows among some top-level values.

    An array is one row of tokens, unless it holds objects or arrays, or is all that the file holds.
    """
    rows: list[Any] = []
    alone = len(values) == 1 and not one_a_line
    for value in values:
        holds_rows = type(value) is list and (alone or not {dict, list}.isdisjoint(map(type, value)))
        if holds_rows:
            rows.extend(value)
        else:
            rows.append(value)
    return rows
