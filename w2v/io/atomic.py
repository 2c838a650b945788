"""Files and folders that appear whole or not at all, and keep the mode of what they replace."""

import errno
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from w2v.errors import FormatError
from w2v.io.privacy import keep_private

DRAFT_SUFFIX = ".draft"
"""The ending of a scratch folder, by which one that a killed writer left can be recognized."""


class Output(NamedTuple):
    """A kind of file or folder that w2v writes where a user says. Only the same kind is replaced unasked."""

    description: str
    """What it is, for a message, such as `a saved model`."""
    recognizes: Callable[[Path], bool]
    """Whether an existing file or folder is of this kind. It may raise on what it cannot read."""
    folder_names: Collection[str] = ()
    """The names that a folder of this kind may hold. A file has none."""

    def check(self, path: Path, force: bool) -> None:
        """Raise FormatError unless `path` is missing, empty or of this kind.

        `force` allows any content, but never a folder with other names, whose files would be deleted.
        """
        if not path.exists():
            return
        if self.folder_names:
            is_empty = not _check_folder(path, self.folder_names)
        else:
            _check_file(path)
            is_empty = path.stat().st_size == 0
        if force or is_empty:
            return
        with suppress(OSError, ValueError, LookupError, TypeError):
            if self.recognizes(path):
                return
        raise FormatError(
            f"{path} exists and is not {self.description} as w2v writes it, so it is not replaced. "
            "Choose another path, or pass --force (in Python, force=True)."
        )


class Replacement:
    """A new file or folder, which is written at `path` and takes the place of its target on `commit`.

    It lies in a scratch folder beside the target, and so on the same disk, where renaming is atomic. Only
    its owner can enter that folder. `path` has the target's name, which gzip and zip record in the file.

    The result has the target's mode, unless its writer has closed it to everyone else. It is never more open
    than the `sources` that it was made from.
    """

    def __init__(self, target: Path, sources: Collection[Path] = ()) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        short_name = target.name[:40]  # the whole name may leave no room for a suffix
        self._scratch = Path(tempfile.mkdtemp(DRAFT_SUFFIX, f"{short_name}.", target.parent))
        self._replaced = self._scratch / f"replaced-{short_name}"
        self._target = target
        self._sources = sources
        self.path = self._scratch / target.name

    def commit(self, durable: bool) -> None:
        """Move what was written into place. If `durable`, the files' contents are synced to disk first."""
        keeps_mode = self._target.exists() and not self._was_closed_by_writer()
        for written in [*self.path.rglob("*"), self.path]:
            if durable and written.is_file():
                _flush_to_disk(written)
            if keeps_mode:
                _copy_access(self._target / written.relative_to(self.path), written)
            keep_private(written, self._sources)
        try:
            if self.path.is_dir() and self._target.exists():  # a folder cannot be renamed over another
                os.replace(self._target, self._replaced)
            os.replace(self.path, self._target)
        except BaseException:
            if self._replaced.exists() and not self._target.exists():
                os.replace(self._replaced, self._target)
            raise
        self.discard()

    def discard(self) -> None:
        """Remove the scratch folder, with all that is still in it."""
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _was_closed_by_writer(self) -> bool:
        """Whether the draft is for its owner only, although the umask leaves a new file open."""
        others = stat.S_IRWXG | stat.S_IRWXO
        if self.path.stat().st_mode & others:
            return False
        probe = self._scratch / f"probe-{self._replaced.name}"
        probe.touch()
        return bool(probe.stat().st_mode & others)


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Raise an error about a full disk, a quota or a file size limit again as an OSError that names `path`.

    The original error names a scratch file, or no file at all. Other errors pass through unchanged.
    """
    try:
        yield
    except Exception as error:
        # Libraries written in Rust, such as safetensors, give the number only in their message.
        in_message = re.search(r"\(os error (\d+)\)", str(error))
        number = int(in_message[1]) if in_message else getattr(error, "errno", None)
        if number not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(number, os.strerror(number), str(path)) from error


@contextmanager
def new_file(path: Path, sources: Collection[Path] = ()) -> Iterator[Path]:
    """Give a path to write to, and move the file to `path` if no error is raised.

    `sources` are the files that its content comes from. If one of them is private, so is the new file.
    """
    _check_file(path)
    with _replacing(path, sources) as draft:
        yield draft


@contextmanager
def new_folder(path: Path, kind: Output, force: bool, sources: Collection[Path] = ()) -> Iterator[Path]:
    """Give an empty folder to write into, and move it to `path` if no error is raised.

    An existing folder must pass `kind.check`. `sources` are as in `new_file`.
    """
    kind.check(path, force)
    with _replacing(path, sources) as draft:
        draft.mkdir()
        yield draft


def _check_file(path: Path) -> None:
    """Raise FormatError if `path` exists and is no ordinary file."""
    if path.is_dir():
        raise FormatError(f"{path} is a folder. Give the name of a file to write.")
    if path.exists() and not path.is_file():
        raise FormatError(f"{path} is a device or a pipe. Give the name of a file to write.")


def _check_folder(path: Path, allowed: Collection[str]) -> list[str]:
    """Raise FormatError unless `path` is a folder that holds only allowed names. Returns those it holds."""
    if not path.is_dir():
        raise FormatError(f"{path} is a file, and is not replaced. Choose a new folder.")
    names = sorted(entry.name for entry in path.iterdir() if entry.name != ".DS_Store")
    for name in names:
        if name not in allowed:
            raise FormatError(
                f"{path} holds other files ({name}), so it is not replaced. Choose a new folder."
            )
    return names


@contextmanager
def _replacing(path: Path, sources: Collection[Path]) -> Iterator[Path]:
    path = path.resolve()
    with naming(path):
        replacement = Replacement(path, sources)
        try:
            yield replacement.path
            replacement.commit(durable=True)
        finally:
            replacement.discard()


def _copy_access(old: Path, new: Path) -> None:
    """Give `new` the mode and the group of `old`, if that exists and the file system allows it."""
    with suppress(OSError):
        shutil.copymode(old, new)
        group = old.stat().st_gid
        if group != new.stat().st_gid:
            os.chown(new, -1, group)


def _flush_to_disk(file: Path) -> None:
    with open(file, "rb+") as stream:
        os.fsync(stream.fileno())


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Make `target` a hard link to `source`, or else a copy of it. Any file at `target` is replaced.

    A link shares its content with `source`, so neither file may be changed in place afterwards.
    """
    Path(target).unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:  # the target is on another disk, or on one without links
        Path(target).touch()
        keep_private(Path(target), [Path(source)])
        shutil.copyfile(source, target)
