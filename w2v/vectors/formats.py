"""Exchanging vectors with other tools: the public names of the readers and writers in `files`."""

from __future__ import annotations

import os

from w2v.vectors.files.reading import READABLE, read_table
from w2v.vectors.files.writing import FORMATS, write_vectors
from w2v.vectors.queries import Vectors

__all__ = ["FORMATS", "READABLE", "load_vectors", "write_vectors"]


def load_vectors(
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    limit: int | None = None,
    encoding: str = "utf-8",
    unicode_errors: str = "strict",
) -> Vectors:
    """Read a word2vec binary or text, GloVe or Parquet file, or its first `limit` vectors.

    The format and gzip are recognized by content. `encoding` and `unicode_errors` apply to the keys.
    """
    table = read_table(path, format, limit, encoding, unicode_errors)
    return Vectors(table.words, table.matrix, table.counts)
