"""JSON Lines, and JSON arrays. Only the chosen column is converted, so the others may hold anything."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import pyarrow as pa

from w2v.corpus.sources.columns import alike_columns, choose_column
from w2v.corpus.sources.values import Row, as_arrow, is_missing
from w2v.errors import CorpusError

BLOCK = 1 << 20
LOOK_AHEAD = 1 << 24
"""Characters at the start of a file, within which the column must first appear."""
_GAP = re.compile(r"[\s\ufeff]*")


class JsonReader:
    def __init__(self, column: str | None, where: str, chosen: bool = False) -> None:
        """`chosen` says that `column` is already known to be in the file, under this very name."""
        self.column, self.where, self.chosen = column, where, chosen

    def rows(self, text: IO[str], one_a_line: bool) -> Iterator[pa.Array]:
        """Without `one_a_line`, a file that is one array of strings is a list of texts, not of tokens."""
        block, lines, count, kind, ended = "", 0, 0, None, False
        while not ended:
            more = text.read(max(BLOCK, 4 * len(block))) + text.readline()
            block, ended = block + more, not more
            rows = self._uniform_rows(block, kind) if kind and self.chosen else None
            if rows is None:
                try:
                    values = _rows_in(list(_values(block)), one_a_line or count > 0)
                    self._choose_column(values)
                except json.JSONDecodeError as error:
                    if error.pos < len(block) or ended:
                        raise ValueError(
                            f"line {lines + error.lineno:,} is not valid JSON ({error.msg})"
                        ) from error
                    continue  # a value goes on past the block
                except CorpusError:
                    if len(block) > LOOK_AHEAD or ended:
                        raise
                    continue
                rows = self._converted(values, count)
            yield rows
            block, lines, count, kind = "", lines + block.count("\n"), count + len(rows), rows.type

    def _converted(self, values: list[Any], before: int) -> pa.Array:
        return as_arrow(list(map(self._row, values)), self.where, before)

    def _choose_column(self, values: list[Any]) -> None:
        if not self.chosen and (names := {name: 0 for row in values if type(row) is dict for name in row}):
            self.column, self.chosen = choose_column(self.column, list(names), self.where), True

    def _uniform_rows(self, block: str, kind: pa.DataType) -> pa.Array | None:
        """Arrow's reader is several times as fast, where every row has the column and it keeps its type."""
        from pyarrow import json as arrow

        if not block.startswith("{"):  # Arrow crashes the process on a first line that is `null`
            return None
        data = block.encode()
        parsing = arrow.ParseOptions(pa.schema({self.column: kind}), unexpected_field_behavior="ignore")
        with suppress(pa.ArrowInvalid):
            rows = arrow.read_json(pa.BufferReader(data), arrow.ReadOptions(False, len(data) + 1), parsing)[0]
            return None if rows.null_count else rows.combine_chunks()
        return None

    def _row(self, value: Any) -> Row:
        if type(value) is dict:
            names = [self.column] if self.column in value else alike_columns(str(self.column), value)
            value = value[names[0]] if names else None
        if type(value) in (int, float):  # a text such as 1984, saved as a number
            return None if is_missing(value) else str(value).removesuffix(".0")
        return value


def _values(block: str) -> Iterator[Any]:
    decode, end = json.JSONDecoder().raw_decode, 0
    while (start := _GAP.match(block, end).end()) < len(block):  # type: ignore[union-attr]
        value, end = decode(block, start)
        yield value


def _rows_in(values: list[Any], one_a_line: bool) -> list[Any]:
    """An array is a row of tokens, unless it holds objects or arrays, or is all that the file holds."""
    rows: list[Any] = []
    alone = len(values) == 1 and not one_a_line
    for value in values:
        holds_rows = type(value) is list and (alone or not {dict, list}.isdisjoint(map(type, value)))
        rows += value if holds_rows else [value]
    return rows
