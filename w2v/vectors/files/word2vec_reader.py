"""Reading word2vec binary and text, and GloVe text.

Memory grows with the rows that are read. None is reserved from a header, which may be wrong.
"""

import codecs
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO

import numpy as np

from w2v.config.limits import MAX_DIM, MAX_TOKEN_BYTES, MAX_VOCABULARY
from w2v.errors import FormatError, KeyEncodingError, SettingsError
from w2v.vectors.files import text_rows

MAX_LINE_BYTES = MAX_TOKEN_BYTES + 64 * MAX_DIM

_BLOCK_BYTES = 1 << 22
_BLOCK_CELLS = 1 << 18
_HEADER = re.compile(rb"\s*(\d{1,30})[ \t]+(\d{1,30})[ \t\r]*(?:\n|\Z)")
_QUOTED_TITLES = re.compile(rb'\A("[^"\n]*"[ \t]*)+(?=\r?\n)')
"""The first line of R's `write.table`."""
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_PRINTABLE = re.compile(rb"[ -~\t\r]+")
_SPACE_IN_KEY = (
    "the key is a space or holds one, which shifts what follows in a binary file. Save the vectors as text."
)


class Reader:
    """Reads one vector file in a single pass. `size` is the stream's length in bytes, if that is known."""

    def __init__(self, stream: IO[bytes], size: int | None, encoding: str, unicode_errors: str) -> None:
        try:
            b"a".decode(encoding, "ignore")
            codecs.lookup_error(unicode_errors)
        except LookupError as error:
            raise SettingsError(f"Cannot decode keys: {error}.") from None
        self.stream = stream
        self.size = size
        self.encoding = encoding
        self.unicode_errors = unicode_errors
        self.words: list[str] = []
        self.numbers = bytearray()
        self.line_end = b"\n"

    def read(self, format: str | None, limit: int | None, named_bin: bool) -> tuple[list[str], np.ndarray]:
        """Read the keys and vectors of up to `limit` rows.

        Without a `format` the content decides. `named_bin`, which says that the file's name ends in `.bin`,
        settles the rare file that could be either binary or text.
        """
        start = self.stream.read(_BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
        if b"\n" not in start.rstrip():  # a binary file has one after its header
            self.line_end = b"\r"
            start = start.replace(b"\r", b"\n")
        header = None if format == "glove" else _HEADER.match(start)
        if header is None:
            if format in ("binary", "text"):
                raise FormatError("the first line is not a word2vec header, `rows dim`.")
            return self.words, self._read_glove(start, limit)

        rows, dim = int(header[1]), int(header[2])
        _check_sizes(rows, dim)
        body = start[header.end() :]
        binary = format == "binary" or (format is None and _is_binary(body, dim, named_bin))
        self._check_room(min(rows, limit or rows), dim, binary)
        # One row more than the header gives is asked for, to notice a header that is too small.
        wanted = limit if limit and limit <= rows else rows + 1
        if binary:
            self._read_binary(body, dim, wanted)
        else:
            first_line_number = header[0].count(b"\n") + 1
            self._read_text(self._lines(body, first_line_number), dim, wanted, has_header=True)
        if len(self.words) != min(rows, wanted):
            actual = "more" if len(self.words) > rows else f"{len(self.words):,}: it is cut off"
            raise FormatError(f"the header gives {rows:,} vectors, but the file holds {actual}.")
        matrix = self._matrix(dim)
        if not binary:
            text_rows.check_keys(self.words, matrix, has_header=True)
        return self.words, matrix

    def _read_glove(self, start: bytes, limit: int | None) -> np.ndarray:
        """Read text that has no header. `start` is what has been taken from the stream already."""
        start = _QUOTED_TITLES.sub(b"", start)
        first_line = next((line for line in start.split(b"\n", 1000) if line.strip()), None)
        if first_line is None:
            raise FormatError("the file is empty.")
        dim = text_rows.first_line_dim(first_line[:MAX_LINE_BYTES])
        _check_sizes(1, dim)
        self._read_text(self._lines(start, 1), dim, limit, has_header=False)
        matrix = self._matrix(dim)
        text_rows.check_keys(self.words, matrix, has_header=False)
        return matrix

    def _matrix(self, dim: int) -> np.ndarray:
        return np.frombuffer(self.numbers, "<f4").reshape(len(self.words), dim)

    def _check_room(self, rows: int, dim: int, binary: bool) -> None:
        """Refuse a header that promises more numbers than the file has room for."""
        least_bytes_a_number = 4 if binary else 2
        if self.size and rows * dim * least_bytes_a_number > self.size:
            raise FormatError(
                f"the header gives {rows:,} vectors of {dim:,} numbers, which {self.size:,} bytes cannot "
                "hold: the file is cut off, or the header is wrong."
            )

    def _read_binary(self, block: bytes, dim: int, wanted: int) -> None:
        """Read up to `wanted` binary rows, from `block` and then from the stream."""
        vector_bytes = 4 * dim
        at = 0
        while len(self.words) < wanted:
            space = block.find(b" ", at, at + MAX_TOKEN_BYTES + 2)
            if space >= 0 and space + 1 + vector_bytes <= len(block):
                # The original tool ends each vector with a newline, and some others do not.
                key = block[at:space].lstrip(b"\n")
                at = space + 1 + vector_bytes
                row = len(self.words) + 1
                # A space in a key ends it early. The vector is then read too soon, and its last bytes
                # and newline land in the next key.
                if not key and block[space + 1 : space + 2] == b" ":
                    raise FormatError(f"row {row}: {_SPACE_IN_KEY}")
                if ord("\n") in key and block[at : at + 1] == b"\n":
                    raise FormatError(f"row {row - 1}: {_SPACE_IN_KEY}")
                self._add_key(key, "row", row)
                self.numbers += block[space + 1 : at]
            elif space < 0 and len(block) - at > MAX_TOKEN_BYTES + 1:
                raise FormatError(f"row {len(self.words) + 1}: the key passes {MAX_TOKEN_BYTES:,} bytes.")
            elif more := self.stream.read(_BLOCK_BYTES):
                block = block[at:] + more
                at = 0
            elif block[at:].strip():
                raise FormatError(
                    f"the file is cut off in row {len(self.words) + 1}, or its header is wrong, or the key "
                    f"of row {max(1, len(self.words))} holds a space."
                )
            else:
                return

    def _lines(self, block: bytes, number: int) -> Iterator[tuple[int, bytes]]:
        """Yield each line that is not blank, with its number. `block` comes first, at line `number`."""
        while True:
            more = self.stream.read(_BLOCK_BYTES).replace(self.line_end, b"\n")
            lines = block.split(b"\n")
            block = lines.pop() if more else b""
            for line in lines:
                line = line.rstrip()
                if line:
                    yield number, line
                number += 1
            if len(block) > MAX_LINE_BYTES:
                raise FormatError(f"line {number} is longer than {MAX_LINE_BYTES:,} bytes.")
            if not more:
                return
            block += more

    def _read_text(
        self, lines: Iterator[tuple[int, bytes]], dim: int, wanted: int | None, has_header: bool
    ) -> None:
        lines = islice(lines, wanted)
        while block := list(islice(lines, max(1, _BLOCK_CELLS // dim))):
            rows = [text_rows.split_line(number, line, dim, has_header) for number, line in block]
            matrix = _parse([numbers for _, numbers in rows], dim)
            if matrix is None:
                bad = next(i for i, (_, numbers) in enumerate(rows) if _parse([numbers], dim) is None)
                raise text_rows.bad_line(*block[bad], dim)
            for (number, _), (key, _) in zip(block, rows, strict=True):
                self._add_key(key, "line", number)
            self.numbers += matrix.tobytes()
        self.words[:] = text_rows.unquoted(self.words)

    def _add_key(self, key: bytes, unit: str, number: int) -> None:
        """Decode and keep a key. `unit` and `number` say where it is, as in "line 7"."""
        if len(key) > MAX_TOKEN_BYTES:
            raise FormatError(f"{unit} {number}: the key passes {MAX_TOKEN_BYTES:,} bytes.")
        try:
            self.words.append(key.decode(self.encoding, self.unicode_errors))
        except UnicodeError:
            after_a_row = unit == "row" and number > 1
            shifted = f" Or the key of row {number - 1} holds a space." if after_a_row else ""
            raise KeyEncodingError(
                f"{unit} {number}: the key {key[:60]!r} is not {self.encoding}. Give the file's encoding "
                "(--encoding), or keep cut keys with --unicode-errors backslashreplace (in Python, "
                f"encoding= and unicode_errors=).{shifted}"
            ) from None


def _check_sizes(rows: int, dim: int) -> None:
    if not 1 <= rows <= MAX_VOCABULARY:
        raise FormatError(f"the header gives {rows:,} vectors; from 1 to {MAX_VOCABULARY:,} can be read.")
    if not 1 <= dim <= MAX_DIM:
        raise FormatError(f"a vector has {dim:,} numbers; from 1 to {MAX_DIM:,} can be read.")


def _is_binary(body: bytes, dim: int, named_bin: bool) -> bool:
    """Whether the rows after a header are binary.

    Text, even damaged text, must not be taken for binary, since nearly any bytes are valid floats.
    """
    line = re.sub(rb"\A\s*\n", b"", body[:MAX_LINE_BYTES]).partition(b"\n")[0]
    if text_rows.count_numbers(b"key" + line) >= dim:  # the line's own key may be blank
        return False
    if _CONTROL.search(body[:4096]):
        return True
    numbers = re.split(rb"[ \t]", line, maxsplit=1)[-1]
    # A few floats can be printable by chance: 0.7 is `333?`.
    fits = len(numbers) == 4 * dim or len(numbers) < 4 * dim <= 8
    return not _PRINTABLE.fullmatch(numbers) or (named_bin and fits)


def _parse(rows: list[bytes], dim: int) -> np.ndarray | None:
    """Parse rows of space-separated numbers. Returns None unless each has exactly `dim` numbers."""
    try:
        with np.errstate(over="ignore"):
            matrix = np.loadtxt(rows, "<f4", comments=None, delimiter=" ", ndmin=2, encoding="ascii")
    except ValueError:
        return None
    return matrix if matrix.shape == (len(rows), dim) else None
