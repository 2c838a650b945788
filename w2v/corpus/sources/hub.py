"""Datasets on the HuggingFace Hub, streamed.

The driver's token travels inside each shard, as a task's argument. So it reaches any node, and stays out of
the job's environment, which Ray's dashboard shows.
"""

import io
import json
import math
import os
import posixpath
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub import HfFileSystem, get_token

from w2v.config.groups import CorpusSettings
from w2v.corpus.sources.columns import Shard, checked_column, shard_bytes, stream_column
from w2v.corpus.sources.files import CorpusFile
from w2v.corpus.sources.hub_retries import patient_stream, patiently
from w2v.corpus.sources.listing import Listing, choose_splits
from w2v.corpus.sources.local import FileShard
from w2v.corpus.sources.parquet import even_runs, parquet_rows
from w2v.corpus.sources.roles import listed
from w2v.corpus.sources.shares import Share
from w2v.errors import CorpusError

MOST_SHARDS = 512
"""The most shards among which whole files are shared. For a streamed dataset, it applies to each split."""
MANY_FILES = 32
"""From this many Parquet files on, tasks get whole files, so the driver need not read all their footers."""
REQUEST_BYTES = 1 << 25
"""The bytes that are fetched at once. The Hub limits the number of requests, not their size."""


class RowGroups(NamedTuple):
    """Some row groups of a Parquet file on the Hub, or all of them."""

    file: str
    groups: range | None = None
    footer: Any = None
    """The file's metadata, if the driver has read it already."""


@dataclass(frozen=True)
class ParquetShard:
    """One task's row groups. It fetches no others."""

    runs: list[RowGroups]
    column: str
    access: dict[str, Any] = field(repr=False)
    """The Hub's endpoint and the token."""

    def rows(self) -> Iterator[pa.Array]:
        for run in self.runs:
            yield from patient_stream(partial(self._read, *run), run.file)

    def _read(self, file: str, groups: range | None, footer: Any) -> Iterator[pa.Array]:
        hub = HfFileSystem(**self.access)
        footer = footer or _footer(hub, file)
        groups = groups or range(footer.num_row_groups)
        if not groups:
            return
        # Told that the file ends with the last group wanted, the client reads no further ahead.
        end = _end(footer.row_group(groups[-1]))
        with hub.open(file, size=end, block_size=REQUEST_BYTES) as stream:
            yield from parquet_rows(stream, groups, self.column, file, footer)


@dataclass(frozen=True, kw_only=True)
class HubFile(CorpusFile):
    """A file on the Hub, for the readers of local files. Its size is unknown."""

    address: str
    access: dict[str, Any] = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self.address

    def open_stored(self) -> IO[bytes]:
        return io.BufferedReader(HfFileSystem(**self.access).open(self.address, block_size=REQUEST_BYTES))


@dataclass(frozen=True)
class JsonShard:
    """Whole JSON files. `datasets` would refuse them if their other columns differ from row to row."""

    files: list[HubFile]
    settings: CorpusSettings

    def rows(self) -> Iterator[pa.Array]:
        for file in self.files:
            yield from patient_stream(FileShard(Share(self.settings, "json", (file,))).rows, str(file))


@dataclass(frozen=True)
class StreamedShard:
    """Whole files in any other format, which `datasets` reads."""

    dataset: Any = field(repr=False)
    column: str | None
    name: str

    def rows(self) -> Iterator[pa.Array]:
        with _datasets_set_up():
            yield from patient_stream(partial(stream_column, self.dataset, self.column, self.name), self.name)


