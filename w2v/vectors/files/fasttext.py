"""Reading and writing fastText's `.bin` models.

The file holds, in order: the training arguments, a dictionary, the input table and the output table. The
input table has a row for each word and then one for each bucket of n-grams. fastText gives a word the mean of
its row and its n-grams' rows, whereas our W stores that mean.
"""

import codecs
import os
import re
import struct
from typing import IO, Any, NamedTuple

import numpy as np

from w2v.config.limits import MAX_DIM, MAX_NGRAM, MAX_TOKEN_BYTES
from w2v.errors import FormatError, KeyEncodingError
from w2v.tables.ngrams import Ngrams
from w2v.vectors.chunks import chunks, chunks_of
from w2v.vectors.subwords import Subwords
from w2v.vectors.table import KeyedTable

MAGIC = b"\xba\x16\x4f\x2f"
VERSION = 12
JAMO = int.from_bytes(b"jamo", "little")
"""We flag n-grams over jamo by this value of `lr_update_rate`, which only fastText's training reads."""
_SKIPGRAM, _SUPERVISED = 2, 3
"""fastText's codes for kinds of model."""
_NEGATIVE_SAMPLING = 2
"""fastText's code for that loss."""
_WORDS_AT_ONCE = 1 << 11
_ARGUMENTS = struct.Struct("<12id")
_OLD_START = re.compile(rb"(..\0\0){2}...\0...\0...\0.\0\0\0[\1-\4]\0\0\0[\1-\3]\0\0\0", re.S)
"""Files from before 2017 have no magic number, so they are recognized by plausible arguments."""


class _Arguments(NamedTuple):
    """fastText's training arguments, in the order of the file."""

    dim: int
    window: int
    epochs: int
    min_count: int
    negatives: int
    word_ngrams: int
    loss: int
    model: int
    buckets: int
    min_n: int
    max_n: int
    lr_update_rate: int
    sample: float


class _Header(NamedTuple):
    arguments: _Arguments
    dictionary: list[tuple[bytes, int]]
    """Each word with its count."""
    input_rows: int


def is_fasttext(start: bytes) -> bool:
    """Whether a file's first bytes are those of a fastText model."""
    return start.startswith(MAGIC) or bool(_OLD_START.match(start))


def read_fasttext(
    stream: Any, size: int | None, limit: int | None, encoding: str, errors: str
) -> tuple[list[str], np.ndarray, np.ndarray, Subwords | None]:
    """Read the first `limit` words, their vectors, their counts and all the n-grams.

    `size` is the stream's length in bytes, if that is known. The words' vectors are composed in place, so the
    input table is in memory only once.
    """
    header = _read_header(stream, size)
    arguments = header.arguments
    dictionary = header.dictionary[:limit]
    matrix = _read_table(stream, len(dictionary), arguments.dim)
    counts = np.array([count for _, count in dictionary], np.int64)
    try:
        words = [word.decode(encoding, errors) for word, _ in dictionary]
    except UnicodeError as error:
        raise KeyEncodingError(
            f"a key is not {encoding} ({error}). Give the file's encoding (--encoding), or keep such keys "
            "with --unicode-errors backslashreplace (in Python, encoding= and unicode_errors=)."
        ) from None

    min_n = max(1, arguments.min_n)
    has_buckets = header.input_rows > len(header.dictionary)
    if not has_buckets or arguments.max_n < min_n:
        return words, matrix, counts, None
    words_past_limit = len(header.dictionary) - len(words)
    stream.seek(4 * arguments.dim * words_past_limit, os.SEEK_CUR)
    ngrams = Ngrams(min_n, arguments.max_n, arguments.buckets, arguments.lr_update_rate == JAMO)
    hashed_in = codecs.lookup(encoding).name.removesuffix("-sig")  # no word starts with a byte-order mark
    subwords = Subwords(ngrams, _read_table(stream, arguments.buckets, arguments.dim), encoding=hashed_in)
    for chunk in chunks_of(len(words), _WORDS_AT_ONCE):
        sums, ngram_counts = subwords.sums([word for word, _ in dictionary[chunk]])
        matrix[chunk] = (matrix[chunk] + sums) / (ngram_counts + 1)
    return words, matrix, counts, subwords


def _read_header(stream: Any, size: int | None) -> _Header:
    """Read and check all that comes before the numbers of the input table."""
    if not is_fasttext(stream.peek(64)):
        raise FormatError("this is not a fastText model.")
    has_magic = stream.peek(4).startswith(MAGIC)
    if has_magic:
        _, version = _unpack(stream, "<4si")
        if version > VERSION:
            raise FormatError(f"a fastText newer than format version {VERSION} wrote this model.")
    arguments = _Arguments(*_unpack(stream, _ARGUMENTS.format))
    entries, words, labels, _tokens = _unpack(stream, "<3iq")
    is_pruned = has_magic and _unpack(stream, "<q")[0] >= 0
    dictionary = [_read_entry(stream) for _ in range(entries)]
    is_quantized = is_pruned or (has_magic and _unpack(stream, "<?")[0])
    if is_quantized or arguments.model == _SUPERVISED:
        kind = "quantized" if is_quantized else "supervised"
        raise FormatError(
            f"this is a {kind} fastText model, a classifier, which is not read. For its words' vectors, "
            "use the .vec file beside it, or `fasttext print-word-vectors`."
        )

    rows, dim = _unpack(stream, "<2q")
    dim_fits = 0 < dim == arguments.dim <= MAX_DIM
    rows_fit = 0 < words == entries - labels and words <= rows and rows - words in (0, arguments.buckets)
    file_fits = not size or 4 * rows * dim <= size
    if not (dim_fits and rows_fit and file_fits and arguments.max_n <= MAX_NGRAM):
        raise FormatError("the fastText model is cut off or damaged: its table does not fit its header.")
    # Even a skip-gram model lists tokens such as `__label__x` as labels. They come last, and have no rows.
    return _Header(arguments, dictionary[:words], rows)


