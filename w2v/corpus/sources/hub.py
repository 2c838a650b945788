"""Datasets on the HuggingFace Hub, streamed."""

from __future__ import annotations

import json
import os
import urllib.error
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from w2v.config.settings import CorpusSettings
from w2v.corpus.sources.columns import check_type, choose_column, datasets_library, stream_column
from w2v.errors import CorpusError

MOST_SHARDS = 512


@dataclass(frozen=True)
class HubShard:
    dataset: Any
    column: str | None
    name: str

    def rows(self) -> Iterator[pa.Array]:
        try:
            yield from stream_column(self.dataset, self.column, self.name)
        except OSError as error:
            raise CorpusError(f"Cannot read {self.name} from the Hub: {error}") from error


class HubSource:
    def __init__(self, settings: CorpusSettings) -> None:
        self.name, self.column = str(settings.path), settings.column
        if os.path.isdir(self.name):  # datasets would read it, and the cache would miss its changes
            raise CorpusError(
                f"{self.name} is a local folder. Read it with corpus=local, or for the Hub's dataset of "
                "that name run from another folder."
            )
        datasets = datasets_library()
        # This service has one fixed address, whatever HF_ENDPOINT says, and only repeats the files' schema.
        datasets.config.USE_PARQUET_EXPORT = False
        _check_reachable(datasets.config.HF_ENDPOINT, self.name)
        try:
            builder = datasets.load_dataset_builder(self.name, settings.config)
            self.dataset = builder.as_streaming_dataset(settings.split)
        except (OSError, ValueError, RuntimeError) as error:
            raise CorpusError(
                f"Cannot open the Hub dataset {self.name} (corpus.config={settings.config}, "
                f"corpus.split={settings.split}): {error}"
            ) from error
        if self.dataset.features:
            schema = self.dataset.features.arrow_schema
            self.column = choose_column(self.column, schema.names, self.name)
            check_type(schema.field(self.column).type, self.column, self.name)
        # The addresses hold the repository's commit.
        self.fingerprint = json.dumps(list(map(str, builder.config.data_files[settings.split])))

    def shards(self) -> list[HubShard]:
        dataset = self.dataset if self.dataset.num_shards >= MOST_SHARDS // 16 else self.dataset.reshard()
        count = min(dataset.num_shards, MOST_SHARDS)
        return [HubShard(dataset.shard(count, index), self.column, self.name) for index in range(count)]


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
