"""Parquet files, on a disk or on the Hub. A task reads a run of row groups, and one column of them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from w2v.corpus.sources.columns import checked_column, column_of


def even_runs(length: int, count: int) -> list[range]:
    """Divide `range(length)` into at most `count` runs of nearly equal length, the longer ones first."""
    count = min(count, length)
    if not count:
        return []
    size, longer_runs = divmod(length, count)
    edges = [number * size + min(number, longer_runs) for number in range(count + 1)]
    return [range(start, end) for start, end in pairwise(edges)]


def open_parquet(stream: IO[bytes], footer: Any = None) -> pq.ParquetFile:
    """Open a Parquet file. Spark's INT96 times are read in microseconds, which reach from year 1 to 9999."""
    return pq.ParquetFile(stream, metadata=footer, pre_buffer=False, coerce_int96_timestamp_unit="us")


def parquet_rows(
    stream: IO[bytes], groups: Sequence[int] | None, column: str | None, where: str, footer: Any = None
) -> Iterator[pa.Array]:
    """Batches of one column, from these row groups or from all. A given `footer` is not read again."""
    file = open_parquet(stream, footer)
    name = checked_column(column, file.schema_arrow, where)
    if groups is None:
        groups = range(file.num_row_groups)
    for group in groups:
        yield from column_of(file.read_row_group(group, [name], use_threads=False), name).chunks
