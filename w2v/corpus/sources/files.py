"""One file of a corpus: its format, and how it is opened."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PurePath
from typing import IO, Any, Self

import pyarrow as pa

from w2v.config import limits
from w2v.config.groups import CorpusSettings
from w2v.errors import CorpusError, W2VError
from w2v.io.packing import PACKINGS, UNPACKING_ERRORS, unpacking
from w2v.io.text import decoded

FORMATS = {
    ".txt": "text",
    ".text": "text",
    ".jsonl": "json",
    ".ndjson": "json",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "csv",
    ".parquet": "parquet",
}
COMPRESSIONS = PACKINGS.keys() - {".zip"}
"""The endings of compressed files. A zip archive is read as a folder is."""


@dataclass(frozen=True)
class CorpusFile:
    """A file, a member of a zip archive, or a stretch of a file's bytes."""

    path: Path
    size: int
    """The whole file's size on disk in bytes, whatever `span` is. For a zip member, its unpacked size."""
    stamp: tuple[int, ...]
    """What `stamp_of` gave when the file was listed."""
    member: str = ""
    """The name inside the zip archive at `path`, if that is one."""
    span: tuple[int, int] | None = None
    """The start and end of the bytes to read, where several tasks share the file."""
    groups: range | None = None
    """The row groups to read, where several tasks share a Parquet file."""
    partition: tuple[tuple[str, str], ...] = ()
    """The columns that a log's folders give it, as `date=2024-01-31/` does, with their values."""

    @classmethod
    def at(cls, path: Path) -> Self:
        return cls(path, path.stat().st_size, stamp_of(path))

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        name = str(self.path / self.member)
        if self.start:  # the line numbers in an error then start at the span
            return f"{name} (counting from byte {self.start:,})"
        return name

    @property
    def start(self) -> int:
        return self.span[0] if self.span else 0

    @property
    def whole(self) -> Self:
        """The file that this is a part of."""
        return replace(self, span=None, groups=None)

    @property
    def name(self) -> str:
        return (self.path / self.member).name

    @property
    def packed(self) -> bool:
        """Whether the file is compressed or in a zip archive, and so cannot be cut into spans."""
        return bool(self.member) or self.path.suffix.lower() in COMPRESSIONS

    @property
    def ending(self) -> str:
        """The ending that names the format: `.txt` for both `a.txt` and `a.TXT.gz`."""
        name = PurePath(self.name.lower())
        if name.suffix in COMPRESSIONS:
            name = name.with_suffix("")
        return name.suffix

    @property
    def format(self) -> str | None:
        """The format that the ending stands for, if any. A file with no ending, like `text8`, is text."""
        return FORMATS.get(self.ending or ".txt")

    def open_stored(self) -> IO[bytes]:
        """Open the file's bytes as they are stored, which may be compressed."""
        return open_archive(self.path).open(self.member) if self.member else self.path.open("rb")

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the unpacked bytes, or only those of `span`."""
        suffix = PurePath(self.name).suffix.lower()
        compression = suffix if suffix in COMPRESSIONS else None
        with self.open_stored() as stored, unpacking(stored, compression) as stream:
            if self.span:
                start, end = self.span
                stream.seek(start)
                stream = io.BytesIO(stream.read(end - start))
            yield stream

    @contextmanager
    def open_text(self, settings: CorpusSettings) -> Iterator[IO[str]]:
        """Open the file as text. Reading raises ValueError as soon as a line passes the limit on rows."""
        with self.open() as stream:
            lines = io.BufferedReader(_LimitedLines(stream))
            with decoded(lines, settings.encoding, settings.unicode_errors) as text:
                yield text


class _LimitedLines(io.RawIOBase):
    """A stream that passes another on, and counts the bytes since the last line break."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._line_bytes = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        last_break = max(data.rfind(b"\n"), data.rfind(b"\r"))
        self._line_bytes = len(data) - 1 - last_break + (self._line_bytes if last_break < 0 else 0)
        if self._line_bytes > limits.MAX_ROW_BYTES:
            raise ValueError(f"a line is past the limit of {limits.MAX_ROW_BYTES:,} bytes. Add line breaks.")
        buffer[: len(data)] = data
        return len(data)


def stamp_of(path: Path) -> tuple[int, ...]:
    """The figures of a file that change whenever it is written or replaced."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def open_archive(path: Path) -> zipfile.ZipFile:
    """Open a zip archive. The latest stays open until it changes, since opening lists all its members."""
    return _opened_archive(path, stamp_of(path))


@lru_cache(1)
def _opened_archive(path: Path, _stamp: tuple[int, ...]) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)


@contextmanager
def reading(file: CorpusFile, settings: CorpusSettings) -> Iterator[None]:
    """Turn whatever a reader raises into a CorpusError that names the file."""
    try:
        yield
    except W2VError:
        raise
    except UnicodeError as error:
        raise CorpusError(_undecodable(file.whole, settings, error)) from error
    except (*UNPACKING_ERRORS, ValueError, OverflowError, RuntimeError, pa.ArrowException) as error:
        raise CorpusError(f"Cannot read {file}: {str(error).strip()[:500]}") from error


def _undecodable(file: CorpusFile, settings: CorpusSettings, error: UnicodeError) -> str:
    """The message for a file that cannot be decoded. It is read again, in order to find the line."""
    other_encoding = "set corpus.encoding, for example to cp949, latin-1 or utf-16"
    line = 1
    lenient = settings.model_copy(update={"unicode_errors": "surrogateescape"})
    with suppress(ValueError, *UNPACKING_ERRORS), file.open_text(lenient) as text:
        while isinstance(error, UnicodeDecodeError) and (block := text.read(1 << 20)):
            if bad := re.search("[\udc80-\udcff]", block):
                line += block.count("\n", 0, bad.start())
                problem = f"{file} is not {settings.encoding} text at line {line:,} ({error.reason})."
                # A cut character is a few bytes at the end of a word. Another encoding spoils whole words.
                if len(re.findall("[\udc80-\udcff]", block)) > max(3, len(block) // 1000):
                    return f"{problem} To name its encoding, {other_encoding}."
                return (
                    f"{problem} If the file has another encoding, {other_encoding}. If only a few characters "
                    "are damaged, set corpus.unicode_errors=ignore."
                )
            line += block.count("\n")
    return f"{file} is not {settings.encoding} text ({str(error)[:200]}). If it is text, {other_encoding}."
