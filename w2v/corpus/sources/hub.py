"""Datasets on the HuggingFace Hub, streamed.

The driver's token travels inside each shard, as a task's argument. So it reaches any node, and stays out of
the job's environment, which Ray's dashboard shows.
"""

import json
import os
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub import HfFileSystem, get_token

from w2v.config.groups import CorpusSettings
from w2v.corpus.sources.columns import Shard, checked_column, choose_splits, shard_bytes, stream_column
from w2v.corpus.sources.parquet import even_runs, parquet_rows
from w2v.errors import CorpusError

MOST_SHARDS = 512
MANY_FILES = 32
"""With this many, files are not divided among tasks, and the driver need not read all their footers."""
REQUEST_BYTES = 1 << 25
"""Fetched at once. The Hub limits the number of requests, not their size."""


@dataclass(frozen=True)
class ParquetShard:
    runs: list[tuple[str, range | None, Any]]
    """Each file's address, with the row groups to read and its footer, or with None for the whole file."""
    column: str
    access: dict[str, Any] = field(repr=False)

    def rows(self) -> Iterator[pa.Array]:
        hub = HfFileSystem(**self.access)
        for file, groups, footer in self.runs:
            with _reading(file):
                footer = footer or _footer(hub, file)
                if groups := groups or range(footer.num_row_groups):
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
    def __init__(self, settings: CorpusSettings) -> None:
        self.name, self.column = str(settings.path), settings.column
        if os.path.isdir(self.name):  # datasets would read it, and the cache would miss its changes
            raise CorpusError(
                f"{self.name} is a local folder. Read it with corpus=local, or for the Hub's dataset of "
                "that name run from another folder."
            )
        import datasets

        _check_reachable(datasets.config.HF_ENDPOINT, self.name)
        token = get_token()
        self._access = {"endpoint": datasets.config.HF_ENDPOINT, "token": token}
        # Both services have fixed addresses, whatever HF_ENDPOINT says, and neither is needed.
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
                schema = self._streams[0].features and self._streams[0].features.arrow_schema
        if schema:
            self.column = checked_column(self.column, schema, self.name)
        self.fingerprint = json.dumps(self._files)  # the addresses hold the repository's commit

    def shards(self) -> list[Shard]:
        if self._streams:
            counts = [(stream, min(stream.num_shards, MOST_SHARDS)) for stream in self._streams]
            return [StreamedShard(s.shard(n, i), self.column, self.name) for s, n in counts for i in range(n)]
        with _reading(self.name):
            return [ParquetShard(runs, str(self.column), self._access) for runs in self._parquet_runs()]

    def _parquet_runs(self) -> list[list[tuple[str, range | None, Any]]]:
        files, hub = self._files, HfFileSystem(**self._access)
        if len(files) >= MANY_FILES:
            return [[(files[i], None, None) for i in run] for run in even_runs(len(files), MOST_SHARDS)]
        footers = {file: footer for file in files if (footer := _footer(hub, file)).num_row_groups}
        sizes = {file: _end(footer.row_group(footer.num_row_groups - 1)) for file, footer in footers.items()}
        target = shard_bytes(sum(sizes.values()))
        return [
            [(file, run, footer)]
            for file, footer in footers.items()
            for run in even_runs(footer.num_row_groups, -(-sizes[file] // target))
        ]


def _footer(hub: HfFileSystem, file: str) -> pq.FileMetaData:
    with hub.open(file, cache_type="none") as stream:
        return pq.read_metadata(stream)


def _end(group: pq.RowGroupMetaData) -> int:
    """The offset in its file at which a row group ends."""
    columns = map(group.column, range(group.num_columns))
    return max((c.dictionary_page_offset or c.data_page_offset) + c.total_compressed_size for c in columns)


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except CorpusError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise CorpusError(f"Cannot read {what} from the Hub: {error}") from error


def _check_reachable(endpoint: str, name: str) -> None:
    """One quick try, where the Hub's client would retry for minutes."""
    try:
        urllib.request.urlopen(urllib.request.Request(endpoint, method="HEAD"), timeout=10).close()
    except urllib.error.HTTPError:
        pass  # it answered
    except OSError as error:
        raise CorpusError(
            f"Cannot reach the Hub at {endpoint} for {name} ({error}). Check the network or HF_ENDPOINT, "
            "or download the files and use corpus=local. corpus=demo needs no network."
        ) from error
