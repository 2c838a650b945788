"""Compressed files: gzip, bzip2, xz and a zip of one file. Read by their content, written as named."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from w2v.errors import FormatError
from w2v.io.atomic import new_file
from w2v.io.text import name_keys


class Packing(NamedTuple):
    start: bytes
    """A pattern for the file's first bytes."""
    read: Callable[[IO[bytes]], AbstractContextManager[Any]]
    write: Callable[[Path], AbstractContextManager[Any]]


@contextmanager
def _read_zip(raw: IO[bytes]) -> Iterator[IO[bytes]]:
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
        except RuntimeError as error:  # a password, or a method that Python lacks
            raise FormatError(f"{error}. Unpack it first.") from error
        with member:
            yield member


@contextmanager
def _write_zip(file: Path) -> Iterator[IO[bytes]]:
    with (
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(file.stem.lstrip("."), "w", force_zip64=True) as member,
    ):
        yield member


# Vectors are close to noise: higher levels take several times as long and gain little.
PACKINGS = {
    ".gz": Packing(rb"\x1f\x8b", gzip.open, partial(gzip.GzipFile, mode="wb", compresslevel=1, mtime=0)),
    ".bz2": Packing(rb"BZh[1-9](1AY&SY|\x17rE8P)", bz2.open, partial(bz2.BZ2File, mode="wb")),
    ".xz": Packing(rb"\xfd7zXZ", lzma.open, partial(lzma.LZMAFile, mode="wb", preset=0)),
    ".zip": Packing(rb"PK(\x03\x04|\x05\x06)", _read_zip, _write_zip),
}
UNPACKING_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)


@contextmanager
def unpacked(file: Path) -> Iterator[tuple[Any, int | None]]:
    """The content as a stream that can `peek`, and its size if not packed. Errors get the file's name."""
    try:
        with open(file, "rb") as raw:
            packing = next((p for p in PACKINGS.values() if re.match(p.start, raw.peek(10))), None)
            with packing.read(raw) if packing else nullcontext(raw) as stream:
                yield stream, None if packing else file.stat().st_size
    except FormatError as error:
        raise type(error)(f"{file}: {error}") from None
    except UNPACKING_ERRORS as error:
        raise FormatError(f"Cannot read {file}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def packed(file: Path) -> Iterator[IO[bytes]]:
    """A stream into a new file, which appears once it is whole."""
    packing = PACKINGS.get(file.suffix.lower())
    with new_file(file) as new, packing.write(new) if packing else open(new, "wb") as stream:
        yield stream


def format_suffix(file: Path) -> str:
    """`.txt` for both `a.txt` and `a.TXT.gz`."""
    return (Path(file.stem) if file.suffix.lower() in PACKINGS else file).suffix.lower()
