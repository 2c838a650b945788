"""A folder on a local or shared disk, or in an object store such as S3."""

from __future__ import annotations

import contextlib
import json
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import fs

from w2v.errors import SettingsError
from w2v.io.addresses import hidden, masked, revealed
from w2v.io.atomic import flush_to_disk, naming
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
    """Plain data, so it travels between processes. Each opens its own connection."""

    root: str
    inner: str = ""

    @classmethod
    def at(cls, location: str | Path) -> Folder:
        remote = "://" in str(location)
        return cls(hidden(str(location)) if remote else str(Path(location).expanduser().resolve()))

    def __reduce__(self) -> tuple[Any, ...]:
        """Its password travels along to Ray's tasks, in memory."""
        return _unpickled, (revealed(self.root), self.inner)

    def __truediv__(self, name: str) -> Folder:
        return Folder(self.root, f"{self.inner}/{name}")

    def __str__(self) -> str:
        return self.root.partition("?")[0].rstrip("/") + self.inner

    @property
    def filesystem(self) -> fs.FileSystem:
        return _patient_filesystem(revealed(self.root))

    @property
    def path(self) -> str:
        return _resolve(revealed(self.root))[1].rstrip("/") + self.inner

    def check(self) -> None:
        """Refuse an address that no file system serves, or that does not answer. No outage is waited out."""
        try:
            filesystem, _ = _resolve(revealed(self.root))
            filesystem.get_file_info(self.path)
        except pa.ArrowException as error:
            problem = f"{self} is neither a folder nor a store such as s3://: {error}"
            raise SettingsError(masked(problem)) from None
        except OSError as error:
            raise SettingsError(masked(f"Cannot reach {self}: {error}")) from None

    @retried
    def has(self, name: str) -> bool:
        return self.filesystem.get_file_info(f"{self.path}/{name}").type != fs.FileType.NotFound

    @retried
    def sizes(self) -> dict[str, int]:
        """Of the files in this folder, by name."""
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return {file.base_name: file.size for file in found if file.is_file}

    @retried
    def open(self, name: str) -> pa.NativeFile:
        return self.filesystem.open_input_file(f"{self.path}/{name}")

    def draft(self, name: str) -> Draft:
        return Draft(self, name)

    @contextlib.contextmanager
    def create(self, name: str, durable: bool = False) -> Iterator[pa.NativeFile]:
        """A file that appears whole or not at all. A `durable` one also outlasts a power cut."""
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
        """None if there is no such file."""
        try:
            with self.open(name) as file:
                return json.loads(file.read())
        except FileNotFoundError:
            return None

    @retried
    def write_json(self, name: str, data: Any, durable: bool = False) -> None:
        with self.create(name, durable) as file:
            file.write(json.dumps(data, indent=1).encode())

    @retried
    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.filesystem.delete_file(f"{self.path}/{name}")

    def remove_drafts(self) -> None:
        """Clear away what killed writers left."""
        for name in self.sizes():
            if name.endswith(Draft.SUFFIX):
                self.remove(name)

    @retried
    def delete(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path)


def _unpickled(root: str, inner: str) -> Folder:
    return Folder(hidden(root), inner)


class Draft:
    """A file being written, which takes its name on `commit`."""

    SUFFIX = ".draft"

    def __init__(self, folder: Folder, name: str) -> None:
        self._filesystem, self._final = folder.filesystem, f"{folder.path}/{name}"
        self._local = isinstance(self._filesystem, fs.LocalFileSystem)
        if self._local:
            self._filesystem.create_dir(folder.path)
        # An object store shows an upload only once it is whole, and can rename only by copying.
        self._path = f"{self._final}.{uuid.uuid4().hex[:8]}{self.SUFFIX}" if self._local else self._final
        self.stream = self._filesystem.open_output_stream(self._path, compression=None)

    def commit(self, durable: bool = False) -> None:
        self.stream.close()
        if durable and self._local:
            flush_to_disk(self._path)
        if self._path != self._final:
            self._filesystem.move(self._path, self._final)

    def discard(self) -> None:
        with contextlib.suppress(OSError):  # the error that led here is the one to report
            self.stream.close()  # which completes an upload, so in a store the name must be a new one
        with contextlib.suppress(OSError):
            self._filesystem.delete_file(self._path)
