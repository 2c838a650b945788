"""fastText's `.bin`: arguments, a dictionary, the input table (words, then buckets) and the output table."""

import re
import struct
from typing import IO, Any, NamedTuple

import numpy as np

from w2v.config.limits import MAX_DIM, MAX_NGRAM, MAX_TOKEN_BYTES
from w2v.errors import FormatError, KeyEncodingError
from w2v.tables.ngrams import Ngrams
from w2v.vectors.strategies import pieces
from w2v.vectors.subwords import Subwords
from w2v.vectors.table import KeyedTable

MAGIC, VERSION = b"\xba\x16\x4f\x2f", 12
JAMO = int.from_bytes(b"jamo", "little")
"""Our mark for n-grams over jamo, in an argument that only fastText's training reads."""
_SUPERVISED, _WORDS_AT_ONCE = 3, 1 << 11
_ARGUMENTS = struct.Struct("<12id")
_UNMARKED = re.compile(rb"(..\0\0){2}...\0...\0...\0.\0\0\0[\1-\4]\0\0\0[\1-\3]\0\0\0", re.S)
"""Files from before 2017 begin with the arguments."""


class _Arguments(NamedTuple):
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
    rate_updates: int
    sample: float


def is_fasttext(start: bytes) -> bool:
    return start.startswith(MAGIC) or bool(_UNMARKED.match(start))


def read_fasttext(
    stream: Any, size: int | None, limit: int | None, encoding: str, errors: str
) -> tuple[list[str], np.ndarray, np.ndarray, Subwords | None]:
    """Words, vectors, counts and n-grams. The table is read once, and the words are composed in its place."""
    if not is_fasttext(stream.peek(64)):
        raise FormatError("this is not a fastText model.")
    marked = stream.peek(4).startswith(MAGIC)
    if marked and _unpack(stream, "<4si")[1] > VERSION:
        raise FormatError(f"a fastText newer than format version {VERSION} wrote this model.")
    given = _Arguments(*_unpack(stream, _ARGUMENTS.format))
    entries, total, labels, _, *pruned = _unpack(stream, "<3i2q" if marked else "<3iq")
    kind = "supervised" if labels or given.model == _SUPERVISED else None
    dictionary = [(_word(stream), _unpack(stream, "<qb")[0]) for _ in range(entries)]
    if marked and (pruned[0] >= 0 or _unpack(stream, "<?")[0]):
        kind = "quantized"
    if kind:
        raise FormatError(
            f"this is a {kind} fastText model, a classifier, which is not read. For its words' vectors, "
            "use the .vec file beside it, or `fasttext print-word-vectors`."
        )
    rows, dim = _unpack(stream, "<2q")
    fits = 0 < dim == given.dim <= MAX_DIM and 0 < total == entries <= rows and given.max_n <= MAX_NGRAM
    if not fits or rows - total not in (0, given.buckets) or (size and 4 * rows * dim > size):
        raise FormatError("the fastText model is cut off or damaged: its table does not fit its header.")
    dictionary, has_ngrams = dictionary[:limit], rows > total and given.max_n >= max(1, given.min_n)
    matrix = _table(stream, len(dictionary), dim)
    counts = np.array([count for _, count in dictionary], np.int64)
    try:
        words = [word.decode(encoding, errors) for word, _ in dictionary]
    except UnicodeError as error:
        raise KeyEncodingError(
            f"a key is not {encoding} ({error}). Give the encoding, or unicode_errors=backslashreplace."
        ) from None
    if not has_ngrams:
        return words, matrix, counts, None
    stream.seek(4 * dim * (total - len(words)), 1)
    ngrams = Ngrams(max(1, given.min_n), given.max_n, given.buckets, given.rate_updates == JAMO)
    subwords = Subwords(ngrams, _table(stream, given.buckets, dim))
    for piece in pieces(len(words), 1, _WORDS_AT_ONCE):
        sums, sizes = subwords.sums(words[piece])
        matrix[piece] = (matrix[piece] + sums) / (sizes + 1)
    return words, matrix, counts, subwords


def write_fasttext(table: KeyedTable, rows: np.ndarray, stream: IO[bytes]) -> None:
    """Each word's own row is such that fastText composes our vector. The output table is zero."""
    subwords, dim, words = table.subwords, table.vector_size, [table.words[row] for row in rows.tolist()]
    ngrams = subwords.ngrams if subwords else Ngrams(0, 0, 0)
    counts = np.arange(len(words), 0, -1) if table.counts is None else table.counts[rows]
    sizes = ngrams.buckets, ngrams.min_n, ngrams.max_n
    arguments = _Arguments(dim, 5, 5, 1, 5, 1, 2, 2, *sizes, JAMO if ngrams.jamo else 100, 1e-4)
    stream.write(MAGIC + struct.pack("<i", VERSION) + _ARGUMENTS.pack(*arguments))
    stream.write(struct.pack("<3i2q", len(words), len(words), 0, counts.sum(), -1))
    stream.write(b"".join(w.encode() + struct.pack("<xqx", n) for w, n in zip(words, counts, strict=True)))
    stream.write(struct.pack("<?2q", False, len(words) + ngrams.buckets, dim))
    for piece in pieces(len(words), 1, _WORDS_AT_ONCE):
        own = table.matrix[rows[piece]]
        if subwords:
            sums, numbers = subwords.sums(words[piece])
            own = own * (numbers + 1) - sums
        stream.write(own.astype("<f4").tobytes())
    for piece in pieces(ngrams.buckets, dim):
        assert subwords
        stream.write(subwords.rows(np.arange(piece.start, piece.stop)).astype("<f4").tobytes())
    stream.write(struct.pack("<?2q", False, len(words), dim))
    for piece in pieces(len(words), dim):
        stream.write(bytes(4 * dim * (piece.stop - piece.start)))


def _unpack(stream: IO[bytes], layout: str) -> tuple[Any, ...]:
    try:
        return struct.unpack(layout, stream.read(struct.calcsize(layout)))
    except struct.error:
        raise FormatError("the fastText model is cut off.") from None


def _word(stream: Any) -> bytes:
    word = b""
    while not word.endswith(b"\0"):
        ahead = stream.peek(1)
        if not ahead or len(word) > MAX_TOKEN_BYTES:
            raise FormatError("the fastText model is cut off or damaged in its dictionary.")
        word += stream.read(ahead.find(b"\0") + 1 or len(ahead))
    return word[:-1]


def _table(stream: Any, rows: int, dim: int) -> np.ndarray:
    try:
        table = np.empty((rows, dim), "<f4")  # takes memory only as it is filled
    except MemoryError:
        raise FormatError(f"its table of {rows:,} rows of {dim} numbers does not fit in memory.") from None
    for piece in pieces(rows, dim):
        if stream.readinto(table[piece].data.cast("B")) != table[piece].nbytes:
            raise FormatError("the fastText model is cut off.")
    return table