def write_fasttext(table: KeyedTable, rows: np.ndarray, stream: IO[bytes]) -> None:
    """Write the given rows as a model from which fastText composes our vectors. Its output table is zero."""
    subwords = table.subwords
    dim = table.vector_size
    words = [table.words[row].encode() for row in rows.tolist()]
    ngrams = subwords.ngrams if subwords else Ngrams(0, 0, 0)
    counts = np.arange(len(words), 0, -1) if table.counts is None else table.counts[rows]

    stream.write(MAGIC + struct.pack("<i", VERSION) + _ARGUMENTS.pack(*_arguments_for(dim, ngrams)))
    # The dictionary opens with its numbers of entries, words, labels and tokens, and −1 for "not pruned".
    stream.write(struct.pack("<3i2q", len(words), len(words), 0, counts.sum(), -1))
    entries = (word + struct.pack("<xqx", count) for word, count in zip(words, counts, strict=True))
    stream.write(b"".join(entries))

    # Each table opens with whether it is quantized, and its shape.
    stream.write(struct.pack("<?2q", False, len(words) + ngrams.buckets, dim))
    for chunk in chunks_of(len(words), _WORDS_AT_ONCE):
        vectors = table.matrix[rows[chunk]]
        if subwords:  # fastText will average these rows with the n-grams' rows, so undo that mean
            sums, ngram_counts = subwords.sums(words[chunk])
            vectors = vectors * (ngram_counts + 1) - sums
        stream.write(vectors.astype("<f4").tobytes())
    if subwords:
        for chunk in chunks(ngrams.buckets, dim):
            stream.write(subwords.rows(np.arange(chunk.start, chunk.stop)).astype("<f4").tobytes())

    stream.write(struct.pack("<?2q", False, len(words), dim))
    for chunk in chunks(len(words), dim):
        stream.write(bytes(4 * dim * (chunk.stop - chunk.start)))


def is_written(stream: IO[bytes]) -> bool:
    """Whether a file starts with our placeholder arguments, which a model that fastText trained lacks."""
    if _unpack(stream, "<4si") != (MAGIC, VERSION):
        return False
    found = _Arguments(*_unpack(stream, _ARGUMENTS.format))
    ngrams = Ngrams(found.min_n, found.max_n, found.buckets, jamo=found.lr_update_rate == JAMO)
    return found == _arguments_for(found.dim, ngrams)


def _arguments_for(dim: int, ngrams: Ngrams) -> _Arguments:
    """The arguments to write. Only the dim and the n-grams matter to a query; the rest are placeholders."""
    return _Arguments(
        dim=dim,
        window=5,
        epochs=5,
        min_count=1,
        negatives=5,
        word_ngrams=1,
        loss=_NEGATIVE_SAMPLING,
        model=_SKIPGRAM,
        buckets=ngrams.buckets,
        min_n=ngrams.min_n,
        max_n=ngrams.max_n,
        lr_update_rate=JAMO if ngrams.jamo else 100,
        sample=1e-4,
    )


def _unpack(stream: IO[bytes], layout: str) -> tuple[Any, ...]:
    try:
        return struct.unpack(layout, stream.read(struct.calcsize(layout)))
    except struct.error:
        raise FormatError("the fastText model is cut off.") from None


def _read_entry(stream: Any) -> tuple[bytes, int]:
    """Read a word of the dictionary, which ends at a zero byte, and its count."""
    word = b""
    while not word.endswith(b"\0"):
        ahead = stream.peek(1)
        if not ahead or len(word) > MAX_TOKEN_BYTES:
            raise FormatError("the fastText model is cut off or damaged in its dictionary.")
        end = ahead.find(b"\0")
        word += stream.read(len(ahead) if end < 0 else end + 1)
    count, _is_label = _unpack(stream, "<qb")
    return word[:-1], count


def _read_table(stream: Any, rows: int, dim: int) -> np.ndarray:
    try:
        table = np.empty((rows, dim), "<f4")  # takes memory only as it is filled
    except MemoryError:
        raise FormatError(f"its table of {rows:,} rows of {dim} numbers does not fit in memory.") from None
    for chunk in chunks(rows, dim):
        if stream.readinto(table[chunk].data.cast("B")) != table[chunk].nbytes:
            raise FormatError("the fastText model is cut off.")
    return table
