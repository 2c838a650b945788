"""Finds the named columns of a table in memory, whichever library holds it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa

from w2v.corpus.sources.roles import SAMPLE_ROWS
from w2v.corpus.sources.values import as_key, is_missing

Frame = list[tuple[str, Any]]
"""The title and the values of each column. A nested field is a further column, titled `outer.inner`."""
_ARROW = pa.Array | pa.ChunkedArray


def frame_of(table: Any, nested: bool = True) -> Frame | None:
    """The columns of an Arrow table, a data frame or a record array, or None for anything else.

    With `nested`, their nested fields follow them.
    """
    if hasattr(table, "collect_schema") and hasattr(table, "collect"):  # polars' LazyFrame
        table = table.collect()
    names = getattr(table, "column_names", getattr(table, "columns", None))
    if names is None:
        names = getattr(getattr(table, "dtype", None), "names", None)
    elif hasattr(table, "to_arrow") and not hasattr(table, "iloc"):  # polars
        return frame_of(table.to_arrow(), nested)
    if names is None:
        return None
    by_position = table.column if isinstance(table, pa.Table | pa.RecordBatch) else None
    columns = [(str(name), by_position(i) if by_position else table[name]) for i, name in enumerate(names)]
    return with_nested(columns, nested)


def with_nested(frame: Frame, nested: bool) -> Frame:
    """The columns, and with `nested` also the fields of those that hold structs or dicts."""
    if not nested:
        return frame
    fields = []
    for title, column in frame:
        if isinstance(column, _ARROW) and pa.types.is_struct(column.type):
            inner = list(zip(column.type.names, column.flatten(), strict=True))
        elif not isinstance(column, _ARROW) and _holds_mappings(column):
            inner = fields_of(column)
        else:
            continue
        fields += [(f"{title}.{name}", values) for name, values in with_nested(inner, nested)]
    return frame + fields


def fields_of(rows: Iterable[Any], names: Iterable[Any] = ()) -> Frame:
    """The columns of rows that are mappings: the named ones, or else all. Any other row is empty."""
    rows = [row if isinstance(row, Mapping) else {} for row in rows]
    names = names or dict.fromkeys(name for row in rows for name in row)
    return [(str(name), [row.get(name) for row in rows]) for name in names]


def flattened(row: Any) -> Any:
    """A mapping with a further key `outer.inner` for each nested field. Any other value stays as it is."""
    if not isinstance(row, Mapping):
        return row
    nested = {
        f"{outer}.{inner}": value
        for outer, fields in row.items()
        if isinstance(fields, Mapping)
        for inner, value in flattened(fields).items()
    }
    return {**row, **{key: value for key, value in nested.items() if key not in row}}


def as_array(values: Any) -> pa.Array | pa.ChunkedArray:
    """A column as Arrow. One that mixes numbers with texts, or has too large a number, becomes text."""
    if isinstance(values, _ARROW):
        return values
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array(map(_as_text, values), pa.large_string())


def first_values(column: Any) -> list[str]:
    """A column's first values as text, with an empty one for each that is missing."""
    if not isinstance(column, _ARROW):
        values = list(map(_as_text, islice(column, SAMPLE_ROWS))) if isinstance(column, Iterable) else []
    else:
        values = []
        with suppress(pa.ArrowException):  # lists and structs hold no ids, times or weights
            values = column[:SAMPLE_ROWS].cast(pa.string()).to_pylist()
    return [(value or "").strip() for value in values]


def _holds_mappings(column: Any) -> bool:
    return isinstance(column, Iterable) and any(
        isinstance(cell, Mapping) for cell in islice(column, SAMPLE_ROWS)
    )


def _as_text(value: Any) -> str | None:
    with suppress(ValueError):
        return as_key(value)
    return None if is_missing(value) else str(value)
