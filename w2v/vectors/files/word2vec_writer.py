"""Writing word2vec binary and text, and GloVe text."""

from typing import IO

import numpy as np
import pyarrow as pa

from w2v.vectors.chunks import chunks
from w2v.vectors.table import KeyedTable


def write(table: KeyedTable, rows: np.ndarray, stream: IO[bytes], format: str) -> None:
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
            numbers = decimal_rows(matrix, " ")
        keys = [table.words[row].encode() for row in rows[chunk].tolist()]
        stream.write(b"".join([b"%b %b\n" % line for line in zip(keys, numbers, strict=True)]))


def decimal_rows(matrix: np.ndarray, separator: str) -> list[bytes]:
    """Each row as text, in the shortest decimals that read back as the same float32 numbers."""
    import pyarrow.compute as pc

    decimals = pa.array(matrix.ravel()).cast(pa.string())
    row_starts = np.arange(0, matrix.size + 1, matrix.shape[1], dtype=np.int32)
    lists = pa.ListArray.from_arrays(row_starts, decimals)
    return pc.binary_join(lists, separator).cast(pa.binary()).to_pylist()
