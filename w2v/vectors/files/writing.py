"""Writing a vector file, in the format that its name or an argument asks for."""

import os
import re
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from w2v.errors import FormatError, SettingsError
from w2v.io.atomic import Output, new_file
from w2v.io.packing import PACKINGS, format_suffix, packed, unpacked
from w2v.io.text import name_keys
from w2v.vectors.files import columnar, fasttext, model2vec, word2vec_writer
from w2v.vectors.files.precision import check_dtype
from w2v.vectors.table import KeyedTable

FORMATS = ("binary", "text", "glove", "parquet", "projector", "fasttext", "model2vec")

_BY_SUFFIX = {".bin": "binary", ".txt": "text", ".vec": "text", ".glove": "glove", ".parquet": "parquet"}
_OTHER_PACKINGS = (".lz4", ".lzma", ".7z", ".tar", ".tgz")
_SURROGATES = "\ud800-\udfff"
"""The characters that UTF-8 cannot encode."""
_SEPARATORS = " \t\n\r\v\f"
_FORBIDDEN_IN_KEYS = {
    **dict.fromkeys(("parquet", "model2vec"), re.compile(f"[{_SURROGATES}]")),
    "fasttext": re.compile(f"[\0{_SEPARATORS}{_SURROGATES}]"),
    **dict.fromkeys(("binary", "text", "glove"), re.compile(f"[{_SEPARATORS}{_SURROGATES}]")),
}


def write_vectors(
    vectors: KeyedTable,
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    unwritable: Literal["error", "skip"] = "error",
    force: bool = False,
    limit: int | None = None,
    dtype: str = "float32",
    pooling: str | None = None,
    info: Mapping[str, Any] | None = None,
) -> list[str]:
    """Write a file, or a folder for `projector` and `model2vec`, and return the keys that were left out.

    Without `format` the name decides. A name that ends in `.gz`, `.bz2`, `.xz`, `.zst` or `.zip` is
    compressed. Keys that the format cannot hold raise FormatError, unless `unwritable="skip"`. So does an
    existing file that is not an export in this format, unless `force` replaces it.

    `limit` keeps only the first words, and `dtype` may be `float16` or `int8`. `pooling`, and a model's
    `info` for the card, are for `model2vec`.
    """
    file = Path(path).expanduser()
    format = checked_format(file, format, force)
    if unwritable not in ("error", "skip"):
        raise SettingsError(f"unwritable is 'error' or 'skip', not {unwritable!r}.")
    check_dtype(dtype, format)
    if pooling and format != "model2vec":
        raise SettingsError(f"The {format} format holds word vectors. Only model2vec takes a pooling.")
    whole = vectors
    vectors = vectors if limit is None else vectors.pruned(limit)
    skipped_rows = _unwritable_rows(vectors.words, format)
    skipped = [vectors.words[row] for row in skipped_rows]
    if len(skipped_rows) == len(vectors):
        raise FormatError(
            f"The {format} format cannot hold any of the keys: {name_keys(skipped)}. Try Parquet."
        )
    if skipped_rows and unwritable == "error":
        raise FormatError(
            f"The {format} format cannot hold {len(skipped):,} of the keys, as they are empty or have "
            f"spaces, line breaks or broken characters: {name_keys(skipped)}. Parquet can hold spaces and "
            'line breaks. To leave the keys out, pass --skip-unwritable (in Python, unwritable="skip").'
        )
    rows = np.delete(np.arange(len(vectors)), skipped_rows)
    if format == "projector":
        columnar.write_projector(vectors, file, force, dtype)
    elif format == "model2vec":
        model2vec.write_folder(whole, rows, file, force, dtype, pooling, info or {})
    else:
        with new_file(file, vectors.sources) as new:
            _write_file(vectors, rows, new, format, dtype)
    if format == "fasttext" and vectors.subwords and vectors.subwords.ngrams.jamo:
        warnings.warn(
            "fastText and gensim know no jamo: give them unseen Korean words in Unicode NFD.", stacklevel=2
        )
    if format == "fasttext" and vectors.subwords and vectors.subwords.encoding != "utf-8":
        message = (
            "The file's keys are in UTF-8, so unseen words that are not ASCII get other n-grams from it."
        )
        warnings.warn(message, stacklevel=2)
    return skipped


def _write_file(vectors: KeyedTable, rows: np.ndarray, file: Path, format: str, dtype: str) -> None:
    if format == "parquet":
        columnar.write_parquet(vectors, rows, file, dtype)
        return
    with packed(file) as stream:
        if format == "fasttext":
            fasttext.write_fasttext(vectors, rows, stream)
        else:
            word2vec_writer.write(vectors, rows, stream, format, dtype)


def _is_written(format: str, file: Path) -> bool:
    """Whether a file is laid out as `_write_file` writes this format."""
    if format == "parquet":
        return columnar.is_written_parquet(file)
    with unpacked(file) as (stream, _):
        if format == "fasttext":
            return fasttext.is_written(stream)
        return word2vec_writer.is_written(stream, format)


def checked_format(file: Path, format: str | None, force: bool) -> str:
    """The format to write: the one asked for, else the one that the file's name stands for.

    Raises if the name does not suit the format, or if what exists under it must not be replaced.
    """
    format = format or _BY_SUFFIX.get(format_suffix(file))
    if format not in FORMATS:
        problem = f"Unknown format {format!r}" if format else f"The name {file.name!r} gives no format"
        raise SettingsError(
            f"{problem}. End the name in {', '.join(_BY_SUFFIX)}, or choose a format: {', '.join(FORMATS)}."
        )
    ending = file.suffix.lower()
    never_packed = ending in PACKINGS and format in ("parquet", "projector", "model2vec")
    if never_packed or ending in _OTHER_PACKINGS or format_suffix(file) == ".tar":
        raise SettingsError(
            f"The {format} format is not packed as {ending}. The other files can be packed as "
            f"{', '.join(PACKINGS)}. Choose another name than {file.name}."
        )
    if format == "projector":
        columnar.PROJECTOR.check(file, force)
    elif format == "model2vec":
        model2vec.FOLDER.check(file, force)
    else:
        Output(f"an export in the {format} format", partial(_is_written, format)).check(file, force)
    return format


def _unwritable_rows(words: list[str], format: str) -> list[int]:
    """The rows whose keys the format cannot hold."""
    if format == "projector":  # it escapes what it cannot hold
        return []
    forbidden = _FORBIDDEN_IN_KEYS[format]
    if not forbidden.search("".join(words)) and all(words):  # one search settles the usual case
        return []
    may_be_empty = format == "parquet"
    return [row for row, word in enumerate(words) if forbidden.search(word) or not (word or may_be_empty)]
