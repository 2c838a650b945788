"""A folder on a local or shared disk, or in an object store such as S3."""

from __future__ import annotations

import contextlib
import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import fs

from w2v.errors import SettingsError
from w2v.io.addresses import hidden, masked, revealed
from w2v.io.atomic import DRAFT_SUFFIX, Replacement, naming
from w2v.io.retries import retried

S3_RETRIES = 13
"""How often a failed request is repeated. The pauses double from 50 ms, and so add up to about 200 s."""


@cache
def _resolve(root: str) -> tuple[fs.FileSystem, str]:
    """The file system that serves an address, with its default settings, and the path in it."""
    if "://" in root:
        return fs.FileSystem.from_uri(root)
    return fs.LocalFileSystem(), root


@cache
def _patient_filesystem(root: str) -> fs.FileSystem:
    """The file system that serves an address. If it is S3, its client waits out an outage."""
    filesystem, _ = _resolve(root)
    if filesystem.type_name != "s3":
        return filesystem
    # An address cannot name a retry strategy, and only pickling tells which options Arrow read from it.
    _, (options,) = filesystem.__reduce__()
    # AWS's "standard" strategy has a quota of retries, which an outage would use up.
    return fs.S3FileSystem(**options, retry_strategy=fs.AwsDefaultS3RetryStrategy(S3_RETRIES))


@dataclass(frozen=True)
class Folder:
    """The address of a folder. It is plain data, and each process that uses it opens its own connection."""

    root: str
    """An absolute path, or an address whose secrets are masked. `w2v.cluster.credentials` passes them on."""
    inner: str = ""
    """The path below `root`, which starts with a slash."""

    @classmethod
    def at(cls, location: str | Path) -> Folder:
        """The folder at a path, or at an address such as `s3://bucket/w2v`. It need not exist yet."""
        if "://" in str(location):
            return cls(hidden(str(location)))
        return cls(str(Path(location).expanduser().resolve()))

    def __truediv__(self, name: str) -> Folder:
        return Folder(self.root, f"{self.inner}/{name}")

    def __str__(self) -> str:
        return self.root.partition("?")[0].rstrip("/") + self.inner

    @property
    def name(self) -> str:
        """The last part of the path below `root`."""
        return self.inner.rpartition("/")[2]

    @property
    def parent(self) -> Folder:
        """The folder that holds this one. It is never above `root`."""
        return Folder(self.root, self.inner.rpartition("/")[0])

    @property
    def filesystem(self) -> fs.FileSystem:
        """The Arrow file system that serves this folder. On S3, it retries requests during an outage."""
        return _patient_filesystem(revealed(self.root))

    @property
    def path(self) -> str:
        """The folder's path within `filesystem`."""
        return _resolve(revealed(self.root))[1].rstrip("/") + self.inner

    def check(self) -> None:
        """Refuse a file, and an address that is not served or does not answer. No outage is waited out."""
        try:
            filesystem, _ = _resolve(revealed(self.root))
            is_file = filesystem.get_file_info(self.path).is_file
        except pa.ArrowException as error:
            problem = f"{self} is neither a folder nor a store such as s3://: {error}"
            raise SettingsError(masked(problem)) from None
        except OSError as error:
            raise SettingsError(masked(f"Cannot reach {self}: {error}")) from None
        if is_file:
            raise SettingsError(f"{self} is a file. Give a folder.")

    @retried
    def has(self, name: str) -> bool:
        return self.filesystem.get_file_info(f"{self.path}/{name}").type != fs.FileType.NotFound

    def names(self) -> list[str]:
        """The names of all that lies directly in this folder, drafts included, in order."""
        return sorted(entry.base_name for entry in self._entries())

    def sizes(self) -> dict[str, int]:
        """The size in bytes of each file in this folder, by name."""
        return {entry.base_name: entry.size for entry in self._entries() if entry.is_file}

    def all_files(self) -> list[fs.FileInfo]:
        """The files in this folder, and in all folders below it."""
        return [entry for entry in self._entries(recursive=True) if entry.is_file]

    @retried
    def _entries(self, recursive: bool = False) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        return self.filesystem.get_file_info(selector)

    @retried
    def open(self, name: str) -> pa.NativeFile:
        """Open a file for reading at any position. The opening is retried, but later reads are not."""
        return self.filesystem.open_input_file(f"{self.path}/{name}")

    @contextlib.contextmanager
    def open_unchanging(self, name: str) -> Iterator[pa.NativeFile]:
        """Open a file that is never rewritten, for reads that name their position.

        In an object store, opening costs a request and holds nothing. So there all callers share one file.
        """
        if isinstance(self.filesystem, fs.LocalFileSystem):
            with self.open(name) as file:
                yield file
        else:
            yield _kept_open(self, name)

    def draft(self, name: str) -> Draft:
        """Start a file that the caller commits or discards later, perhaps in another thread."""
        return Draft(self, name)

    @contextlib.contextmanager
    def create(self, name: str, durable: bool = False) -> Iterator[pa.NativeFile]:
        """Yield a stream into a file that appears whole when the block ends, and replaces any of that name.

        Missing folders are created. `durable` is as in `Draft.commit`. After an error no new file is left.
        An earlier file of that name then survives on a disk, but is lost in an object store.
        """
        with naming(f"{self}/{name}"):
            draft = self.draft(name)
            try:
                yield draft.stream
                draft.commit(durable)
            except BaseException:
                draft.discard()
                raise

    @retried
    def read_json(self, name: str) -> Any:
        """The content of a JSON file, or None if there is no such file."""
        try:
            with self.open(name) as file:
                return json.loads(file.read())
        except FileNotFoundError:
            return None

    @retried
    def write_json(self, name: str, data: Any, durable: bool = False) -> None:
        with self.create(name, durable) as file:
            file.write(json.dumps(data, indent=1).encode())

    def read_table(self, name: str) -> pa.Table:
        """The Arrow table that `write_table` stored under this name."""
        with self.open(name) as file:
            return pa.ipc.open_file(file).read_all()

    def write_table(self, name: str, table: pa.Table) -> None:
        """Store a table in Arrow's file format."""
        with self.create(name) as file, pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table.combine_chunks())

    @retried
    def remove(self, name: str) -> None:
        """Remove a file or a draft, if it exists."""
        path = f"{self.path}/{name}"
        with contextlib.suppress(FileNotFoundError):
            # A draft is a scratch folder, unless an earlier release left it.
            if name.endswith(DRAFT_SUFFIX) and not self.filesystem.get_file_info(path).is_file:
                shutil.rmtree(path, ignore_errors=True)
            else:
                self.filesystem.delete_file(path)

    def remove_drafts(self) -> None:
        """Remove the drafts directly in this folder, which killed writers leave. Live drafts go too."""
        for name in self.names():
            if name.endswith(DRAFT_SUFFIX):
                self.remove(name)

    @retried
    def delete(self) -> None:
        """Remove the folder with all that it holds, if it exists."""
        with contextlib.suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path)


