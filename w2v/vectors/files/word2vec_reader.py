"""Reading word2vec binary and text, and GloVe text. Memory grows with the rows read, never from a header."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO

import numpy as np

from w2v.config.limits import MAX_DIM, MAX_TOKEN_BYTES, MAX_VOCABULARY
from w2v.errors import FormatError, SettingsError

MAX_LINE_BYTES = MAX_TOKEN_BYTES + 64 * MAX_DIM

_BLOCK_BYTES = 1 << 22
_BLOCK_CELLS = 1 << 18
_HEADER = re.compile(rb"\s*(\d{1,30})[ \t]+(\d{1,30})[ \t\r]*(?:\n|\Z)")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_PRINTABLE = re.compile(rb"[ -~\t\r]+")
_OTHER_FILES = {
    b"\xba\x16\x4f\x2f": "a fastText model. Use the .vec file that fastText wrote beside it",
    b"\x80\x02": "a Python pickle, which is never opened. In gensim, call save_word2vec_format",
    b"\x80\x03": "a Python pickle, which is never opened. In gensim, call save_word2vec_format",
    b"\x80\x04": "a Python pickle, which is never opened. In gensim, call save_word2vec_format",
    b"\x80\x05": "a Python pickle, which is never opened. In gensim, call save_word2vec_format",
    b"PK\x03\x04": "a zip archive or a workbook. Unpack the vector file first",
    b"BZh91AY": "compressed with bzip2. Unpack it first",
    b"\xfd7zXZ": "compressed with xz. Unpack it first",
    b"\xff\xfe": "UTF-16 text. Save it as UTF-8",
    b"\xfe\xff": "UTF-16 text. Save it as UTF-8",
}


class Reader:
    """One pass over a stream. `size` is its length in bytes, where that is known."""

    def __init__(self, stream: IO[bytes], size: int | None, encoding: str, unicode_errors: str) -> None:
        try:
            b"a".decode(encoding, "ignore")
            codecs.lookup_error(unicode_errors)
        except LookupError as error:
            raise SettingsError(f"Cannot decode keys: {error}.") from None
        self.stream, self.size, self.encoding, self.unicode_errors = stream, size, encoding, unicode_errors
        self.words: list[str] = []
        self.numbers = bytearray()

    def read(self, format: str | None, limit: int | None, named_bin: bool) -> tuple[list[str], np.ndarray]:
        start = self.stream.read(_BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
        for magic, what in _OTHER_FILES.items():
            if start.startswith(magic):
                raise FormatError(f"this is {what}.")
        header = None if format == "glove" else _HEADER.match(start)
        if header:
            rows, dim, body = int(header[1]), int(header[2]), start[header.end() :]
            _check_sizes(rows, dim)
            binary = format == "binary" or (format is None and _is_binary(body, dim, named_bin))
            self._check_room(min(rows, limit or rows), dim, binary)
            # One row more than the header gives is asked for, to notice a header that is too small.
            wanted = limit if limit and limit <= rows else rows + 1
            if binary:
                self._read_binary(body, dim, wanted)
            else:
                self._read_text(self._lines(body, header[0].count(b"\n") + 1), dim, wanted)
            if len(self.words) != min(rows, wanted):
                found = "more" if len(self.words) > rows else f"{len(self.words):,}: it is cut off"
                raise FormatError(f"the header gives {rows:,} vectors, but the file holds {found}.")
        elif format in ("binary", "text"):
            raise FormatError("the first line is not a word2vec header, `rows dim`.")
        else:
            first = next((line for line in start.split(b"\n", 1000) if line.strip()), None)
            if first is None:
                raise FormatError("the file is empty.")
            dim = _count_numbers(first)
            if not dim:
                raise FormatError(
                    f"the first line, {_shown(first)}, is neither a word2vec header (`rows dim`) nor a key "
                    "and its numbers with spaces between them."
                )
            _check_sizes(1, dim)
            self._read_text(self._lines(start, 1), dim, limit)
        return self.words, np.frombuffer(self.numbers, "<f4").reshape(len(self.words), dim)

    def _check_room(self, rows: int, dim: int, binary: bool) -> None:
        if self.size and rows * dim * (4 if binary else 2) > self.size:
            raise FormatError(
                f"the header gives {rows:,} vectors of {dim:,} numbers, which {self.size:,} bytes cannot "
                "hold: the file is cut off, or the header is wrong."
            )

    def _read_binary(self, block: bytes, dim: int, wanted: int) -> None:
        at, width = 0, 4 * dim
        while len(self.words) < wanted:
            space = block.find(b" ", at, at + MAX_TOKEN_BYTES + 2)
            if space >= 0 and space + 1 + width <= len(block):
                # The original tool ends each vector with a newline, and some others do not.
                self._add_key(block[at:space].lstrip(b"\n"), "row", len(self.words) + 1)
                at = space + 1 + width
                self.numbers += block[space + 1 : at]
            elif space < 0 and len(block) - at > MAX_TOKEN_BYTES + 1:
                raise FormatError(f"row {len(self.words) + 1}: the key passes {MAX_TOKEN_BYTES:,} bytes.")
            elif more := self.stream.read(_BLOCK_BYTES):
                block, at = block[at:] + more, 0
            elif block[at:].strip():
                raise FormatError(
                    f"the file is cut off in row {len(self.words) + 1}, or its header is wrong."
                )
            else:
                return

    def _lines(self, block: bytes, number: int) -> Iterator[tuple[int, bytes]]:
        """The lines that are not blank, with their numbers, from `block` on."""
        while True:
            more = self.stream.read(_BLOCK_BYTES)
            lines = block.split(b"\n")
            block = lines.pop() if more else b""
            for line in lines:
                if line := line.rstrip():
                    yield number, line
                number += 1
            if len(block) > MAX_LINE_BYTES:
                raise FormatError(f"line {number} is longer than {MAX_LINE_BYTES:,} bytes.")
            if not more:
                return
            block += more

    def _read_text(self, lines: Iterator[tuple[int, bytes]], dim: int, wanted: int | None) -> None:
        lines = islice(lines, wanted)
        while block := list(islice(lines, max(1, _BLOCK_CELLS // dim))):
            rows = [_split_line(number, line, dim) for number, line in block]
            matrix = _parse([numbers for _, numbers in rows], dim)
            if matrix is None:
                bad = next(i for i, (_, numbers) in enumerate(rows) if _parse([numbers], dim) is None)
                raise _bad_line(*block[bad], dim)
            for (number, _), (key, _) in zip(block, rows, strict=True):
                self._add_key(key, "line", number)
            self.numbers += matrix.tobytes()

    def _add_key(self, key: bytes, unit: str, number: int) -> None:
        if len(key) > MAX_TOKEN_BYTES:
            raise FormatError(f"{unit} {number}: the key passes {MAX_TOKEN_BYTES:,} bytes.")
        try:
            self.words.append(key.decode(self.encoding, self.unicode_errors))
        except UnicodeError:
            raise FormatError(
                f"{unit} {number}: the key {key[:60]!r} is not {self.encoding}. Give the file's encoding "
                "(--encoding), or keep cut keys with --unicode-errors backslashreplace (in Python, "
                "encoding= and unicode_errors=)."
            ) from None


def _check_sizes(rows: int, dim: int) -> None:
    if not 1 <= rows <= MAX_VOCABULARY:
        raise FormatError(f"the header gives {rows:,} vectors; from 1 to {MAX_VOCABULARY:,} can be read.")
    if not 1 <= dim <= MAX_DIM:
        raise FormatError(f"a vector has {dim:,} numbers; from 1 to {MAX_DIM:,} can be read.")


def _is_binary(body: bytes, dim: int, named_bin: bool) -> bool:
    """Text, even damaged text, must not be taken for binary: nearly any bytes are valid floats."""
    line = body[:MAX_LINE_BYTES].lstrip().partition(b"\n")[0]
    if _count_numbers(line) >= dim:
        return False
    if _CONTROL.search(body[:4096]):
        return True
    numbers = line.partition(b" ")[2] if b" " in line else line
    return not _PRINTABLE.fullmatch(numbers) or (named_bin and len(numbers) <= 4 * dim and dim <= 2)


def _count_numbers(line: bytes) -> int:
    """How many numbers end the line, after its key."""
    fields = line[:MAX_LINE_BYTES].strip().partition(b" ")[2].split()
    return next((i for i, field in enumerate(reversed(fields)) if not _is_number(field)), len(fields))


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _split_line(number: int, line: bytes, dim: int) -> tuple[bytes, bytes]:
    """The key and the numbers. A key may hold spaces, as a few of GloVe's do, if no number follows one."""
    key, _, numbers = line.lstrip(b" ").partition(b" ")
    if numbers.count(b" ") == dim - 1 and numbers:
        return key, numbers
    fields = numbers.split()
    if len(fields) < dim or (len(fields) > dim and any(map(_is_number, fields[:-dim]))):
        raise _bad_line(number, line, dim)
    return b" ".join([key, *fields[:-dim]]), b" ".join(fields[-dim:])


def _parse(rows: list[bytes], dim: int) -> np.ndarray | None:
    try:
        with np.errstate(over="ignore"):
            matrix = np.loadtxt(rows, "<f4", comments=None, delimiter=" ", ndmin=2, encoding="ascii")
    except ValueError:
        return None
    return matrix if matrix.shape == (len(rows), dim) else None


def _bad_line(number: int, line: bytes, dim: int) -> FormatError:
    fields = line.strip().partition(b" ")[2].split()
    odd = next((field for field in fields if not _is_number(field)), None)
    found = f"{len(fields):,}" if odd is None else f"{_shown(odd)}, which is not a number"
    return FormatError(
        f"line {number} should be a key and {dim:,} numbers with spaces between them, but has {found}: "
        f"{_shown(line)}"
    )


def _shown(text: bytes) -> str:
    return repr(text[:60].decode("utf-8", "replace") + ("…" if len(text) > 60 else ""))
