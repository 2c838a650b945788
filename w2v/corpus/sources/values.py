"""Converts Python's values, as a program or a JSON file gives them, to Arrow rows."""

import numbers
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from w2v.corpus.sources.cells import is_token_list
from w2v.errors import CorpusError

Row = str | list[Any] | None
"""A text, a list of strings and whole numbers, or an empty row."""


def as_arrow(rows: Sequence[Row], where: str, before: int) -> pa.Array:
    """The rows as one Arrow array. An error names its row, counting the `before` rows that came earlier."""
    try:
        return _converted(rows)
    except ValueError:
        # Each row is tried beside the first, to find the one at fault.
        first = next(row for row in rows if row is not None)
        for number, row in enumerate(rows, before + 1):
            try:
                _converted([first, row])
            except ValueError as error:
                raise CorpusError(f"Row {number:,} of {where}: {error}") from error
        raise


def _converted(rows: Sequence[Row]) -> pa.Array:
    kinds = set(map(type, rows)) - {type(None)}
    if list not in kinds:
        if not all(issubclass(kind, str) for kind in kinds):
            advice = ". To read a field of it, set corpus.column=COLUMN.FIELD" if dict in kinds else ""
            raise ValueError(f"a row is a text or a list of tokens, not {rows[-1]!r:.60}{advice}")
        return pa.array(rows, pa.large_string())
    if len(kinds) > 1:
        raise ValueError("the corpus mixes texts with lists of tokens. Give all its rows in one form.")
    # Where all the tokens are strings or all are whole numbers, Arrow takes them as they are.
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(rows)
        if is_token_list(array.type):
            return array
    keys = [None if row is None else list(map(as_key, row)) for row in rows]
    return pa.array(keys, pa.list_(pa.string()))


def as_row(value: Any) -> Any:
    """A number as the text that it was saved for, such as `1984`. Any other value is returned."""
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        return value
    return None if is_missing(value) else str(value).removesuffix(".0")


def as_key(token: Any) -> str | None:
    """A token as text, or None if it is missing. The numbers 7 and 7.0 both give `"7"`."""
    if isinstance(token, str):
        return token
    if is_missing(token):
        return None
    # One missing id turns a pandas column of whole numbers into floats.
    if isinstance(token, numbers.Real) and not isinstance(token, bool) and token % 1 == 0:
        return str(int(token))  # type: ignore[call-overload]
    raise ValueError(f"a token is a string or a whole number, not {type(token).__name__}: {token!r:.60}")


def is_missing(value: Any) -> bool:
    """Whether the value is None, NaN, or pandas' `NA` or `NaT`."""
    if isinstance(value, numbers.Real):
        return bool(value != value)
    pandas = sys.modules.get("pandas")
    return value is None or value is getattr(pandas, "NA", None) or value is getattr(pandas, "NaT", None)
