"""Packed files: gzip, bzip2, xz, zstd, or a zip archive of one file.

A file that is read is recognized by its first bytes, and one that is written is packed as its name says.
"""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from w2v.errors import FormatError
from w2v.io.atomic import new_file
from w2v.io.text import name_keys

PACKINGS = {
    ".gz": rb"\x1f\x8b",
    ".bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    ".xz": rb"\xfd7zXZ",
    ".zst": rb"\x28\xb5\x2f\xfd",
    ".zip": rb"PK(\x03\x04|\x05\x06)",
}
"""The ending of each packing, with a pattern for the first bytes of such a file."""
UNPACKING_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)
"""The errors that reading a damaged or missing file can raise."""


def unpacking(stream: IO[bytes], ending: str | None) -> AbstractContextManager[Any]:
    """A context manager that yields the decompressed content of `stream`, as another stream.

    `ending` is a key of `PACKINGS`, such as `.gz`. With any other value, `stream` itself is yielded.
    """
    if ending not in PACKINGS:
        return nullcontext(stream)
    if ending == ".zip":
        return _only_member(stream)
    if ending == ".zst":
        import pyarrow as pa

        return io.BufferedReader(pa.CompressedInputStream(stream, "zstd"))
    # smart_open is imported late, since it loads every cloud client that is installed.
    from smart_open.compression import compression_wrapper

    return compression_wrapper(stream, "rb", ending)


@contextmanager
def unpacked(file: Path) -> Iterator[tuple[Any, int | None]]:
    """Open a file that may be packed, whatever its name. Errors are given the file's name.

    Yields the content as a stream that can `peek`, and its size in bytes, which is None if it is packed.
    """
    try:
        with open(file, "rb") as raw:
            start = raw.peek(10)
            ending = next((ending for ending, pattern in PACKINGS.items() if re.match(pattern, start)), None)
            size = None if ending else file.stat().st_size
            with unpacking(raw, ending) as stream:
                yield stream, size
    except FormatError as error:
        raise type(error)(f"{file}: {error}") from None
    except UNPACKING_ERRORS as error:
        raise FormatError(f"Cannot read {file}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def packed(file: Path) -> Iterator[IO[bytes]]:
    """A stream into a new file, which is packed as its name says and appears once it is whole."""
    with new_file(file) as draft, _open_for_writing(draft) as stream:
        yield stream


def format_suffix(file: Path) -> str:
    """The ending that names a file's format: `.txt` for both `a.txt` and `a.TXT.gz`."""
    if file.suffix.lower() in PACKINGS:
        file = Path(file.stem)
    return file.suffix.lower()


def _open_for_writing(file: Path) -> AbstractContextManager[Any]:
    # Vectors are close to noise, so higher levels of compression take several times as long and gain little.
    match file.suffix.lower():
        case ".gz":
            # Without the time in its header, equal vectors give equal files. smart_open cannot leave it out.
            return gzip.GzipFile(file, "wb", compresslevel=1, mtime=0)
        case ".bz2":
            return bz2.BZ2File(file, "wb")
        case ".xz":
            return lzma.LZMAFile(file, "wb", preset=0)
        case ".zst":
            import pyarrow as pa

            return pa.CompressedOutputStream(str(file), "zstd")
        case ".zip":
            return _new_archive(file)
    return open(file, "wb")


@contextmanager
def _only_member(raw: IO[bytes]) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(raw) as archive:
        # macOS adds hidden files to the archives that it makes.
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]*$", name)]
        if len(names) != 1:
            raise FormatError(
                f"this zip archive or workbook holds {len(names)} files, not one: {name_keys(names)}. "
                "Unpack the one to read, or save it as text."
            )
        try:
            member = archive.open(names[0])
        except RuntimeError as error:  # it has a password, or a compression method that Python lacks
            raise FormatError(f"{error}. Unpack it first.") from error
        with member:
            yield member


@contextmanager
def _new_archive(file: Path) -> Iterator[IO[bytes]]:
    with (
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(file.stem.lstrip("."), "w", force_zip64=True) as member,
    ):
        yield member
