"""Exchanging vectors with other tools."""

from __future__ import annotations

import gzip
import os
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal, cast

import numpy as np

from w2v.errors import FormatError, SettingsError
from w2v.io.atomic import new_file
from w2v.vectors import columnar, word2vec_reader, word2vec_writer
from w2v.vectors.queries import Vectors
from w2v.vectors.strategies import pieces

FORMATS = ("binary", "text", "glove", "parquet", "projector")
READABLE = FORMATS[:4]

_BY_SUFFIX = {".bin": "binary", ".txt": "text", ".vec": "text", ".glove": "glove", ".parquet": "parquet"}
_NOT_UTF8 = re.compile("[\ud800-\udfff]")
_NOT_ONE_FIELD = re.compile("[ \t\n\r\v\f\ud800-\udfff]")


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
                words, matrix = reader.read(format, limit, named_bin=_suffix(file) == ".bin")
        _check_finite(words, matrix)
    except FormatError as error:
        raise FormatError(f"{file}: {error}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise FormatError(f"Cannot read {file}: {getattr(error, 'strerror', None) or error}") from error
    return _without_repeats(Vectors(words, matrix, counts), file)


def write_vectors(
    vectors: Vectors,
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    unwritable: Literal["error", "skip"] = "error",
) -> list[str]:
    """Write a file, or a folder for `projector`, and return the keys that were left out.

    Without `format` the name decides, and a name ending in `.gz` is gzipped. Keys that the format cannot
    hold raise FormatError, unless `unwritable="skip"`.
    """
    file = Path(path).expanduser()
    format = checked_format(file, format)
    if unwritable not in ("error", "skip"):
        raise SettingsError(f"unwritable is 'error' or 'skip', not {unwritable!r}.")
    bad = _unwritable_rows(vectors.words, format)
    skipped = [vectors.words[row] for row in bad]
    if len(bad) == len(vectors):
        raise FormatError(
            f"The {format} format cannot hold any of the keys: {name_keys(skipped)}. Try Parquet."
        )
    if bad and unwritable == "error":
        raise FormatError(
            f"The {format} format cannot hold {len(bad):,} of the keys, as they are empty or have spaces, "
            f"line breaks or broken characters: {name_keys(skipped)}. Parquet can hold spaces and line "
            'breaks. To leave the keys out, pass --skip-unwritable (in Python, unwritable="skip").'
        )
    rows = np.delete(np.arange(len(vectors)), bad)
    if format == "projector":
        columnar.write_projector(vectors, file)
    elif format == "parquet":
        with new_file(file) as new:
            columnar.write_parquet(vectors, rows, new)
    else:
        with _new_stream(file) as stream:
            word2vec_writer.write(vectors, rows, stream, format)
    return skipped


def checked_format(file: Path, format: str | None) -> str:
    """The format to write: the one asked for, else the one that the file's name stands for."""
    format = format or _BY_SUFFIX.get(_suffix(file))
    if format not in FORMATS:
        problem = f"Unknown format {format!r}" if format else f"The name {file.name!r} gives no format"
        raise SettingsError(
            f"{problem}. End the name in {', '.join(_BY_SUFFIX)}, or choose a format: {', '.join(FORMATS)}."
        )
    if format in ("parquet", "projector") and file.suffix.lower() == ".gz":
        raise SettingsError(f"The {format} format is not gzipped. Remove .gz from {file.name}.")
    return format


def name_keys(keys: list[str], shown: int = 5) -> str:
    more = f" and {len(keys) - shown:,} more" if len(keys) > shown else ""
    return ", ".join(repr(key[:60]) for key in keys[:shown]) + more


def _suffix(file: Path) -> str:
    return Path(file.name.lower().removesuffix(".gz")).suffix


def _unwritable_rows(words: list[str], format: str) -> list[int]:
    if format == "projector":
        return []
    pattern, empty_fits = (_NOT_UTF8, True) if format == "parquet" else (_NOT_ONE_FIELD, False)
    if not pattern.search("".join(words)) and all(words):
        return []
    return [row for row, word in enumerate(words) if pattern.search(word) or not (word or empty_fits)]


@contextmanager
def _new_stream(file: Path) -> Iterator[IO[bytes]]:
    with new_file(file) as new, open(new, "wb") as raw:
        if file.suffix.lower() != ".gz":
            yield raw
            return
        # Vectors are close to noise: higher levels take several times as long and gain little.
        with gzip.GzipFile(fileobj=raw, mode="wb", compresslevel=1, mtime=0) as zipped:
            yield cast(IO[bytes], zipped)


def _check_finite(words: list[str], matrix: np.ndarray) -> None:
    for piece in pieces(*matrix.shape):
        with np.errstate(over="ignore", invalid="ignore"):
            sound = np.isfinite(np.einsum("nd,nd->n", matrix[piece], matrix[piece]))
        if not sound.all():
            row = piece.start + int(np.argmin(sound))
            raise FormatError(
                f"row {row + 1} ({words[row][:60]!r}) holds NaN, infinity or a number too large to use."
            )


def _without_repeats(vectors: Vectors, file: Path) -> Vectors:
    """Keep the first vector of a repeated key, as gensim does."""
    if len(vectors.key_to_index) == len(vectors):
        return vectors
    first: dict[str, int] = {}
    repeats = [word for row, word in enumerate(vectors.words) if first.setdefault(word, row) != row]
    warnings.warn(f"{file} repeats {name_keys(repeats)}. The first vector of each is kept.", stacklevel=3)
    rows = list(first.values())
    return Vectors(
        list(first), vectors.matrix[rows], None if vectors.counts is None else vectors.counts[rows]
    )
