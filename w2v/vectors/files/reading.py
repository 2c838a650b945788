"""Reading a vector file of any format, with the checks that all formats share."""

import os
import re
import warnings
from pathlib import Path

import numpy as np

from w2v.corpus.tokenizers import Tokenizer
from w2v.errors import FormatError, SettingsError
from w2v.io.packing import format_suffix, unpacked
from w2v.io.text import name_keys, visible
from w2v.vectors.chunks import chunks
from w2v.vectors.files import columnar, fasttext, word2vec_reader
from w2v.vectors.keys import Keys
from w2v.vectors.subwords import Subwords

READABLE = ("binary", "text", "glove", "parquet", "fasttext")

Parts = tuple[Keys, np.ndarray, np.ndarray | None, Subwords | None, tuple[Path, ...]]
"""The arguments of `Vectors`: the keys, the matrix, the counts, the subwords and the sources."""

_OTHER_FILES = {
    rb"\x80[\x02-\x05]": (
        "a Python pickle, as gensim's save writes, which is never opened because it can run code. If you "
        "trust it, open it with gensim's Word2Vec.load or KeyedVectors.load. To train on, give that object "
        "to w2v.train as init. Otherwise call save_word2vec_format on its vectors, and read that file with "
        "w2v.load_vectors"
    ),
    rb"\x93NUMPY": "a NumPy array, which has no keys. Use w2v.Vectors(keys, numpy.load(path))",
    rb"7z\xbc\xaf|(?s:.{257})ustar[\0 ][0 ][0\0]": "a 7z or tar file. Unpack it first",
    rb"\xff\xfe|\xfe\xff": "UTF-16 text. Save it as UTF-8",
}
"""The first bytes of files that are not read, with what such a file is and what to do about it."""


def read_table(
    path: str | os.PathLike[str], format: str | None, limit: int | None, encoding: str, unicode_errors: str
) -> Parts:
    """Read and check a vector file. The arguments are those of `load_vectors`."""
    file = Path(path).expanduser()
    if format is not None and format not in READABLE:
        raise SettingsError(f"Cannot read the format {format!r}. Choose from {', '.join(READABLE)}.")
    if limit is not None and limit < 1:
        raise SettingsError(f"limit must be at least 1, not {limit}.")
    if file.is_dir():
        raise FormatError(f"{file} is a folder, not a vector file. Open a run with w2v.load.")
    counts = subwords = None
    tokenizer = Tokenizer("keys")
    with unpacked(file) as (stream, size):
        start = stream.peek(512)
        refuse_other_files(start)
        # The reader is made for every format, since making it checks `encoding` and `unicode_errors`.
        reader = word2vec_reader.Reader(stream, size, encoding, unicode_errors)
        if format == "fasttext" or fasttext.is_fasttext(start):
            words, matrix, counts, subwords = fasttext.read_fasttext(
                stream, size, limit, encoding, unicode_errors
            )
        elif format == "parquet" or (format is None and columnar.is_parquet(start)):
            keys, matrix, counts = columnar.read_parquet(stream, limit)
            words, tokenizer = keys.words, keys.tokenizer
        else:
            words, matrix = reader.read(format, limit, named_bin=format_suffix(file) == ".bin")
        _check_finite(words, matrix)
    keys, matrix, counts = _without_repeats(Keys(words, tokenizer), matrix, counts, file)
    return keys, matrix, counts, subwords, (file.absolute(),)


def refuse_other_files(start: bytes) -> None:
    """Raise FormatError, with advice, if a file's first bytes show a kind that w2v does not read."""
    for pattern, what in _OTHER_FILES.items():
        if re.match(pattern, start):
            raise FormatError(f"this is {what}.")


def chosen_format(format: str | None, binary: bool, no_header: bool) -> str | None:
    """The format that `format` or one of gensim's two flags asks for. None lets the content decide."""
    asked = {format} if format else set()
    if binary:
        asked.add("binary")
    if no_header:
        asked.add("glove")
    if len(asked) > 1:
        raise SettingsError("format, binary and no_header disagree. Give at most one of them.")
    return asked.pop() if asked else None


def _check_finite(words: list[str], matrix: np.ndarray) -> None:
    """Refuse a vector whose squared length is not a finite float32, since it would have no cosines."""
    for chunk in chunks(*matrix.shape):
        with np.errstate(over="ignore", invalid="ignore"):
            is_finite = np.isfinite(np.einsum("nd,nd->n", matrix[chunk], matrix[chunk]))
        if not is_finite.all():
            row = chunk.start + int(np.argmin(is_finite))
            raise FormatError(
                f"row {row + 1} ({words[row][:60]!r}) holds NaN, infinity or a number too large to use."
            )


def _without_repeats(
    keys: Keys, matrix: np.ndarray, counts: np.ndarray | None, file: Path
) -> tuple[Keys, np.ndarray, np.ndarray | None]:
    """Keep the first vector of a repeated key, as gensim does."""
    if len(keys.rows) == len(matrix):
        return keys, matrix, counts
    first_rows: dict[str, int] = {}
    repeats = []
    for row, word in enumerate(keys.words):
        if word in first_rows:
            repeats.append(word)
        else:
            first_rows[word] = row
    message = f"{file} repeats {name_keys(repeats)}. The first vector of each is kept."
    warnings.warn(visible(message), stacklevel=5)
    rows = list(first_rows.values())
    return Keys(list(first_rows), keys.tokenizer), matrix[rows], None if counts is None else counts[rows]
