"""Reading a vector file of any format, with the checks that all formats share."""

import os
import re
import warnings
from pathlib import Path

import numpy as np

from w2v.corpus.tokenizers import Tokenizer
from w2v.errors import FormatError, SettingsError
from w2v.io.packing import format_suffix, unpacked
from w2v.io.text import name_keys
from w2v.vectors.files import columnar, fasttext, word2vec_reader
from w2v.vectors.keys import Keys
from w2v.vectors.strategies import pieces
from w2v.vectors.subwords import Subwords

READABLE = ("binary", "text", "glove", "parquet", "fasttext")

Parts = tuple[Keys, np.ndarray, np.ndarray | None, Subwords | None]
"""keys, matrix, counts, subwords"""

_OTHER_FILES = {
    rb"\x80[\x02-\x05]": (
        "a Python pickle, as gensim's save writes, which is never opened because it can run code. If you "
        "trust it, open it with gensim's Word2Vec.load or KeyedVectors.load, call save_word2vec_format on "
        "its vectors, and read that file with w2v.load_vectors"
    ),
    rb"\x93NUMPY": "a NumPy array, which has no keys. Use w2v.Vectors(keys, numpy.load(path))",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|(?s:.{257})ustar[\0 ][0 ][0\0]": "a zstd, 7z or tar file. Unpack it first",
    rb"\xff\xfe|\xfe\xff": "UTF-16 text. Save it as UTF-8",
}


def read_table(
    path: str | os.PathLike[str], format: str | None, limit: int | None, encoding: str, unicode_errors: str
) -> Parts:
    file = Path(path).expanduser()
    if format is not None and format not in READABLE:
        raise SettingsError(f"Cannot read the format {format!r}. Choose from {', '.join(READABLE)}.")
    if limit is not None and limit < 1:
        raise SettingsError(f"limit must be at least 1, not {limit}.")
    if file.is_dir():
        raise FormatError(f"{file} is a folder, not a vector file. Open a run with w2v.load.")
    counts = subwords = None
    with unpacked(file) as (stream, size):
        start = stream.peek(512)
        refuse_other_files(start)
        reader = word2vec_reader.Reader(stream, size, encoding, unicode_errors)
        if format == "fasttext" or fasttext.is_fasttext(start):
            words, matrix, counts, subwords = fasttext.read_fasttext(
                stream, size, limit, encoding, unicode_errors
            )
        elif format == "parquet" or (format is None and columnar.is_parquet(start)):
            words, matrix, counts = columnar.read_parquet(stream, limit)
        else:
            words, matrix = reader.read(format, limit, named_bin=format_suffix(file) == ".bin")
        _check_finite(words, matrix)
    return *_without_repeats(Keys(words, Tokenizer("keys")), matrix, counts, file), subwords


def refuse_other_files(start: bytes) -> None:
    """Say what to do with a file that its first bytes show to be of a kind that is not read."""
    for pattern, what in _OTHER_FILES.items():
        if re.match(pattern, start):
            raise FormatError(f"this is {what}.")


def chosen_format(format: str | None, binary: bool, no_header: bool) -> str | None:
    """The format that gensim's two flags ask for. With neither, the content decides."""
    asked = {name for name, given in ((format, format), ("binary", binary), ("glove", no_header)) if given}
    if len(asked) > 1:
        raise SettingsError("format, binary and no_header disagree. Give at most one of them.")
    return next(iter(asked), None)


def _check_finite(words: list[str], matrix: np.ndarray) -> None:
    for piece in pieces(*matrix.shape):
        with np.errstate(over="ignore", invalid="ignore"):
            sound = np.isfinite(np.einsum("nd,nd->n", matrix[piece], matrix[piece]))
        if not sound.all():
            row = piece.start + int(np.argmin(sound))
            raise FormatError(
                f"row {row + 1} ({words[row][:60]!r}) holds NaN, infinity or a number too large to use."
            )


def _without_repeats(
    keys: Keys, matrix: np.ndarray, counts: np.ndarray | None, file: Path
) -> tuple[Keys, np.ndarray, np.ndarray | None]:
    """Keep the first vector of a repeated key, as gensim does."""
    if len(keys.rows) == len(matrix):
        return keys, matrix, counts
    first: dict[str, int] = {}
    repeats = [word for row, word in enumerate(keys.words) if first.setdefault(word, row) != row]
    warnings.warn(f"{file} repeats {name_keys(repeats)}. The first vector of each is kept.", stacklevel=5)
    rows = list(first.values())
    return Keys(list(first), keys.tokenizer), matrix[rows], None if counts is None else counts[rows]
