"""Reading a vector file of any format, with the checks that all formats share."""

from __future__ import annotations

import gzip
import os
import warnings
import zlib
from pathlib import Path
from typing import IO, cast

import numpy as np

from w2v.errors import FormatError, SettingsError
from w2v.vectors.files import columnar, word2vec_reader
from w2v.vectors.files.writing import format_suffix
from w2v.vectors.strategies import pieces
from w2v.vectors.table import KeyedTable
from w2v.vectors.text import name_keys

READABLE = ("binary", "text", "glove", "parquet")


def read_table(
    path: str | os.PathLike[str], format: str | None, limit: int | None, encoding: str, unicode_errors: str
) -> KeyedTable:
    file = Path(path).expanduser()
    if format is not None and format not in READABLE:
        raise SettingsError(f"Cannot read the format {format!r}. Choose from {', '.join(READABLE)}.")
    if limit is not None and limit < 1:
        raise SettingsError(f"limit must be at least 1, not {limit}.")
    if file.is_dir():
        raise FormatError(f"{file} is a folder, not a vector file. Open a run with w2v.load.")
    counts = None
    try:
        with open(file, "rb") as raw:
            magic = raw.peek(4)[:4]
            if format == "parquet" or (format is None and magic == b"PAR1" and columnar.is_parquet(file)):
                words, matrix, counts = columnar.read_parquet(file, limit)
            else:
                zipped = magic[:2] == b"\x1f\x8b"
                stream = cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if zipped else raw
                size = None if zipped else file.stat().st_size
                reader = word2vec_reader.Reader(stream, size, encoding, unicode_errors)
                words, matrix = reader.read(format, limit, named_bin=format_suffix(file) == ".bin")
        _check_finite(words, matrix)
    except FormatError as error:
        raise FormatError(f"{file}: {error}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise FormatError(f"Cannot read {file}: {getattr(error, 'strerror', None) or error}") from error
    return _without_repeats(KeyedTable(words, matrix, counts), file)


def _check_finite(words: list[str], matrix: np.ndarray) -> None:
    for piece in pieces(*matrix.shape):
        with np.errstate(over="ignore", invalid="ignore"):
            sound = np.isfinite(np.einsum("nd,nd->n", matrix[piece], matrix[piece]))
        if not sound.all():
            row = piece.start + int(np.argmin(sound))
            raise FormatError(
                f"row {row + 1} ({words[row][:60]!r}) holds NaN, infinity or a number too large to use."
            )


def _without_repeats(vectors: KeyedTable, file: Path) -> KeyedTable:
    """Keep the first vector of a repeated key, as gensim does."""
    if len(vectors.key_to_index) == len(vectors):
        return vectors
    first: dict[str, int] = {}
    repeats = [word for row, word in enumerate(vectors.words) if first.setdefault(word, row) != row]
    warnings.warn(f"{file} repeats {name_keys(repeats)}. The first vector of each is kept.", stacklevel=4)
    rows = list(first.values())
    return KeyedTable(
        list(first), vectors.matrix[rows], None if vectors.counts is None else vectors.counts[rows]
    )
