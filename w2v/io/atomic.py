"""Files and folders that appear whole or not at all."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from w2v.errors import FormatError


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """A failed write, as on a full disk, names no file or a scratch one. Name the one that was meant."""
    try:
        yield
    except Exception as error:
        # Libraries written in Rust, such as safetensors, give the number only in their message.
        in_text = re.search(r"\(os error (\d+)\)", str(error))
        number = int(in_text[1]) if in_text else getattr(error, "errno", None)
        if number not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(number, os.strerror(number), str(path)) from error


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Give a path to write to, and move the file to `path` if no error is raised."""
    if path.is_dir():
        raise FormatError(f"{path} is a folder. Give the name of a file to write.")
    if path.exists() and not path.is_file():
        raise FormatError(f"{path} is a device or a pipe. Give the name of a file to write.")
    path = path.resolve()
    with naming(path), _scratch_beside(path) as scratch:
        yield (new := Path(scratch, path.name))
        flush_to_disk(new)
        os.replace(new, path)


@contextmanager
def new_folder(path: Path, ours: Collection[str]) -> Iterator[Path]:
    """The same for a folder. An existing one is replaced only if all the names in it are among `ours`."""
    if path.exists() and not path.is_dir():
        raise FormatError(f"{path} is a file, and is not replaced. Choose a new folder.")
    others = sorted(file.name for file in path.glob("*") if file.name not in (*ours, ".DS_Store"))
    if others:
        raise FormatError(
            f"{path} holds other files ({others[0]}), so it is not replaced. Choose a new folder."
        )
    path = path.resolve()
    with naming(path), _scratch_beside(path) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        yield new
        for file in filter(Path.is_file, new.rglob("*")):
            flush_to_disk(file)
        try:
            if path.exists():
                os.replace(path, old)
            os.replace(new, path)
        except BaseException:
            if old.exists() and not path.exists():
                os.replace(old, path)
            raise


def _scratch_beside(path: Path) -> tempfile.TemporaryDirectory[str]:
    path.parent.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(prefix=".writing-", dir=path.parent, ignore_cleanup_errors=True)


def flush_to_disk(file: str | Path) -> None:
    with open(file, "rb+") as stream:
        os.fsync(stream.fileno())


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """A hard link takes no room. It is safe for files that are replaced whole, and never changed."""
    Path(target).unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:  # another disk, or one without links
        shutil.copyfile(source, target)