class HubSource:
    """A dataset on the Hub. w2v reads Parquet and JSON itself, and leaves other formats to `datasets`."""

    def __init__(self, settings: CorpusSettings) -> None:
        self.name = str(settings.path)
        self.column = settings.column
        if os.path.isdir(self.name):  # datasets would read it, and the cache would miss its changes
            raise CorpusError(
                f"{self.name} is a local folder. Read it with corpus=local, or for the Hub's dataset of "
                "that name run from another folder."
            )
        import datasets

        _check_reachable(datasets.config.HF_ENDPOINT, self.name)
        self._settings = settings
        self._access = {"endpoint": datasets.config.HF_ENDPOINT, "token": get_token()}
        names = [name for name in ("config", "revision", "data_dir") if getattr(settings, name)]
        given = "".join(f", corpus.{name}={getattr(settings, name)}" for name in names)
        with _datasets_set_up():
            schema = patiently(self._open, f"{self.name}{given}")
        if schema:
            self.column = checked_column(self.column, schema, self.name)
        self.listing = Listing(remote_files=len(self._files), warning=self._mixed_folders())
        self.fingerprint = json.dumps(self._files)  # the addresses hold the repository's commit

    def _open(self) -> pa.Schema | None:
        """Find the files, and choose their reader. Returns their schema, if that is known ahead."""
        import datasets

        settings = self._settings
        self._check_chosen_files()
        builder = datasets.load_dataset_builder(
            self.name,
            settings.config,
            data_dir=settings.data_dir,
            data_files=list(settings.data_files) or None,
            revision=settings.revision,
            token=self._access["token"],
        )
        where = f"With corpus.data_files, {self.name}" if settings.data_files else self.name
        splits = choose_splits(settings.split, list(map(str, builder.config.data_files)), where)
        self._by_split = [list(map(str, builder.config.data_files[split])) for split in splits]
        self._files = [file for files in self._by_split for file in files]
        self._has_configs = bool(builder.builder_configs.keys() - {"default"})
        self._streams, self._format = [], builder.name
        if all(file.startswith("hf://") for file in self._files):
            if builder.name == "parquet" and not builder.config.filters:
                return _footer(HfFileSystem(**self._access), self._files[0]).schema.to_arrow_schema()
            are_plain = all(self._file(file).format == "json" for file in self._files)
            if builder.name == "json" and are_plain and not builder.config.field:
                return None
        self._streams = [builder.as_streaming_dataset(split) for split in splits]
        features = self._streams[0].features
        return features.arrow_schema if features else None

    def _check_chosen_files(self) -> None:
        """Refuse a folder or a pattern that names nothing. `datasets` would pass over such a glob."""
        settings = self._settings
        hub, root = HfFileSystem(**self._access), f"datasets/{self.name}"
        wanted = {f"corpus.data_dir={settings.data_dir}": settings.data_dir} if settings.data_dir else {}
        for pattern in settings.data_files:
            wanted[f"{pattern} in corpus.data_files"] = posixpath.join(settings.data_dir or "", pattern)
        for given, path in wanted.items():
            if not hub.glob(f"{root}/{path}", revision=settings.revision):
                present = hub.ls(root, detail=False, revision=settings.revision)
                raise CorpusError(
                    f"{given} names nothing: {self.name} has no {path}. "
                    f"It holds {listed([posixpath.basename(str(entry)) for entry in present])}."
                )

    def _file(self, address: str) -> HubFile:
        return HubFile(Path(address), 0, (), address=address, access=self._access)

    def _mixed_folders(self) -> str | None:
        """A warning if nothing says which of several folders to read, since each may hold one language."""
        folders = sorted({posixpath.dirname(file) for file in self._files})
        is_chosen = self._has_configs or self._settings.data_dir or self._settings.data_files
        if is_chosen or len(folders) == 1 or len(self._by_split) > 1:
            return None
        names = listed([folder.partition("@")[2].partition("/")[2] for folder in folders])
        return (
            f"{self.name} has files in {len(folders):,} folders, and all are trained together: {names}. "
            "To choose among them, set corpus.data_dir or corpus.data_files."
        )

    def shards(self) -> list[Shard]:
        if self._format == "parquet" and not self._streams:
            all_runs = patiently(self._parquet_runs, self.name)
            return [ParquetShard(runs, str(self.column), self._access) for runs in all_runs]
        if not self._streams:
            return [
                JsonShard([self._file(files[i]) for i in run], self._settings)
                for files in self._by_split
                for run in even_runs(len(files), MOST_SHARDS)
            ]
        shards: list[Shard] = []
        for stream in self._streams:
            count = min(stream.num_shards, MOST_SHARDS)
            shards += [StreamedShard(stream.shard(count, i), self.column, self.name) for i in range(count)]
        return shards

    def _parquet_runs(self) -> list[list[RowGroups]]:
        """The row groups of each task."""
        files = self._files
        if len(files) >= MANY_FILES:
            return [[RowGroups(files[i]) for i in run] for run in even_runs(len(files), MOST_SHARDS)]
        hub = HfFileSystem(**self._access)
        footers = {file: _footer(hub, file) for file in files}
        footers = {file: footer for file, footer in footers.items() if footer.num_row_groups}
        sizes = {file: _end(footer.row_group(footer.num_row_groups - 1)) for file, footer in footers.items()}
        target = shard_bytes(sum(sizes.values()))
        return [
            [RowGroups(file, run, footer)]
            for file, footer in footers.items()
            for run in even_runs(footer.num_row_groups, math.ceil(sizes[file] / target))
        ]


def _footer(hub: HfFileSystem, file: str) -> pq.FileMetaData:
    with hub.open(file, cache_type="none") as stream:
        return pq.read_metadata(stream)


def _end(group: pq.RowGroupMetaData) -> int:
    """The offset in its file at which a row group ends."""
    ends = []
    for column in map(group.column, range(group.num_columns)):
        start = column.dictionary_page_offset or column.data_page_offset
        ends.append(start + column.total_compressed_size)
    return max(ends)


def _datasets_set_up() -> AbstractContextManager[Any]:
    """Keep `datasets` to the Hub's endpoint, and from retrying what the Hub's client has retried already."""
    import datasets

    return mock.patch.multiple(
        datasets.config,
        # The Parquet export and the download counter have fixed addresses, whatever HF_ENDPOINT says.
        USE_PARQUET_EXPORT=False,
        HF_UPDATE_DOWNLOAD_COUNTS=False,
        STREAMING_READ_MAX_RETRIES=1,
        STREAMING_OPEN_MAX_RETRIES=1,
        STREAMING_READ_RETRY_INTERVAL=0,
        STREAMING_OPEN_RETRY_INTERVAL=0,
        STREAMING_READ_RATE_LIMIT_RETRY_INTERVAL=0,
        STREAMING_READ_SERVER_UNAVAILABLE_RETRY_INTERVAL=0,
    )


def _check_reachable(endpoint: str, name: str) -> None:
    """Try the Hub once and quickly, where the Hub's client would retry for minutes."""
    try:
        urllib.request.urlopen(urllib.request.Request(endpoint, method="HEAD"), timeout=10).close()
    except urllib.error.HTTPError:
        pass  # any answer shows that it can be reached
    except OSError as error:
        raise CorpusError(
            f"Cannot reach the Hub at {endpoint} for {name} ({error}). Check the network or HF_ENDPOINT, "
            "or download the files and use corpus=local. corpus=demo needs no network."
        ) from error
