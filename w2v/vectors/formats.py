"""Exchanging vectors with other tools: the public names of the readers and writers in `files`."""

import os

from w2v.vectors.files.reading import READABLE, chosen_format, read_table
from w2v.vectors.files.writing import FORMATS, write_vectors
from w2v.vectors.gensim_calls import fewer_arguments
from w2v.vectors.queries import Vectors

__all__ = ["FORMATS", "READABLE", "load_vectors", "write_vectors"]


@fewer_arguments
def load_vectors(
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    limit: int | None = None,
    encoding: str = "utf-8",
    unicode_errors: str = "strict",
    binary: bool = False,
    no_header: bool = False,
) -> Vectors:
    """Read a word2vec binary or text, GloVe, Parquet or fastText file, or its first `limit` vectors.

    The content shows the format and any compression. `encoding` and `unicode_errors` apply to the keys.
    `binary` and `no_header` are gensim's names for the formats `binary` and `glove`.
    """
    format = chosen_format(format, binary, no_header)
    return Vectors(*read_table(path, format, limit, encoding, unicode_errors))
