"""Datasets on the HuggingFace Hub, streamed.

The driver's token travels inside each shard, as a task's argument. So it reaches any node, and stays out of
the job's environment, which Ray's dashboard shows.
"""

import json
import math
import os
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub import HfFileSystem, get_token

from w2v.config.groups import CorpusSettings
from w2v.corpus.sources.columns import Shard, checked_column, shard_bytes, stream_column
from w2v.corpus.sources.listing import Listing, choose_splits
from w2v.corpus.sources.parquet import even_runs, parquet_rows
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
        hub = HfFileSystem(**self.access)
        for file, groups, footer in self.runs:
            with _reading(file):
                footer = footer or _footer(hub, file)
                groups = groups or range(footer.num_row_groups)
                if not groups:
                    continue
                # Told that the file ends with the last group wanted, the client reads no further ahead.
                end = _end(footer.row_group(groups[-1]))
                with hub.open(file, size=end, block_size=REQUEST_BYTES) as stream:
                    yield from parquet_rows(stream, groups, self.column, file, footer)


@dataclass(frozen=True)
class StreamedShard:
    """Whole files in any other format, which `datasets` reads."""

    dataset: Any = field(repr=False)
    column: str | None
    name: str

    def rows(self) -> Iterator[pa.Array]:
        with _reading(self.name):
            yield from stream_column(self.dataset, self.column, self.name)


class HubSource:
    """A dataset on the Hub. w2v reads Parquet files itself, and leaves other formats to `datasets`."""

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
        token = get_token()
        self._access = {"endpoint": datasets.config.HF_ENDPOINT, "token": token}
        # The Parquet export and the download counter have fixed addresses, whatever HF_ENDPOINT says.
        unused: dict[str, Any] = {"USE_PARQUET_EXPORT": False, "HF_UPDATE_DOWNLOAD_COUNTS": False}
        given = f"corpus.config={settings.config}, corpus.revision={settings.revision}"
        with _reading(f"{self.name} ({given})"), mock.patch.multiple(datasets.config, **unused):
            builder = datasets.load_dataset_builder(
                self.name, settings.config, revision=settings.revision, token=token
            )
            by_split = builder.config.data_files
            splits = choose_splits(settings.split, list(map(str, by_split)), self.name)
            self._files = [str(file) for split in splits for file in by_split[split]]
            on_hub = all(file.startswith("hf://") for file in self._files)
            if builder.name == "parquet" and on_hub and not builder.config.filters:
                self._streams = []
                schema = _footer(HfFileSystem(**self._access), self._files[0]).schema.to_arrow_schema()
            else:
                self._streams = [builder.as_streaming_dataset(split) for split in splits]
                features = self._streams[0].features
                schema = features.arrow_schema if features else None
        if schema:
            self.column = checked_column(self.column, schema, self.name)
        self.listing = Listing(remote_files=len(self._files))
        self.fingerprint = json.dumps(self._files)  # the addresses hold the repository's commit

    def shards(self) -> list[Shard]:
        if not self._streams:
            with _reading(self.name):
                return [ParquetShard(runs, str(self.column), self._access) for runs in self._parquet_runs()]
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


@contextmanager
def _reading(what: str) -> Iterator[None]:
    """Turn an error of the Hub's client into a CorpusError that names what was read."""
    try:
        yield
    except CorpusError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise CorpusError(f"Cannot read {what} from the Hub: {error}") from error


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
