"""Writing word2vec binary and text, and GloVe text."""

import re
from typing import IO

import numpy as np
import pyarrow as pa

from w2v.vectors.chunks import chunks
from w2v.vectors.files.precision import rounded
from w2v.vectors.table import KeyedTable

_SAMPLE_BYTES = 1 << 20
"""How much of a file `is_written` reads. The rows that start in the first half are checked."""
_SHORTEST_DECIMAL = rb"(?:-?\d+(?:\.\d*[1-9])?(?:e[-+]\d+)?|-?inf|nan)"


def write(table: KeyedTable, rows: np.ndarray, stream: IO[bytes], format: str, dtype: str) -> None:
    """Write the table's `rows` in the format `binary`, `text` or `glove`.

    A header `rows dim` comes first, except for GloVe. Each line then has a key, a space and the numbers.
    """
    if format != "glove":
        stream.write(b"%d %d\n" % (len(rows), table.vector_size))
    for chunk in chunks(len(rows), table.vector_size):
        matrix = np.ascontiguousarray(table.matrix[rows[chunk]], "<f4")
        if format == "binary":
            numbers = matrix.view(f"V{4 * table.vector_size}").ravel().tolist()
        else:
            numbers = decimal_rows(rounded(matrix, dtype), " ")
        keys = [table.words[row].encode() for row in rows[chunk].tolist()]
        stream.write(b"".join([b"%b %b\n" % line for line in zip(keys, numbers, strict=True)]))


def is_written(stream: IO[bytes], format: str) -> bool:
    """Whether a file starts exactly as `write` lays this format out.

    The reader accepts far more, and would take a list of edges or of baskets for vectors.
    """
    sample = stream.read(_SAMPLE_BYTES)
    first_line, _, rest = sample.partition(b"\n")
    if format == "glove":
        dim = first_line.count(b" ")
        keys = _keys_of_rows(sample, dim, format)
        # With no header, only fractions tell vectors from ids and counts. One or two numbers to a key are
        # more likely scores or weighted edges.
        fits = dim > 2 and bool(re.search(rb" -?\d+\.\d", sample))
    elif header := re.fullmatch(rb"(\d+) (\d{1,5})", first_line):
        keys = _keys_of_rows(rest, int(header[2]), format)
        announced = int(header[1])
        is_long = len(rest) > _SAMPLE_BYTES // 2
        fits = len(keys) == announced or (is_long and len(keys) < announced)
    else:
        return False
    return fits and 0 < len(keys) == len(set(keys))


def _keys_of_rows(rows: bytes, dim: int, format: str) -> list[bytes]:
    """The keys of a sample of rows, or none if a row is not as `write` makes it."""
    if format == "binary":
        row = re.compile(rb"(\S+) .{%d}\n" % (4 * dim), re.DOTALL)
    else:
        row = re.compile(rb"(\S+)(?: %b){%d}\n" % (_SHORTEST_DECIMAL, dim))
    keys = []
    position = 0
    while position < min(len(rows), _SAMPLE_BYTES // 2):  # the sample's last row may be cut off
        match = row.match(rows, position)
        if not match:
            return []
        keys.append(match[1])
        position = match.end()
    return keys


def decimal_rows(matrix: np.ndarray, separator: str) -> list[bytes]:
    """Each row as text, in the shortest decimals that read back as the same float32 numbers."""
    import pyarrow.compute as pc

    decimals = pa.array(matrix.ravel()).cast(pa.string())
    row_starts = np.arange(0, matrix.size + 1, matrix.shape[1], dtype=np.int32)
    lists = pa.ListArray.from_arrays(row_starts, decimals)
    return pc.binary_join(lists, separator).cast(pa.binary()).to_pylist()