_kept_open = lru_cache(maxsize=4096)(Folder.open)


class Draft:
    """A file of a `Folder` that is being written to `stream`, and appears on `commit`."""

    def __init__(self, folder: Folder, name: str) -> None:
        self._filesystem = folder.filesystem
        self._path = f"{folder.path}/{name}"
        # An object store needs no replacement, since it shows an upload only once that is whole.
        self._replacement: Replacement | None = None
        if isinstance(self._filesystem, fs.LocalFileSystem):
            self._replacement = Replacement(Path(self._path))
            self._path = str(self._replacement.path)
        self.stream = self._filesystem.open_output_stream(self._path, compression=None)

    def commit(self, durable: bool = False) -> None:
        """Close the stream, and give the file its name.

        If `durable`, the content is synced to disk first, so that a power cut cannot leave part of the file
        under that name. An object store ignores `durable`.
        """
        self.stream.close()
        if self._replacement:
            self._replacement.commit(durable)

    def discard(self) -> None:
        """Remove what was written. In an object store, any earlier file of the same name is lost too.

        This raises no OSError, since the error that led here matters more.
        """
        # Closing completes an upload, so in an object store it would overwrite a file of the same name.
        with contextlib.suppress(OSError):
            self.stream.close()
        if self._replacement:
            self._replacement.discard()
        else:
            with contextlib.suppress(OSError):
                self._filesystem.delete_file(self._path)
