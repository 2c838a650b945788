"""Parquet files, on a disk or on the Hub. A task reads a run of row groups, and one column of them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from w2v.corpus.sources.columns import checked_column


def even_runs(length: int, count: int) -> list[range]:
    """`range(length)` in at most `count` runs, the longer ones first."""
    count = min(count, length)
    size, longer = divmod(length, count or 1)
    return [range(*ends) for ends in pairwise(i * size + min(i, longer) for i in range(count + 1))]


def parquet_rows(
    stream: IO[bytes], groups: Sequence[int] | None, column: str | None, where: str, footer: Any = None
) -> Iterator[pa.Array]:
    """Of these row groups, or of all. A `footer` that was read before is not read again."""
    file = pq.ParquetFile(stream, metadata=footer, pre_buffer=False)
    name = checked_column(column, file.schema_arrow, where)
    for group in range(file.num_row_groups) if groups is None else groups:
        yield from file.read_row_group(group, [name], use_threads=False)[name].chunks
